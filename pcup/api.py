"""`pcup.upsample`: clouds, arrays and tensors through the pipeline, in memory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.io.columns import from_columns, to_columns
from pcup.io.crs import with_crs
from pcup.io.numbers import fits
from pcup.models.bundled import DEFAULT, JUDGE
from pcup.models.network import Network
from pcup.pipeline import upsample as pipeline
from pcup.pipeline.executor import Threads
from pcup.pipeline.model import Model
from pcup.pipeline.options import MIN_CONFIDENCE, Options
from pcup.pipeline.select import select_rows
from pcup.pipeline.tiles.store import Store, row_bytes
from pcup.runtime.memory import available_memory, total_memory
from pcup.runtime.threads import run_on_threads


def upsample[Points: (Cloud, np.ndarray, Tensor)](
    cloud: Points,
    ratio: float | None = None,
    *,
    points: int | None = None,
    spacing: float | None = None,
    density: float | None = None,
    beams: int | None = None,
    fill_holes: float | None = None,
    model: str | Path | Network = DEFAULT,
    denoise: bool = False,
    even: bool = False,
    max_gap: float | None = None,
    only_classes: Sequence[int] | None = None,
    normals: bool = False,
    sensor: Sequence[float] | str = "auto",
    confidence: bool = False,
    min_confidence: float = MIN_CONFIDENCE,
    judge: str | Path = JUDGE,
    blend: str | Sequence[str] = (),
    copy: str | Sequence[str] = (),
    crs: str | None = None,
    patch_size: int | None = None,
    device: str | torch.device = "auto",
    seed: int = 0,
    threads: int | None = None,
    progress: pipeline.Progress | None = None,
) -> Points:
    """Makes a cloud denser: round(ratio x its valid points) points, 4 times by default, or exactly `points`.

    Takes a `Cloud`, or an [N, 3] or [N, 3 + C] array or tensor, and returns the same kind. The measured
    points come first, unchanged. In a `Cloud`, the field `synthetic` is 1 on the new ones.

    spacing, density: fill sparse parts up to this distance between points, or this many for each square unit.
    beams:    make a spinning LiDAR's sweep into that of a sensor with so many. An organised one stays organised.
    fill_holes: close the holes that are no wider than this.
    model:    a bundled name, a checkpoint's path or a loaded network.
    denoise:  regenerate the measured points too.
    even:     aim at one density everywhere, instead of following the scan's own.
    max_gap:  no new point lies farther than this from a measured one.
    only_classes: only points of these classes get new points around them, and the ratio applies to them.
    normals:  add oriented normals `nx`, `ny`, `nz` (three more columns), unless the cloud has its own.
    sensor:   the position (x, y, z) that the cloud was scanned from, "none", or "auto" to look for one.
    confidence: add the field `pcup_confidence` (one more column): the chance that a point is on a true surface.
    min_confidence: a new point needs this much, unless the count can't be met otherwise.
    judge:    the path of a judge that you trained.
    blend, copy: names of fields to interpolate, or to copy from the nearest point, whatever pcup would choose.
    crs:      the coordinate reference system, such as "EPSG:4326", or "none" if all axes share one unit.
    progress: called with the finished share of the work, from 0 to 1, on another thread.
    """
    options = Options.among(locals())
    source = _as_cloud(cloud) if crs is None else with_crs(_as_cloud(cloud), crs)
    chosen = Model(model, device, judge, cloud.device if isinstance(cloud, Tensor) and cloud.is_cuda else None)

    def work() -> Cloud:
        chosen.check(options)
        return upsample_cloud(source, chosen, options, progress)

    return cast(Points, _like(cloud, run_on_threads(threads, work)))


def upsample_cloud(cloud: Cloud, model: Model, options: Options, progress: pipeline.Progress | None = None) -> Cloud:
    """On a thread of pcup's own."""
    store = Store(spare=available_memory() // 8 if options.is_even else 0)
    scan = select_rows(cloud, options, store)
    (dense,) = pipeline.upsample([scan], model, options, Threads(), store, partial(_check_memory, scan.valid), progress)
    return dense.organised()


def _as_cloud(cloud: Cloud | np.ndarray | Tensor) -> Cloud:
    if isinstance(cloud, Cloud):
        return cloud
    table = cloud if isinstance(cloud, Tensor) else np.asanyarray(cloud)
    real = not table.is_complex() if isinstance(table, Tensor) else table.dtype.kind in "iuf"
    if not real or table.ndim != 2 or table.shape[1] < 3:
        shape = f"{table.dtype} of the shape {list(table.shape)}"
        raise PcupError(f"points must be a Cloud, or numbers of the shape [N, 3] or [N, 3 + C], not {shape}")
    return from_columns(table.detach().cpu().double().numpy() if isinstance(table, Tensor) else table)


def _like(given: Cloud | np.ndarray | Tensor, dense: Cloud) -> Cloud | np.ndarray | Tensor:
    """The dense cloud as the kind of thing that was given. That stays float32 if the new points survive it."""
    if isinstance(given, Cloud):
        return dense
    table = to_columns(dense) if len(dense.fields) > 1 else dense.xyz
    if isinstance(given, Tensor):
        is_narrow = given.is_floating_point() and given.itemsize <= 4 and fits(dense.xyz, np.float32)
        return torch.from_numpy(table.astype(np.float32) if is_narrow or given.is_mps else table).to(given.device)
    if np.asarray(given).dtype in (np.float16, np.float32) and fits(dense.xyz, np.float32):
        table = table.astype(np.float32)
    return np.ma.masked_array(table, np.isnan(table)) if np.ma.isMaskedArray(given) else table


def _check_memory(valid: Cloud, total: int) -> None:
    needed, installed = (2 * total + len(valid)) * (row_bytes(valid) + 1), total_memory()
    if needed > installed:
        raise PcupError(f"{total:,} points need {needed / 1e9:.0f} GB of memory; there are {installed / 1e9:.0f} GB")
