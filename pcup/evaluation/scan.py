"""The hold-out test of pcup's own models on a scan file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcup.api import upsample
from pcup.errors import errors_prefixed
from pcup.evaluation.holdout import hold_out, summarise
from pcup.evaluation.loading import Reading, in_one_unit, read_valid
from pcup.evaluation.results import Results
from pcup.models.checkpoint import load_model
from pcup.runtime.devices import choose_device


def try_models(
    path: Path,
    reading: Reading,
    models: list[str],
    ratio: float,
    seed: int,
    options: dict[str, Any],
    pictures: bool,
    progress: Callable[[float], None],
) -> Results:
    """`options` go to `pcup.upsample`."""
    choose_device(options.get("device", "auto"))  # a wrong device or model is refused before the long work
    networks = [load_model(model) for model in models]

    def run(index: int, points: np.ndarray, count: int) -> np.ndarray:
        def advance(share: float) -> None:
            progress((index + share) / len(models))

        return upsample(points, points=count, model=networks[index], seed=seed, progress=advance, crs="none", **options)

    scan = read_valid(path, reading)
    points = in_one_unit(scan, path)(scan.xyz)
    with errors_prefixed(path):
        holdout = hold_out(points, {model: partial(run, index) for index, model in enumerate(models)}, ratio, seed)
    return summarise(holdout, str(path), pictures)
