"""`pcup train`: its arguments."""

from pathlib import Path
from typing import Any

import click

from pcup.cli.process import keep_freed_memory

POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.option("--data", type=click.Path(path_type=Path), help="Meshes, dense scans or HDF5 patches: a folder or file.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="run", show_default=True, help="Run folder.")
@click.option("--model", metavar="NAME|PATH", help="The weights to start from.  [default: the bundled ones]")
@click.option("--arch", metavar="NAME", help="pugcn, pugcn-paper, punet, 3pu, pugan or judge.  [default: pugcn]")
@click.option(
    "--upsampler", metavar="NAME", help="nodeshuffle, multibranch-gcn, clone-gcn, multibranch-cnn, duplicate."
)
@click.option("--from-scratch", is_flag=True, default=None, help="Start from random weights.")
@click.option("--minutes", type=POSITIVE, metavar="N", help="Length by the clock.  [default: 10 for fine-tuning]")
@click.option("--epochs", type=POSITIVE, metavar="N", help="Length in passes over the data.")
@click.option("--steps", type=click.IntRange(min=1), metavar="N", help="Length in batches.")
@click.option("--seed", type=int, help="Picks the batches and any fresh weights.  [default: 0]")
@click.option("--config", type=click.Path(path_type=Path), metavar="TOML", help="A recipe. Options go before it.")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any setting of a recipe.")
@click.option("--resume", is_flag=True, help="Continue the run in the output folder.")
@click.option("--device", default="auto", show_default=True, metavar="auto|cpu|cuda|mps", help="Where to compute.")
@click.option("--threads", type=click.IntRange(min=1), metavar="N", help="CPU threads.  [default: all cores]")
@click.option("-q", "--quiet", is_flag=True, help="Only the closing table.")
@click.pass_context
def train(ctx: click.Context, output: Path, assignments: tuple[str, ...], upsampler: str | None, **flags: Any) -> None:
    """Fine-tune a model on your own data, or train one from scratch.

    \b
    Examples:
      pcup train --data meshes/                   fine-tunes the default model for 10 minutes
      pcup upsample scan.ply --model run/best.safetensors
      pcup train --resume                         after Ctrl-C or a crash
      pcup train --data pu600/ --arch punet --upsampler nodeshuffle -o punet/
      pcup train --data scans/ --minutes 30 --set loss.uniform=10
    """
    from pcup.cli.training_display import Display, closing_table
    from pcup.training import api
    from pcup.training.recipe import checked, merged, parse_assignment

    quiet = flags.pop("quiet")
    run = {name: flags.pop(name) for name in ("data", "config", "resume", "device", "threads")}
    flags["network"] = None if upsampler is None else {"upsampler": upsampler}
    settings = merged(
        *map(parse_assignment, assignments), checked({name: v for name, v in flags.items() if v is not None})
    )
    keep_freed_memory()
    with Display(quiet) as display:
        record = api.train(output=output, observer=display, **run, **settings)
    closing_table(record, output)
    if not record.finished:
        ctx.exit(128 + display.signal)
