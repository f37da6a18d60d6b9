"""`pcup prepare`."""

from pathlib import Path

import click

from pcup.cli.messages import progress_bar, say


@click.command()
@click.argument("meshes", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help="A new or empty folder.")
@click.option("--patches", type=click.IntRange(1, 10_000), default=200, show_default=True, help="For each mesh.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Picks the samplings.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads.  [default: all cores]")
@click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary.")
def prepare(meshes: Path, output: Path, patches: int, seed: int, threads: int | None, quiet: bool) -> None:
    """Build a data set from a folder of meshes, by the PU600 protocol.

    Folders named train and test give the split. Without a test folder, one mesh in nine is for testing.
    You need this only to follow the papers: `pcup train` also reads meshes directly.

    \b
    Examples:
      pcup prepare meshes/ -o pu600/
      pcup train --data pu600/ --arch pugcn-paper --from-scratch
      pcup upsample pu600/test/input_2048/input_2048 -o dense/ --model run/best.safetensors --denoise
    """
    from pcup.training.prepare import prepare

    with progress_bar("preparing", quiet) as progress:
        training, test = prepare(meshes, output, patches=patches, seed=seed, threads=threads, progress=progress)
    if not quiet:
        say(f"{output}: {patches * training:,} patches of {training:,} training meshes, and {test:,} test meshes")
