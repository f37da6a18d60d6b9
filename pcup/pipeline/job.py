"""Making new points from measured ones: find their surface, cut it into regions, grow those, attach fields."""

from collections.abc import Callable, Mapping, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.errors import PcupError
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.frames import BROOD
from pcup.geometry.surface import Surface, take
from pcup.models.network import BallNetwork
from pcup.pipeline import attributes, devices
from pcup.pipeline.growth import grow
from pcup.pipeline.inference import Runner
from pcup.pipeline.options import Options
from pcup.pipeline.regions import CPU_REGION, GPU_REGION, Plan, Region, cut_region, plan_regions, shares
from pcup.pipeline.roles import ISOLATED, Roles
from pcup.threads import packed, parallel_map, thread_count

LARGEST_COORDINATE = 1e150  # squared distances must stay finite
FLOAT32_ERROR = 0.002  # of the local spacing: rounding that does no harm


class Table(NamedTuple):
    """Points on their device, with their fields on the host."""

    points: Tensor
    fields: Mapping[str, np.ndarray]

    def select(self, rows: Tensor) -> "Table":
        index = rows.cpu().numpy() if self.fields else np.empty(0, int)
        return Table(take(self.points, rows), {name: values.take(index, 0) for name, values in self.fields.items()})


class Job:
    """The work of filling the table `new` from the finite points `measured`.

    Only the first `owned` of them breed, if that is given; the rest are a halo. `measurements` names the
    fields to interpolate.
    """

    def __init__(
        self,
        measured: Table,
        new: Table,
        measurements: set[str],
        options: Options,
        runner: Runner,
        owned: int | None = None,
    ):
        points, count = measured.points, len(new.points)
        check_magnitude(points)
        distinct = first_occurrences(points).nonzero()[:, 0]
        if len(distinct) < 2:
            raise PcupError(f"upsampling needs at least 2 distinct valid points, and there are {len(distinct)}")
        self.measured, self.new, self.measurements, self.options = measured, new, measurements, options
        self.surface, order = Surface.of(points if len(distinct) == len(points) else take(points, distinct))
        self.sources = take(distinct, order)  # the row in `measured` of each point of the surface
        self.owned = self.sources < (len(points) if owned is None else owned)

        as_published = options.denoise and isinstance(runner.network, BallNetwork)
        self.roles = Roles.plain(self.surface) if as_published else Roles.of(self.surface)
        fertile = self.roles.fertile
        if not (fertile & self.owned).any():
            fertile = torch.ones_like(fertile)
        self.duplicates = (len(points) if owned is None else owned) - int(self.owned.sum())
        self.isolated = int((self.owned & ~fertile & (self.roles.kind == ISOLATED)).sum())
        self.float32 = _suits_float32(self.surface, 1 + count / len(points))
        self.plans = []
        if count:
            area = self.roles.area(self.surface) if options.even else None
            self.share = shares(area, fertile, self.owned, count, options.denoise)
            self.plans = plan_regions(self.share * self.owned, count, options.even)

    def cut(self, plan: Plan) -> tuple[Region, Tensor]:
        core = plan.rows.start + self.owned[plan.rows].nonzero()[:, 0]
        earliest = int(take(self.sources, core).argmin())  # seed 0 starts at the first row, as the papers do
        start = (earliest + self.options.seed * 2654435761) % len(core)
        return cut_region(self.surface, self.roles, self.share, core, plan.quota, start, self.options)

    def store(self, plan: Plan, region: Region, rows: Tensor, points: Tensor) -> None:
        place = slice(plan.offset, plan.offset + plan.quota)
        self.new.points[place] = points.float() if self.float32 else points
        if self.measured.fields:
            fields = self.measured.select(take(self.sources, rows)).fields
            fields = attributes.transfer(region.surface, fields, self.measurements, self.new.points[place])
            for name, values in fields.items():
                self.new.fields[name][place] = values


def run(jobs: Sequence[Job], runner: Runner, progress: Callable[[float], None] | None = None) -> None:
    """Fills in the new points of all jobs. Small regions go together, so that they share the network's batches."""
    on_cpu = runner.device.type == "cpu"
    tasks = [(job, plan) for job in jobs for plan in job.plans]
    sizes = [max(plan.rows.stop - plan.rows.start, plan.quota // (BROOD - 1)) for _, plan in tasks]
    total, done, lock = sum(plan.quota for _, plan in tasks), 0, Lock()

    def work(run: slice) -> None:
        nonlocal done
        cuts = [job.cut(plan) for job, plan in tasks[run]]
        grown = grow([region for region, _ in cuts], runner)
        for (job, plan), cut, points in zip(tasks[run], cuts, grown, strict=True):
            job.store(plan, *cut, points)
        with lock:
            done += sum(len(points) for points in grown)
            if progress:
                progress(done / total)

    if on_cpu:
        with devices.reused_buffers(thread_count()) as tidy:

            def work_and_tidy(group: slice) -> None:
                work(group)
                tidy()

            parallel_map(work_and_tidy, packed(sizes, CPU_REGION))
    else:
        for group in packed(sizes, GPU_REGION):
            work(group)


def check_magnitude(points: Tensor) -> None:
    if len(points) and max(-points.min(), points.max()) > LARGEST_COORDINATE:
        raise PcupError(f"a coordinate is beyond {LARGEST_COORDINATE:g}; the data is probably damaged")


def _suits_float32(surface: Surface, ratio: float) -> bool:
    """Whether the measured points are float32, and new ones can be too. The output file then stays half the size."""
    if not all(torch.equal(points.float().double(), points) for points in (surface.points[:64], surface.points)):
        return False
    error = surface.points.abs().amax(1) * 2.0**-24
    return bool((error < FLOAT32_ERROR / ratio**0.5 * surface.spacing).all())
