"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    columns = "Columns of a file without a header: a count, or names like x,y,z,intensity."
    crs = "Coordinate system, such as EPSG:4326, where the file lacks it or is wrong; 'none' if all axes share a unit."
    command = click.option("--crs", metavar="CRS", help=crs)(command)
    return click.option("--columns", metavar="N|NAMES", help=columns)(command)


def field_options(command: Callable[..., Any]) -> Callable[..., Any]:
    uses = {"--copy": "Fields that new points copy from the nearest one.", "--blend": "Fields to interpolate."}
    for name, text in uses.items():
        command = click.option(name, multiple=True, callback=_names, metavar="NAMES", help=text)(command)
    return command


def _names(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for names in lists for name in names.split(",") if name.strip())
