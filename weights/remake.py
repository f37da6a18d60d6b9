"""Trains a bundled model anew from scratch, through every stage that its file records.

python weights/remake.py pugcn --data meshes/ -o remade/

Run it again to go on after a stop. The result is best.safetensors in the output folder.
"""

import math
from pathlib import Path
from typing import Any

import click
import torch

import pcup
from pcup.models.bundled import DEFAULT, find_checkpoint
from pcup.models.checkpoint import load_checkpoint
from pcup.training import run_folder


def stages_of(description: dict[str, Any]) -> list[dict[str, Any]]:
    """Oldest first. Of a stage by an earlier trainer only the length is known, so it takes the next one's settings."""
    stages = [*description["earlier"], description["recipe"]]
    if "arch" not in stages[0]:
        stages[0] = stages[1] | stages[0]
    return [stage | {"teacher": DEFAULT} if stage.get("teacher") else stage for stage in stages]


def remake(model: str, data: Path, output: Path, share: float = 1.0, **settings: Any) -> None:
    """`share` shortens every stage, and `settings` go before the stages' own."""
    original, description, _ = load_checkpoint(find_checkpoint(model))
    start, stages = "", stages_of(description)
    for number, stage in enumerate(stages, 1):
        folder, steps = output / f"stage{number}", math.ceil(share * stage["steps"])
        print(f"stage {number} of {len(stages)}: {steps:,} steps", flush=True)
        if (folder / run_folder.LAST).exists():
            pcup.train(data, folder, resume=True)
        else:
            pcup.train(data, folder, **stage | {"model": start, "from_scratch": not start, "steps": steps} | settings)
        start = str(folder / run_folder.LAST)

    network, recipe, record, _ = run_folder.load_last(folder)
    if all(torch.equal(weight, weight.bfloat16().float()) for weight in original.parameters()):
        network.bfloat16().float()
    record.best = record.latest
    run_folder.save_best(output, network, recipe, record)


@click.command(help=__doc__)
@click.argument("model")
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("-o", "--output", type=click.Path(path_type=Path), required=True)
@click.option("--share", type=click.FloatRange(0, min_open=True), default=1.0, help="Of each stage's steps.")
def main(model: str, data: Path, output: Path, share: float) -> None:
    try:
        remake(model, data, output, share)
    except pcup.PcupError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
