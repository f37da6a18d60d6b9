"""Bucketing points into tiles on disk: boxes of nearly equal counts, whatever the density."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pcup.cloud import Cloud
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.neighbours import Tree
from pcup.io.crs import Frame
from pcup.io.lazy import bounds_of, mapped
from pcup.io.records import record_type
from pcup.io.spool import append, stored
from pcup.streaming import tables
from pcup.threads import parallel_map

FILL = 0.92  # of a tile's room, so that a sample's error seldom makes it too full
LATER_FILL = 0.97  # the same error must not cost a bucket one more tile
SAMPLE = 2048  # points for each bucket
MOST_BUCKETS = 256  # in one pass; more would make the writes small


@dataclass(frozen=True, eq=False)
class Origin:
    """What the tiles of one file share."""

    source: Path
    like: Cloud  # no points, but the fields that the tiles hold
    frame: Frame | None
    scale: np.ndarray  # [3] brings the axes to about one unit, which is enough to tell near from far


class Tile(NamedTuple):
    """Distinct points in the order of a k-d tree, so that a run of rows is a compact piece of space."""

    origin: Origin
    path: Path
    points: int
    bounds: np.ndarray  # [2, 3]

    def load(self) -> Cloud:
        return tables.load(self.path, self.points, self.origin.like)


class _Cut(NamedTuple):
    axis: int
    at: float
    below: "_Cut | None"
    above: "_Cut | None"


def make_tiles(cloud: Cloud, origin: Origin, folder: Path, most: int) -> list[Tile]:
    """Tiles of at most `most` points. Copies of a point always meet in one bucket, and only the first stays."""
    columns = tables.columns_of(cloud)
    record = record_type([np.dtype((values.dtype, values.shape[1:])) for values in columns])

    def packed(*columns: np.ndarray) -> np.ndarray:
        records = np.empty(len(columns[0]), record)
        for name, values in zip(record.names or (), columns, strict=True):
            records[name] = values
        return records

    def finish(bucket: tuple[Path, Any]) -> Tile:
        path, records = bucket
        records = _distinct(records[: len(records)])
        records = records.take(Tree(torch.from_numpy(_xyz(records) * origin.scale)).order.numpy())
        path.unlink(missing_ok=True)
        for name in record.names or ():
            append(path, records[name])
        return Tile(origin, path, len(records), bounds_of(_xyz(records)))

    buckets = _buckets(mapped(packed, *columns), cloud.xyz, origin.scale, folder / "tile", most, again=False)
    return parallel_map(finish, list(buckets))


def _xyz(records: np.ndarray) -> np.ndarray:
    return np.array(records["f0"], order="C")


def _distinct(records: np.ndarray) -> np.ndarray:
    first = first_occurrences(torch.from_numpy(_xyz(records))).numpy()
    return records if first.all() else records.compress(first)


def _buckets(
    records: Any, xyz: Any, scale: np.ndarray, path: Path, most: int, again: bool
) -> Iterator[tuple[Path, Any]]:
    """Splits where a sample says, and `again` where a bucket turns out too full."""
    if len(records) <= most:
        yield path, records
        return
    tiles = math.ceil(len(records) / ((LATER_FILL if again else FILL) * most))
    wanted = math.ceil(tiles / math.ceil(tiles / MOST_BUCKETS))  # buckets that a further pass cuts into whole tiles
    cut = _plan(xyz[:: len(xyz) // (SAMPLE * wanted) | 1], scale, wanted)  # an odd step misses no ring of a LiDAR
    counts: dict[Path, int] = {}
    for start in range(0, len(records), most):
        block = records[start : start + most]
        block = _distinct(block) if again else block  # no cut can part a heap of copies
        for name, rows in _route(cut, np.array(block["f0"].T, order="C"), np.arange(len(block)), f"{path}-"):
            append(Path(name), block.take(rows))
            counts[Path(name)] = counts.get(Path(name), 0) + len(rows)
    like = records[:0]
    path.unlink(missing_ok=True)
    for path, count in sorted(counts.items()):
        bucket = stored(path, count, like)
        yield from _buckets(bucket, mapped(_xyz, bucket), scale, path, most, again=True)


def _plan(sample: np.ndarray, scale: np.ndarray, buckets: int) -> _Cut | None:
    """A k-d tree whose leaves hold equal shares of the sample."""
    if buckets < 2:
        return None
    low, high = np.quantile(sample, [0.02, 0.98], axis=0, method="nearest")  # outliers must not choose the axis
    axis = int(np.argmax((high - low if (high > low).any() else np.ptp(sample, axis=0)) * scale))
    values = np.sort(sample[:, axis])
    if values[0] == values[-1]:
        return None
    at = max(values[len(values) * (buckets // 2) // buckets], values[values > values[0]][0])
    below = sample[:, axis] < at
    share = min(max(round(buckets * float(below.mean())), 1), buckets - 1)
    return _Cut(axis, at, _plan(sample[below], scale, share), _plan(sample[~below], scale, buckets - share))


def _route(cut: _Cut | None, axes: np.ndarray, rows: np.ndarray, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The rows that go to each leaf, which is named by the way to it."""
    if cut is None:
        yield name, rows
        return
    below = axes[cut.axis].take(rows) < cut.at
    for side, (branch, mask) in enumerate(((cut.below, below), (cut.above, ~below))):
        if mask.any():
            yield from _route(branch, axes, rows.compress(mask), f"{name}{side}")
