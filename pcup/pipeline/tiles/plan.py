"""Planning tiles: sharing the new points among the buckets, and cutting those that get many.

The plan depends only on the input and the options, never on the memory or the machine, and so does the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from pcup.errors import PcupError, errors_prefixed, note
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.kdtree import LEAF
from pcup.io.lazy import bounds_of
from pcup.pipeline.densify import Tile, areas_of
from pcup.pipeline.executor import Executor
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.select import Scan
from pcup.pipeline.steps.shares import even_shares, whole_quotas
from pcup.pipeline.tiles import limits
from pcup.pipeline.tiles.buckets import Bucket, make_buckets
from pcup.pipeline.tiles.halo import with_halo
from pcup.pipeline.tiles.store import Store


class Place(NamedTuple):
    """A tile before it is loaded."""

    bucket: int
    start: int  # rows of the bucket
    stop: int
    quota: int = 0


@dataclass(frozen=True)
class Plan:
    buckets: list[Bucket]
    places: list[list[Place]]  # for each scan
    duplicates: list[int]  # for each scan

    def load(self, place: Place) -> Tile:
        scan = self.buckets[place.bucket].scan
        cloud = with_halo(self.buckets, place.bucket, slice(place.start, place.stop))
        sensor = scan.sensor.in_metres(scan.frame) if scan.sensor else None
        return Tile(cloud, place.stop - place.start, place.quota, scan.frame, scan.treatments, sensor)


def plan_tiles(scans: Sequence[Scan], model: Model, options: Options, executor: Executor, store: Store) -> Plan:
    """Each scan gets its own count, unless the options move new points from one place to another."""
    pooled = options.even or options.points
    pools = [list(scans)] if pooled else [[scan] for scan in scans]
    counts = [_new_count(pool, options, is_alone=len(pools) == 1) for pool in pools]
    is_one_surface = len(scans) == 1 and len(scans[0].layers) == 1
    if is_one_surface and scans[0].source_count <= limits.TILE_POINTS and counts[0] <= limits.TILE_QUOTA:
        return _lone_tile(scans[0], counts[0])

    found = executor.map(partial(make_buckets, store=store, most=limits.TILE_POINTS), scans)
    buckets, numbers = list[Bucket](), dict[Scan, range]()
    for scan, own in zip(scans, found, strict=True):
        numbers[scan] = range(len(buckets), len(buckets) + len(own))
        buckets += [bucket._replace(scan=scan) for bucket in own]  # a cluster returns copies
    duplicates = [scan.source_count - sum(len(buckets[n].cloud) for n in numbers[scan]) for scan in scans]
    plan, places = Plan(buckets, [[] for _ in scans], duplicates), list[Place]()
    for pool, count in zip(pools, counts, strict=True):
        whole = [Place(n, 0, len(buckets[n].cloud)) for scan in pool for n in numbers[scan]]
        if count:
            places += _with_quotas(whole, _leaf_shares(plan, whole, count, model, options, executor), count)
    position = {scan: number for number, scan in enumerate(scans)}
    for place in places:
        plan.places[position[buckets[place.bucket].scan]].append(place)
    return plan


def _new_count(pool: list[Scan], options: Options, is_alone: bool) -> int:
    with errors_prefixed("" if pool[1:] else pool[0].name):
        total = options.output_count(sum(len(scan.valid) for scan in pool), sum(scan.chosen for scan in pool))
        sources = sum(scan.source_count for scan in pool)
        if is_alone and sources < 2 and sources < sum(len(scan.valid) for scan in pool):
            raise PcupError(f"only {sources} points are of a class that may be upsampled")
        if not sources:
            note("no points are of a class that may be upsampled, so it gets no new ones")
    return total - sum(len(scan.kept) for scan in pool) if sources else 0


def _lone_tile(scan: Scan, quota: int) -> Plan:
    """It has no halo to find, so its points keep the file's order."""
    ((is_ground, layer),) = scan.layers.items()
    cloud = layer.select(slice(0, len(layer)))
    first = first_occurrences(cloud.xyz)
    cloud = cloud if first.all() else cloud.select(first)
    places = [Place(0, 0, len(cloud), quota)] if quota else []
    return Plan([Bucket(scan, cloud, bounds_of(cloud.xyz), is_ground)], [places], [len(first) - len(cloud)])


def _leaf_shares(
    plan: Plan, whole: list[Place], count: int, model: Model, options: Options, executor: Executor
) -> Iterator[np.ndarray]:
    """For each bucket, the new points that each leaf of its tree should give."""
    if not options.even:
        each = count / sum(place.stop for place in whole)
        return (each * np.diff(np.arange(0, place.stop, LEAF), append=place.stop) for place in whole)
    sums = list(executor.map(partial(_leaf_areas, plan, model, options), whole))
    area, points = torch.from_numpy(np.concatenate(sums, axis=1))
    shares = even_shares(area, points * (not options.denoise), area > 0, count).numpy()
    return iter(np.split(shares, np.cumsum([part.shape[1] for part in sums[:-1]], dtype=int)))


def _leaf_areas(plan: Plan, model: Model, options: Options, place: Place) -> np.ndarray:
    """[2, leaves] the surface that each leaf's points stand for, and the number of them that stand for any."""
    with errors_prefixed(plan.buckets[place.bucket].scan.name):
        area = areas_of(plan.load(place), model, options)
    return np.add.reduceat(np.stack([area, area > 0]), np.arange(0, len(area), LEAF), axis=1)


def _with_quotas(whole: list[Place], shares: Iterator[np.ndarray], count: int) -> list[Place]:
    """Tiles whose quotas sum to `count` exactly."""

    def halved(place: Place, leaves: np.ndarray) -> Iterator[tuple[Place, float]]:
        """As the bucket's tree halves its leaves."""
        if leaves.sum() <= limits.TILE_QUOTA or len(leaves) == 1:
            yield place, float(leaves.sum())
            return
        for first, last in pairwise([0, len(leaves) // 2, len(leaves)]):
            start, stop = place.start + first * LEAF, min(place.start + last * LEAF, place.stop)
            yield from halved(Place(place.bucket, start, stop), leaves[first:last])

    claims = [claim for place, leaves in zip(whole, shares, strict=True) for claim in halved(place, leaves)]
    quotas = whole_quotas([wanted for _, wanted in claims], count)
    return [place._replace(quota=quota) for (place, _), quota in zip(claims, quotas, strict=True) if quota]
