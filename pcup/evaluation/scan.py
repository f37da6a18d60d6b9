"""The hold-out test of pcup's own models on a scan file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcup.errors import PcupError
from pcup.evaluation.holdout import hold_out, summarise
from pcup.evaluation.loading import in_one_unit, read_valid
from pcup.evaluation.results import Results
from pcup.models.checkpoint import load_model
from pcup.pipeline.api import upsample
from pcup.pipeline.devices import choose_device


def try_models(
    path: Path,
    columns: str | None,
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

        return upsample(points, points=count, model=networks[index], seed=seed, progress=advance, **options)

    scan = read_valid(path, columns)
    points = in_one_unit(scan, path)(scan.xyz)
    try:
        holdout = hold_out(points, {model: partial(run, index) for index, model in enumerate(models)}, ratio, seed)
    except PcupError as error:
        raise PcupError(f"{path}: {error}") from error
    return summarise(holdout, str(path), pictures)
