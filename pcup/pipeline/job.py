"""Upsampling whole clouds in memory: set aside, cut into regions, grow, attach fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np
import psutil
import torch
from torch import Tensor

from pcup.cloud import SYNTHETIC
from pcup.errors import PcupError
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.surface import Surface, take
from pcup.geometry.validity import finite_rows, missing_returns
from pcup.pipeline import attributes, devices
from pcup.pipeline.fields import is_measurement
from pcup.pipeline.growth import grow
from pcup.pipeline.inference import Runner
from pcup.pipeline.options import Options
from pcup.pipeline.regions import CPU_REGION, GPU_REGION, Plan, Region, cut_region, plan_regions, shares
from pcup.threads import parallel_map

LARGEST_COORDINATE = 1e150  # squared distances must stay finite
FLOAT32_ERROR = 0.002  # of the local spacing: rounding that does no harm


@dataclass(frozen=True)
class Counts:
    """Rows of the input."""

    valid: int
    non_finite: int
    missing: int
    duplicates: int

    def remarks(self) -> str:
        """What was set aside, in words."""
        phrases = {
            "non-finite dropped": self.non_finite,
            "missing returns dropped": self.missing,
            "duplicates kept": self.duplicates,
        }
        return ", ".join(f"{count:,} {phrase}" for phrase, count in phrases.items() if count)


class Job:
    """One cloud on its way through the pipeline. After `run`, `points` and `fields` are the dense cloud."""

    def __init__(self, points: Tensor, fields: Mapping[str, np.ndarray], options: Options):
        finite, missing = finite_rows(points), missing_returns(points)
        rows = (finite & ~missing).nonzero()[:, 0]
        if len(rows) < len(points):
            points, fields = take(points, rows), _select(fields, rows)
        if len(points) and max(-points.min(), points.max()) > LARGEST_COORDINATE:
            raise PcupError(f"a coordinate is beyond {LARGEST_COORDINATE:g}; the data is probably damaged")
        distinct = first_occurrences(points).nonzero()[:, 0]
        if len(distinct) < 2:
            raise PcupError(f"upsampling needs at least 2 distinct valid points, and there are {len(distinct)}")
        self.counts = Counts(len(points), int((~finite).sum()), int(missing.sum()), len(points) - len(distinct))
        total = options.output_count(len(points))
        _check_memory(len(points), total, fields)

        self.surface, order = Surface.of(take(points, distinct) if self.counts.duplicates else points)
        self.sources = take(distinct, order)  # the row of each point of the surface among the valid ones
        self.kept = 0 if options.denoise else len(points)
        fertile = torch.ones_like(order, dtype=torch.bool)
        self.share = shares(self.surface.spacing, fertile, total - self.kept, options.even, options.denoise)
        self.plans = plan_regions(self.share, total - self.kept) if total > self.kept else []
        self.seed, self.float32 = options.seed, _suits_float32(self.surface, total / len(points))

        self.given = {name: values for name, values in fields.items() if name != SYNTHETIC}
        self.measurements = {name for name, values in self.given.items() if is_measurement(name, values)}
        self.points = points.new_empty(total, 3)
        self.points[: self.kept] = points[: self.kept]
        self.fields = {name: np.empty((total, *values.shape[1:]), values.dtype) for name, values in fields.items()}
        self.fields.setdefault(SYNTHETIC, np.zeros(total, np.uint8))[self.kept :] = 1
        for name, values in fields.items():
            self.fields[name][: self.kept] = values[: self.kept]

    def cut(self, plan: Plan) -> tuple[Region, Tensor]:
        earliest = int(self.sources[plan.rows].argmin())  # seed 0 starts at the first row, as the papers do
        start = (earliest + self.seed * 2654435761) % (plan.rows.stop - plan.rows.start)
        return cut_region(self.surface, self.share, plan, start)

    def store(self, plan: Plan, region: Region, rows: Tensor, new: Tensor) -> None:
        place = slice(self.kept + plan.offset, self.kept + plan.offset + plan.quota)
        self.points[place] = new.float() if self.float32 else new
        if self.given:
            fields = _select(self.given, take(self.sources, rows))
            for name, values in attributes.transfer(
                region.surface, fields, self.measurements, self.points[place]
            ).items():
                self.fields[name][place] = values


def run(jobs: Sequence[Job], runner: Runner, options: Options, progress: Callable[[float], None] | None) -> None:
    """Fills in the new points of all jobs. Small regions go together, so that they share the network's batches."""
    on_cpu = runner.device.type == "cpu"
    groups: list[list[tuple[Job, Plan]]] = []
    room = 0
    for job in jobs:
        for plan in job.plans:
            size = plan.rows.stop - plan.rows.start
            if size > room:
                groups.append([])
                room = CPU_REGION // 3 if on_cpu else GPU_REGION
            groups[-1].append((job, plan))
            room -= size
    total, done, lock = sum(plan.quota for job in jobs for plan in job.plans), 0, Lock()

    def work(group: list[tuple[Job, Plan]]) -> None:
        nonlocal done
        cuts = [job.cut(plan) for job, plan in group]
        grown = grow([region for region, _ in cuts], runner, options)
        for (job, plan), cut, new in zip(group, cuts, grown, strict=True):
            job.store(plan, *cut, new)
        with lock:
            done += sum(plan.quota for _, plan in group)
            if progress:
                progress(done / total)

    if on_cpu:
        with devices.reused_buffers():
            parallel_map(work, groups)
    else:
        for group in groups:
            work(group)


def _select(fields: Mapping[str, np.ndarray], rows: Tensor) -> dict[str, np.ndarray]:
    index = rows.cpu().numpy() if fields else np.empty(0, int)
    return {name: values.take(index, 0) for name, values in fields.items()}


def _suits_float32(surface: Surface, ratio: float) -> bool:
    """Whether the measured points are float32, and new ones can be too. The output file then stays half the size."""
    head = surface.points[:64]
    if not (torch.equal(head.float().double(), head) and torch.equal(surface.points.float().double(), surface.points)):
        return False
    error = surface.points.abs().amax(1) * 2.0**-24
    return bool((error < FLOAT32_ERROR / ratio**0.5 * surface.spacing).all())


def _check_memory(given: int, total: int, fields: Mapping[str, np.ndarray]) -> None:
    row = 25 + sum(values[:1].nbytes for values in fields.values())
    needed, installed = total * row + given * 200, psutil.virtual_memory().total
    if needed > installed:
        raise PcupError(
            f"{total:,} points need {needed / 1e9:.0f} GB of memory, and there are {installed / 1e9:.0f} GB"
        )
