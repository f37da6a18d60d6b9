"""`pcup example`."""

from pathlib import Path

import click


@click.command()
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--points", type=click.IntRange(2, 100_000_000), default=3000, show_default=True, metavar="N")
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
def example(output: Path, points: int, force: bool) -> None:
    """Write a sparse, coloured scan of a knot to try pcup on."""
    from pcup.cli.destinations import check_free
    from pcup.example import example_cloud
    from pcup.io import write

    check_free(output, force)
    write(output, example_cloud(points))
