"""Reading one file onto disk, and making for it, once, the decisions that `Assembly` makes for a cloud in memory."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pcup.cloud import SYNTHETIC, Cloud
from pcup.errors import PcupError
from pcup.geometry.validity import MOST_TRUE_REPEATS, PROBES, finite_rows, missing_returns
from pcup.io import read_lazily
from pcup.io.crs import Frame, metric_frame
from pcup.io.lazy import LazyCloud, bounds_of, cloud_of, count_of, mapped, parts
from pcup.io.spool import gathered
from pcup.pipeline.assembly import Counts
from pcup.pipeline.classes import excluded_rows
from pcup.pipeline.fields import is_measurement
from pcup.pipeline.job import check_magnitude
from pcup.streaming import budget, tables
from pcup.streaming.request import File, Request
from pcup.streaming.scratch import Digest, stamp
from pcup.streaming.tiles import Origin, Tile, make_tiles
from pcup.streaming.workers import about, threads_within

FRAME_SAMPLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Scan:
    file: File
    valid: Cloud  # lazy, in the file's order
    kept: Cloud  # those of them that go to the output
    origin: Origin
    tiles: list[Tile]  # of those that breed
    measurements: set[str]
    counts: Counts  # as far as they are known: no new points yet, and none found isolated


def take_in(request: Request, scratch: Path, item: tuple[File, Digest]) -> Scan:
    file, digest = item
    folder = Path(tempfile.mkdtemp(dir=scratch))  # of its own, since a cluster may run a task twice
    folder.chmod(scratch.stat().st_mode)
    cloud = read_lazily(file.source, folder, request.columns)
    if not isinstance(cloud, LazyCloud):
        cloud = tables.from_columns(gathered([tables.columns_of(cloud)], folder), cloud)
    with about(file.source):
        if stamp(file.source) != digest.stamp:
            raise PcupError("it changed while it was being read")
        with threads_within(request, budget.held_by_tile(tables.row_bytes(cloud), request.tile_points, 0)):
            return _sort_out(request, file, cloud, folder)


def _sort_out(request: Request, file: File, cloud: Cloud, folder: Path) -> Scan:
    def mask(function: Any, *columns: Any) -> Any:
        return gathered(parts(mapped(function, *columns)), folder)[0]

    finite, zero = gathered(((finite_rows(xyz), _at_origin(xyz)) for (xyz,) in parts(cloud.xyz)), folder)
    missing = count_of(zero) if _are_missing_returns(cloud.xyz, zero) else 0
    valid = kept = breeding = _selected(cloud, mask(np.greater, finite, zero) if missing else finite)
    if not len(valid):
        raise PcupError("there are no valid points")

    def excluded_among(*columns: np.ndarray) -> np.ndarray:
        found = excluded_rows(dict(zip(valid.fields, columns[1:], strict=True)), request.options.only_classes)
        return np.zeros(len(columns[0]), bool) if found is None else found

    excluded = mask(excluded_among, *tables.columns_of(valid))
    breeding = _selected(valid, mapped(np.logical_not, excluded))
    if request.options.denoise:
        kept = valid.select(excluded)

    bounds = bounds_of(valid.xyz)
    check_magnitude(torch.from_numpy(bounds))
    frame = _frame(valid, bounds)
    breeding = cloud_of(breeding.xyz, {name: values for name, values in breeding.fields.items() if name != SYNTHETIC})
    origin = Origin(file.source, breeding.select(slice(0)), frame, _scale(frame, bounds))
    tiles = make_tiles(breeding, origin, folder, request.tile_points) if len(breeding) else []
    measurements = {name for name, values in breeding.fields.items() if is_measurement(name, values)}
    duplicates = len(breeding) - sum(tile.points for tile in tiles)
    set_aside = len(cloud) - count_of(finite), missing, duplicates, 0, len(valid) - len(breeding)
    return Scan(file, valid, kept, origin, tiles, measurements, Counts(len(valid), len(kept), *set_aside))


def _selected(cloud: Cloud, mask: Any) -> Cloud:
    return cloud if count_of(mask) == len(cloud) else cloud.select(mask)


def _at_origin(xyz: np.ndarray) -> np.ndarray:
    return np.asarray((xyz[:, 0] == 0) & (xyz[:, 1] == 0) & (xyz[:, 2] == 0))


def _are_missing_returns(xyz: Any, zero: Any) -> bool:
    """Asks `missing_returns` about a few rows that stand for all: the zeros, and the commonest of its probes."""
    zeros = min(count_of(zero), MOST_TRUE_REPEATS + 1)
    witnesses = np.zeros((zeros, 3))
    if 1 < zeros <= MOST_TRUE_REPEATS:
        others = xyz[mapped(np.logical_not, zero)]
        probes = others[:: len(others) // PROBES + 1]
        copies = np.zeros(len(probes), int)
        for (part,) in parts(others):
            copies += (part[np.isin(part[:, 0], probes[:, 0]), None] == probes).all(2).sum(0)
        witnesses = np.concatenate([witnesses, probes[copies >= zeros][:1].repeat(zeros, 0)])
    return bool(missing_returns(witnesses).any())


def _frame(valid: Cloud, bounds: np.ndarray) -> Frame | None:
    sample = valid.xyz[:: len(valid) // FRAME_SAMPLE + 1]
    return metric_frame(Cloud(np.concatenate([sample, bounds]), {}, valid.metadata))


def _scale(frame: Frame | None, bounds: np.ndarray) -> np.ndarray:
    """Metres for each unit along each axis, at one corner of the cloud."""
    if frame is None:
        return np.ones(3)
    step = 1e-4
    corner, *moved = frame.to_metric(bounds[0] + np.vstack([np.zeros(3), step * np.eye(3)]))
    return np.asarray(np.linalg.norm(moved - corner, axis=1) / step)
