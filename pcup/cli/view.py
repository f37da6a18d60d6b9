"""`pcup view`"""

from pathlib import Path

import click

from pcup.cli.messages import say
from pcup.cli.options import reading_options
from pcup.cli.process import ending_at_interrupt


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@reading_options
def view(files: tuple[Path, ...], **reading: str | None) -> None:
    """Look at clouds in a window. The space bar switches between them.

    Drag to turn, scroll to zoom, press + or - for larger or smaller points, and Q to quit.
    Needs Open3D, from pcup's `view` extra.

    \b
    Example:
      pcup view scan.ply dense.ply
    """
    from pcup.evaluation.loading import read_valid
    from pcup.pictures import viewer

    viewer.load_open3d()  # before the long reads
    clouds = [read_valid(path, reading) for path in files]
    hint = " (space: next cloud)" if len(files) > 1 else ""
    with ending_at_interrupt():
        viewer.show(clouds, lambda index: say(f"{files[index]}: {len(clouds[index]):,} points{hint}"))
