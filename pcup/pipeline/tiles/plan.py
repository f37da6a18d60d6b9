"""Planning tiles: sharing the new points among the buckets, and cutting those that get many.

The plan depends only on the input and the options, never on the memory or the machine, and so does the result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
import torch

from pcup.errors import PcupError, errors_prefixed, note
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.kdtree import LEAF
from pcup.io.lazy import bounds_of
from pcup.pipeline.executor import Executor
from pcup.pipeline.model import Model
from pcup.pipeline.options import LARGEST_RATIO, Options
from pcup.pipeline.select import Scan
from pcup.pipeline.steps.shares import even_shares, lack_of_density, whole_quotas
from pcup.pipeline.study import Study, Tile, study_tile
from pcup.pipeline.tiles import limits
from pcup.pipeline.tiles.buckets import Bucket, sort_into_buckets
from pcup.pipeline.tiles.halo import with_halo
from pcup.pipeline.tiles.store import Store

type Approval = Callable[[int], None]  # takes the number of output points as soon as it is known, and may raise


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
    studied: dict[Place, Study] = field(default_factory=dict)  # what planning has needed already, and has room for

    def load(self, place: Place) -> Tile:
        scan = self.buckets[place.bucket].scan
        cloud = with_halo(self.buckets, place.bucket, slice(place.start, place.stop))
        sensor = scan.sensor.in_metres(scan.frame) if scan.sensor else None
        return Tile(cloud, place.stop - place.start, scan.frame, scan.treatments, sensor, scan.beams)

    def study(self, place: Place, model: Model, options: Options) -> Study:
        with errors_prefixed(self.buckets[place.bucket].scan.name):
            return self.studied.pop(place._replace(quota=0), None) or study_tile(self.load(place), model, options)


def plan_tiles(
    scans: Sequence[Scan], model: Model, options: Options, executor: Executor, store: Store, approve: Approval
) -> Plan:
    """Each scan gets its own count, unless the options move new points from one place to another."""
    pools = [list(scans)] if options.is_even or options.points else [[scan] for scan in scans]
    counts = [_new_count(pool, options, is_alone=len(pools) == 1) for pool in pools]
    if not options.wanted_density:
        approve(sum(counts) + sum(map(_settled_count, scans, repeat(options))))
    if len(scans) == 1 and len(scans[0].layers) == 1 and (plan := _as_one_tile(scans[0], counts[0], model, options)):
        if options.wanted_density:
            _approve_density(scans, sum(place.quota for place in plan.places[0]), options, approve)
        return plan

    buckets, numbers = sort_into_buckets(scans, executor, store)
    duplicates = [scan.source_count - sum(len(buckets[n].cloud) for n in numbers[scan]) for scan in scans]
    plan, places = Plan(buckets, [[] for _ in scans], duplicates), list[Place]()
    has_room = limits.STUDIED_POINT * sum(scan.source_count for scan in scans) <= store.spare
    for pool, count in zip(pools, counts, strict=True):
        tiles = [Place(n, 0, len(buckets[n].cloud)) for scan in pool for n in numbers[scan]]
        shares = _leaf_shares(plan, tiles, count, model, options, executor, has_room) if count else []
        if options.wanted_density:
            count = round(float(sum(map(np.sum, shares))))
            _approve_density(scans, count, options, approve)
        if count:
            places += _with_quotas(tiles, shares, count)
    position = {scan: number for number, scan in enumerate(scans)}
    for place in places:
        plan.places[position[buckets[place.bucket].scan]].append(place)
    return plan


def _as_one_tile(scan: Scan, count: int, model: Model, options: Options) -> Plan | None:
    """If it is small enough. It has no halo to find, so its points keep the file's order."""
    if scan.source_count > limits.TILE_POINTS and not scan.beams:
        return None
    ((is_ground, layer),) = scan.layers.items()
    cloud = layer.select(slice(0, len(layer)))
    first = first_occurrences(cloud.xyz)
    cloud = cloud if first.all() else cloud.select(first)
    plan = Plan([Bucket(scan, cloud, bounds_of(cloud.xyz), is_ground)], [[]], [len(first) - len(cloud)])
    whole = Place(0, 0, len(cloud))
    if options.wanted_density and count:
        plan.studied[whole] = study = plan.study(whole, model, options)
        count = round(float(_lack(study).sum()))
    if count > limits.TILE_QUOTA and not scan.beams:
        return None
    return replace(plan, places=[[whole._replace(quota=count)] * bool(count)])


def _settled_count(scan: Scan, options: Options) -> int:
    """Points of the output that no tile makes."""
    return len(scan.kept) + len(scan.in_holes or ()) * (not options.denoise)


def _new_count(pool: list[Scan], options: Options, is_alone: bool) -> int:
    """For new beams it is about the most, and for a density it only says whether there can be any."""
    with errors_prefixed("" if pool[1:] else pool[0].name):
        total = options.output_count(sum(len(scan.valid) for scan in pool), sum(scan.chosen for scan in pool))
        sources = sum(scan.source_count for scan in pool)
        if is_alone and sources < 2 and sources < sum(len(scan.valid) for scan in pool):
            raise PcupError(f"only {sources} points are of a class that may be upsampled")
        if not sources:
            note("no points are of a class that may be upsampled, so it gets no new ones")
        if beams := pool[0].beams:
            return sources * beams.total // len(beams.measured) - sources
        if options.wanted_density or not sources:
            return sources
        count = total - sum(map(_settled_count, pool, repeat(options)))
        if count < 0:
            raise PcupError(f"closing the holes takes {-count:,} more points than were asked for in all")
    return count


def _approve_density(scans: Sequence[Scan], count: int, options: Options, approve: Approval) -> None:
    valid, total = sum(len(scan.valid) for scan in scans), count + sum(map(_settled_count, scans, repeat(options)))
    with errors_prefixed("" if scans[1:] else scans[0].name):
        if total > LARGEST_RATIO * valid:
            raise PcupError(
                f"that {'spacing' if options.spacing else 'density'} would take {total:.3g} points, which is over "
                f"{LARGEST_RATIO:,} times the {valid:,} valid ones; it must be in the file's units"
            )
    approve(total)


def _leaf_shares(
    plan: Plan, tiles: list[Place], count: int, model: Model, options: Options, executor: Executor, keep: bool
) -> list[np.ndarray]:
    """For each bucket, the new points that each leaf of its tree should give. It may `keep` what it studies."""
    if not options.is_even:
        each = count / sum(place.stop for place in tiles)
        return [each * np.diff(np.arange(0, place.stop, LEAF), append=place.stop) for place in tiles]
    sums = list(executor.map(partial(_leaf_sums, plan, model, options, keep), tiles))
    if options.wanted_density:
        return [lack for (lack,) in sums]
    area, points = torch.from_numpy(np.concatenate(sums, axis=1))
    shares = even_shares(area, points * (not options.denoise), area > 0, count).numpy()
    return np.split(shares, np.cumsum([part.shape[1] for part in sums[:-1]], dtype=int))


def _leaf_sums(plan: Plan, model: Model, options: Options, keep: bool, place: Place) -> np.ndarray:
    """For each leaf, what it lacks of a wanted density; or its area, and the number of its points that have any."""
    study = plan.study(place, model, options)
    if keep:
        plan.studied[place] = study
    if options.wanted_density:
        values = [_lack(study)]
    else:
        area = study.by_own_row(study.support.area * (study.support.claims > 0))
        values = [area, area > 0]
    return np.add.reduceat(np.stack(values), np.arange(0, study.tile.owned, LEAF), axis=1)


def _lack(study: Study) -> np.ndarray:
    return study.by_own_row(lack_of_density(study.support, study.options))


def _with_quotas(whole: list[Place], shares: list[np.ndarray], count: int) -> list[Place]:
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
