"""`pcup example`."""

from pathlib import Path

import click


@click.command()
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--points", type=click.IntRange(2, 100_000_000), default=3000, show_default=True, metavar="N")
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
def example(output: Path, points: int, force: bool) -> None:
    """Write a sparse, coloured scan of a knot to try pcup on."""
    from pcup.example import example_cloud
    from pcup.files.destinations import check_free
    from pcup.io import check_writable, note_left_out, write_into
    from pcup.runtime.atomic import replacing

    check_free(output, force)
    check_writable(output)
    with replacing(output, force) as file:
        note_left_out(output, write_into(file, output, example_cloud(points), None))
