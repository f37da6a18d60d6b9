"""A run's files: the best weights, the last state, the log and its plot."""

import csv
import dataclasses
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from pcup.errors import PcupError
from pcup.models.checkpoint import load_checkpoint, reading, save_model
from pcup.models.network import Network
from pcup.runtime.atomic import replacing
from pcup.training.recipe import Recipe
from pcup.training.record import Figures, Record

BEST, LAST, LOG, PLOT = "best.safetensors", "last.safetensors", "log.csv", "loss.png"
STATE_VERSION = 2  # 1 lacks some settings of the recipe, whose defaults do what it did


class Saved(NamedTuple):
    network: Network
    recipe: Recipe
    record: Record
    state: dict[str, Tensor]


def refuse_earlier_run(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise PcupError(f"{folder}: not a folder")
    if (folder / LAST).exists():
        raise PcupError(f"{folder}: holds an earlier run; continue it with --resume, or name another folder with -o")
    for name in (BEST, LOG, PLOT):
        if (folder / name).exists():
            raise PcupError(f"{folder / name}: exists already; name another folder with -o")


def save_best(folder: Path, network: Network, recipe: Recipe, record: Record) -> None:
    """Made to be passed on, so it names no folder of its maker's."""
    *earlier, settings = map(_without_folders, [*record.earlier, dataclasses.asdict(recipe)])
    save_model(folder / BEST, network, settings, earlier=earlier, step=record.step, validation=record.best)


def _without_folders(recipe: Any) -> Any:
    if not isinstance(recipe, dict):  # the starting weights came without one
        return recipe
    return recipe | {key: Path(str(recipe[key])).name for key in ("model", "teacher") if recipe.get(key)}


def save_last(folder: Path, network: Network, recipe: Recipe, record: Record, state: Mapping[str, Tensor]) -> None:
    notes: dict[str, Any] = {"state_version": STATE_VERSION, "record": dataclasses.asdict(record)}
    save_model(folder / LAST, network, dataclasses.asdict(recipe), state, earlier=record.earlier, **notes)
    text = io.StringIO()
    columns = dict.fromkeys(["step", "epoch", "seconds", "loss", *(name for row in record.log for name in row)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: v if name == "step" else f"{v:.6g}" for name, v in row.items()} for row in record.log)
    with replacing(folder / LOG) as file:
        file.write(text.getvalue().encode())


def load_last(folder: Path) -> Saved:
    path = folder / LAST
    if not path.is_file():
        raise PcupError(f"{folder}: no run to resume: it has no {LAST}")
    network, description, state = load_checkpoint(path)
    with reading(path):
        if "record" not in description:
            raise PcupError(f"{path}: holds weights only, and no run; start from it with --model")
        if description["state_version"] > STATE_VERSION:
            raise PcupError(f"{path}: state format {description['state_version']} needs a newer pcup")
        return Saved(network, Recipe.of(description["recipe"]), Record(**description["record"]), state)


def save_plot(folder: Path, log: list[Figures]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for column, label, style in (("loss", "training", "-"), ("validation_loss", "validation", "o-")):
        rows = [row for row in log if column in row]
        axes.plot([row["step"] for row in rows], [row[column] for row in rows], style, label=label, markersize=4)
    axes.set(xlabel="step", ylabel="loss", yscale="log")
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    with replacing(folder / PLOT) as file:
        figure.savefig(file, format="png", dpi=120)
