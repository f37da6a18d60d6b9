"""A whole cloud in memory: which rows are dropped, kept or bred from, and the dense cloud around the new points."""

from dataclasses import dataclass, replace

import numpy as np
import psutil
import torch

from pcup.cloud import NORMAL, SYNTHETIC
from pcup.errors import PcupError
from pcup.geometry.normals import oriented_normals
from pcup.geometry.validity import finite_rows, missing_returns
from pcup.io.crs import Frame
from pcup.pipeline.classes import excluded_rows
from pcup.pipeline.fields import is_measurement
from pcup.pipeline.inference import Runner
from pcup.pipeline.job import Job, Table
from pcup.pipeline.options import Options


@dataclass(frozen=True)
class Counts:
    """Rows of the input, and of the output."""

    valid: int
    output: int
    non_finite: int
    missing: int
    duplicates: int
    isolated: int
    excluded: int

    def __str__(self) -> str:
        phrases = {
            "non-finite dropped": self.non_finite,
            "missing returns dropped": self.missing,
            "duplicates": self.duplicates,
            "isolated": self.isolated,
            "of excluded classes": self.excluded,
        }
        remarks = ", ".join(f"{count:,} {phrase}" for phrase, count in phrases.items() if count)
        return f"{self.valid:,} -> {self.output:,} points" + (f" ({remarks})" if remarks else "")


class Assembly:
    """Lays out the dense cloud, the kept points first. Once `job` has run, `finish` returns it."""

    def __init__(self, cloud: Table, frame: Frame | None, options: Options, runner: Runner):
        finite, missing = finite_rows(cloud.points), missing_returns(cloud.points)
        rows = (finite & ~missing).nonzero()[:, 0]
        valid = kept = breeding = cloud if len(rows) == len(finite) else cloud.select(rows)
        excluded = torch.zeros_like(rows, dtype=torch.bool)
        if (mask := excluded_rows(valid.fields, options.only_classes)) is not None and mask.any():
            excluded = torch.from_numpy(mask).to(rows.device)
            breeding = valid.select((~excluded).nonzero()[:, 0])
            if len(breeding.points) < 2:
                raise PcupError(f"only {len(breeding.points)} points are of a class that may be upsampled")
        if options.denoise:
            kept = valid.select(excluded.nonzero()[:, 0])
        if not len(rows):
            raise PcupError("there are no valid points")

        total, self.kept = options.output_count(len(rows)), len(kept.points)
        _check_memory(valid, total)
        self.frame, self.normals = frame, options.normals and not all(name in valid.fields for name in NORMAL)
        self.fields = {name: np.empty((total, *v.shape[1:]), v.dtype) for name, v in valid.fields.items()}
        self.fields.setdefault(SYNTHETIC, np.zeros(total, np.uint8))[self.kept :] = 1
        self.points = valid.points.new_empty(total, 3)
        self.points[: self.kept] = kept.points
        for name, values in kept.fields.items():
            self.fields[name][: self.kept] = values

        new = Table(self.points[self.kept :], {name: values[self.kept :] for name, values in self.fields.items()})
        measurements = {name for name, values in breeding.fields.items() if is_measurement(name, values)}
        self.job = metric_job(breeding, new, measurements, frame, options, runner)
        set_aside = int((~finite).sum()), int(missing.sum()), self.job.duplicates, self.job.isolated
        self.counts = Counts(len(rows), total, *set_aside, int(excluded.sum()))

    def finish(self) -> Table:
        restore_units(self.job, self.frame)
        if self.normals:
            points = self.points.cpu().numpy()
            normals = oriented_normals(self.frame.to_metric(points) if self.frame else points)
            self.fields |= dict(zip(NORMAL, np.ascontiguousarray(normals.T), strict=True))
        return Table(self.points, self.fields)


def metric_job(
    measured: Table,
    new: Table,
    measurements: set[str],
    frame: Frame | None,
    options: Options,
    runner: Runner,
    owned: int | None = None,
) -> Job:
    """A job that works in metres where the file's axes don't share a unit. `restore_units` follows its run."""
    points = measured.points
    if frame:
        points = torch.from_numpy(frame.to_metric(points.cpu().numpy())).to(points.device)
        options = replace(options, max_gap=options.max_gap and options.max_gap * frame.metres_per_unit)
    fields = {name: values for name, values in measured.fields.items() if name != SYNTHETIC}
    return Job(Table(points, fields), new, measurements, options, runner, owned)


def restore_units(job: Job, frame: Frame | None) -> None:
    if frame:
        job.new.points.copy_(torch.from_numpy(frame.from_metric(job.new.points.cpu().numpy())))


def _check_memory(valid: Table, total: int) -> None:
    row = 25 + sum(values[:1].nbytes for values in valid.fields.values())
    needed, installed = total * row + len(valid.points) * 200, psutil.virtual_memory().total
    if needed > installed:
        raise PcupError(f"{total:,} points need {needed / 1e9:.0f} GB of memory; there are {installed / 1e9:.0f} GB")
