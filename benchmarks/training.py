"""Training speed on a folder of meshes or scans, with cutting patches and simulating scans included.

python benchmarks/training.py meshes/
python benchmarks/training.py meshes/ --model pugcn-fast --device cuda --steps 1024
"""

import tempfile
import time
from pathlib import Path

import click

import pcup
from pcup.cli.messages import report
from pcup.errors import FAILURES
from pcup.models.bundled import BUNDLED
from pcup.training.api import Observer
from pcup.training.dataset import Dataset
from pcup.training.learner import Learner
from pcup.training.record import Record

WARM_UP = 5  # steps that compile


class Stopwatch(Observer):
    def __init__(self, steps: int):
        self.steps = steps

    def started(self, data: Dataset, trainer: Learner) -> None:
        self.points = self.steps * data.recipe.batch_size * data.recipe.patch_size
        self.precision = "bfloat16" if trainer.bfloat16 else "float32"

    def proceed(self, record: Record) -> bool:
        if record.step == WARM_UP:
            self.start = time.perf_counter()
        if record.step < WARM_UP + self.steps:
            return True
        self.speed = self.points / (time.perf_counter() - self.start)
        return False


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=list(BUNDLED), help="A name or a path. May be repeated.")
@click.option("--steps", type=click.IntRange(1), default=128, help="128 steps of 16 use up one pool of patches.")
@click.option("--precision", type=click.Choice(["auto", "float32", "bfloat16"]), default="auto")
@click.option("--device", default="auto")
@click.option("--threads", type=click.IntRange(1))
def main(data: Path, models: list[str], steps: int, **options: object) -> None:
    click.echo("| model | precision | input points a second |\n| --- | --- | --- |")
    settings = {"steps": 10**9, "batch_size": 16, "validation_patches": 4, **options}
    for model in models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                pcup.train(data, folder, model=model, observer=(watch := Stopwatch(steps)), **settings)
        except FAILURES as error:
            report(error)
            raise SystemExit(1) from error
        click.echo(f"| `{model}` | {watch.precision} | {watch.speed:,.0f} |")


if __name__ == "__main__":
    main()
