"""Sorting a scan's points into buckets: boxes of nearly equal counts, whatever the density."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pcup.cloud import Cloud
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.neighbours import Tree
from pcup.io.lazy import Lazy, bounds_of, joined, mapped
from pcup.io.records import record_type
from pcup.io.spool import gathered
from pcup.pipeline.executor import Executor
from pcup.pipeline.select import Scan
from pcup.pipeline.tiles import limits
from pcup.pipeline.tiles.store import Store, columns_of, from_columns
from pcup.runtime.threads import parallel_map

FILL = 0.92  # of a bucket's room, so that a sample's error seldom makes it too full
LATER_FILL = 0.97  # the same error must not cost a full bucket one more
SAMPLE = 2048  # points for each bucket
MOST_BUCKETS = 256  # in one pass; more would make the reads small


class Bucket(NamedTuple):
    scan: Scan
    cloud: Cloud  # distinct points in the order of a k-d tree, so that a run of rows is a compact piece of space
    bounds: np.ndarray  # [2, 3]
    is_ground: bool


class _Cut(NamedTuple):
    axis: int
    at: float
    below: _Cut | None
    above: _Cut | None


def sort_into_buckets(
    scans: Sequence[Scan], executor: Executor, store: Store
) -> tuple[list[Bucket], dict[Scan, range]]:
    """The buckets of all the scans, and the numbers of each scan's."""
    found = executor.map(partial(make_buckets, store=store, most=limits.TILE_POINTS), scans)
    buckets, numbers = list[Bucket](), dict[Scan, range]()
    for scan, own in zip(scans, found, strict=True):
        numbers[scan] = range(len(buckets), len(buckets) + len(own))
        buckets += [bucket._replace(scan=scan) for bucket in own]  # a cluster returns copies
    return buckets, numbers


def make_buckets(scan: Scan, store: Store, most: int) -> list[Bucket]:
    """Buckets of at most `most` points. Copies of a point always meet in one bucket, and only the first stays."""
    return [bucket for is_ground in scan.layers for bucket in _layer_buckets(scan, is_ground, store, most)]


def _layer_buckets(scan: Scan, is_ground: bool, store: Store, most: int) -> list[Bucket]:
    layer = scan.layers[is_ground]
    columns = columns_of(layer)
    record = record_type([np.dtype((values.dtype, values.shape[1:])) for values in columns])
    names = record.names or ()

    def packed(*columns: np.ndarray) -> np.ndarray:
        records = np.empty(len(columns[0]), record)
        for name, values in zip(names, columns, strict=True):
            records[name] = values
        return records

    def finish(records: Any) -> Bucket:
        records = _distinct(records[: len(records)])
        records = records.take(Tree(torch.from_numpy(_xyz(records) * scan.scale)).order.numpy())
        cloud = from_columns([np.array(records[name], order="C") for name in names], layer)
        return Bucket(scan, store.keep(cloud), bounds_of(cloud.xyz), is_ground)

    with store.passing() as folder:
        pieces = _split(mapped(packed, *map(_lazy, columns)), scan.scale, folder, most, again=False)
        return parallel_map(finish, pieces) if len(layer) else []


def _lazy(values: Any) -> Lazy:
    return _rows(values, 0, len(values))


def _rows(values: Any, first: int, count: int) -> Lazy:
    return Lazy(count, lambda start, stop: values[first + start : first + stop])


def _xyz(records: np.ndarray) -> np.ndarray:
    return np.array(records["f0"], order="C")


def _distinct(records: np.ndarray) -> np.ndarray:
    first = first_occurrences(records["f0"])
    return records if first.all() else records.compress(first)


def _split(records: Any, scale: np.ndarray, folder: Path | None, most: int, again: bool) -> Iterator[Any]:
    """Splits where a sample says, and `again` where a bucket turns out too full."""
    if len(records) <= most:
        yield records
        return
    needed = math.ceil(len(records) / ((LATER_FILL if again else FILL) * most))
    wanted = math.ceil(needed / math.ceil(needed / MOST_BUCKETS))  # parts that a further pass cuts into full buckets
    sample = _xyz(records[: len(records) : len(records) // (SAMPLE * wanted) | 1])  # an odd step misses no LiDAR ring
    cut, runs = _plan(sample, scale, wanted), list[tuple[str, int]]()

    def sorted_blocks() -> Iterator[list[np.ndarray]]:
        for start in range(0, len(records), most):
            block = records[start : start + most]
            block = _distinct(block) if again else block  # no cut can part a heap of copies
            routes = dict(_route(cut, np.array(block["f0"].T, order="C"), np.arange(len(block)), ""))
            runs.extend((name, len(rows)) for name, rows in routes.items())
            yield [block.take(np.concatenate(list(routes.values())))]

    (spool,), parts, first = gathered(sorted_blocks(), folder), dict[str, list[Lazy]](), 0
    for name, count in runs:
        parts.setdefault(name, []).append(_rows(spool, first, count))
        first += count
    for name in sorted(parts):
        yield from _split(joined(parts[name]), scale, folder, most, again=True)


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
