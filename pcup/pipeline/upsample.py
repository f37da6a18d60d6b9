"""The one path of every cloud: plan tiles, densify each, and assemble.

The Python API, a small file, a streamed file, a mosaic and a cluster differ only in the store and the executor.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from threading import Lock

from pcup.errors import errors_prefixed
from pcup.pipeline.assemble import Dense, assemble
from pcup.pipeline.densify import densify
from pcup.pipeline.executor import Executor
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.select import Scan
from pcup.pipeline.tiles.holes import close_holes
from pcup.pipeline.tiles.plan import Approval, Place, Plan, plan_tiles
from pcup.pipeline.tiles.store import NewPoints, Store

type Progress = Callable[[float], None]  # takes the finished share of the work


def upsample(
    scans: Sequence[Scan],
    model: Model,
    options: Options,
    executor: Executor,
    store: Store,
    approve: Approval,
    progress: Progress | None = None,
    skip: Collection[Scan] = (),
) -> Iterator[Dense]:
    """Each scan's dense cloud, as soon as it is ready. The scans are one surface; those in `skip` only lend halos."""
    wanted = [number for number, scan in enumerate(scans) if scan not in skip]
    if options.fill_holes:
        scans = close_holes(scans, options, executor, store)
    plan = plan_tiles(scans, model, options, executor, store, approve)
    places = [place for number in wanted for place in plan.places[number]]
    meter = _Meter(progress, sum(place.quota for place in places))
    results = executor.map(partial(_fill, plan, model, options, store, None if executor.is_remote else meter), places)
    results = map(meter.finished, places, results, strict=False)
    for number in wanted:
        new = list(islice(results, len(plan.places[number])))
        yield assemble(scans[number], new, plan.duplicates[number], options)


def _fill(plan: Plan, model: Model, options: Options, store: Store, meter: _Meter | None, place: Place) -> NewPoints:
    def make() -> NewPoints:
        study = plan.study(place, model, options)
        with errors_prefixed(bucket.scan.name):
            return densify(study, place.quota, model, lambda count: meter.add(place, count) if meter else None)

    bucket = plan.buckets[place.bucket]
    return store.new_points("-".join(map(str, place)), place.quota, bucket.cloud, make)


class _Meter:
    """Counts new points as threads make them, or a tile at a time where they come from a cluster or an earlier run."""

    def __init__(self, progress: Progress | None, total: int):
        self.progress, self.total, self.done = progress, total, 0
        self.made: dict[Place, int] = {}
        self.lock = Lock()

    def add(self, place: Place, count: int) -> None:
        with self.lock:
            self.made[place] = self.made.get(place, 0) + count
            self.done += count
            if self.progress and count:
                self.progress(self.done / self.total)

    def finished(self, place: Place, result: NewPoints) -> NewPoints:
        self.add(place, place.quota - self.made.get(place, 0))
        return result
