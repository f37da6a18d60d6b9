"""`pcup info`."""

from pathlib import Path

import click

from pcup.cli.messages import show
from pcup.cli.options import field_options, reading_options
from pcup.cli.process import ending_at_interrupt
from pcup.errors import errors_prefixed


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@reading_options
@field_options
def info(file: Path, columns: str | None, crs: str | None, blend: tuple[str, ...], copy: tuple[str, ...]) -> None:
    """Show a cloud's count, bounds, spacing and sensor, and how new points would get each of its fields."""
    from pcup.io import read
    from pcup.pipeline.describe import describe

    cloud = read(file, columns=columns, crs=crs)
    with ending_at_interrupt(), errors_prefixed(file):
        lines = [("file", str(file)), *describe(cloud, blend, copy)]
    for label, text in lines:
        show(f"{label:9}{text}")
