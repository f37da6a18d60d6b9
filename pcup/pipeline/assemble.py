"""The dense cloud of one scan: its kept points first, and then the new points of its tiles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcup.cloud import NORMAL, SYNTHETIC, Cloud
from pcup.geometry.normals import oriented_normals
from pcup.io.lazy import Lazy, cloud_of, constant, joined
from pcup.pipeline.beams import COLUMN
from pcup.pipeline.grid import one_for_each_cell, organised
from pcup.pipeline.options import Options
from pcup.pipeline.select import Scan, in_brackets
from pcup.pipeline.steps.depth import find_levels
from pcup.pipeline.steps.gap import ROUNDING_SHARE
from pcup.pipeline.tiles.store import NewPoints
from pcup.runtime.threads import parallel_map, spans

COPIED_AT_ONCE = 1 << 17  # rows
ROUNDING_NOISE = 12**-0.5  # its deviation, in steps


class Dense(NamedTuple):
    scan: Scan
    cloud: Cloud
    summary: str
    tile_files: list[Path]  # which hold the new points, if the cloud is lazy
    cells: np.ndarray | None = None  # each point's place in the grid, where an organised sweep has new beams

    def organised(self) -> Cloud:
        """With a row for every ray, if the input had that."""
        return self.cloud if self.cells is None else organised(self.cloud, self.cells, self.scan)


def assemble(scan: Scan, new: Sequence[NewPoints], duplicates: int, options: Options) -> Dense:
    if scan.in_holes and not options.denoise:
        new = [NewPoints(scan.in_holes, 0), *new]
    kept, count = scan.kept, sum(len(part.cloud) for part in new)

    def column(first: Any, rest: list[Any]) -> Any:
        lazy = joined([first, *rest])
        if isinstance(kept.xyz, Lazy):
            return lazy
        whole = np.empty(lazy.shape, lazy.dtype)
        parallel_map(lambda rows: np.copyto(whole[rows], lazy[rows]), spans(len(whole), COPIED_AT_ONCE))
        return whole

    marker = kept.fields.get(SYNTHETIC, constant(len(kept), np.zeros((), np.uint8)))
    marks = [constant(count, np.ones(marker.shape[1:], marker.dtype))]
    fields = {
        name: column(values, marks if name == SYNTHETIC else [part.cloud.fields[name] for part in new])
        for name, values in (kept.fields | {SYNTHETIC: marker}).items()
    }
    cloud = cloud_of(column(kept.xyz, [part.cloud.xyz for part in new]), fields, kept.metadata)
    cloud.metadata.pop("grid", None)
    cloud, cells = one_for_each_cell(cloud, scan) if COLUMN in fields else (cloud, None)
    if options.max_gap:
        cloud.metadata["largest_shift"] = tuple(ROUNDING_SHARE * options.max_gap * scan.scale[2] / scan.scale)
    if options.normals and not _has_normals(scan.valid):
        normals = _normals(scan, cloud.xyz)
        cloud.fields |= dict(zip(NORMAL, np.ascontiguousarray(normals.T), strict=True))
    remarks = scan.remarks | {"duplicates": duplicates, "isolated": sum(part.isolated for part in new)}
    summary = f"{len(scan.valid):,} -> {len(cloud):,} points{in_brackets(remarks)}"
    summary += f", {len(scan.beams.measured)} -> {scan.beams.total} beams" if scan.beams else ""
    summary += f", sensor {scan.sensor}" if scan.sensor else ""
    return Dense(scan, cloud, summary, [part.path for part in new if part.path], cells)


def _normals(scan: Scan, xyz: np.ndarray) -> np.ndarray:
    sensor = scan.sensor.in_metres(scan.frame) if scan.sensor else None
    if scan.frame:
        return oriented_normals(scan.frame.to_metric(xyz), sensor)
    levels = None if sensor is None else find_levels(scan.valid.xyz - sensor)
    return oriented_normals(xyz, sensor, levels.step_at(xyz - sensor) * ROUNDING_NOISE if levels else None)


def _has_normals(cloud: Cloud) -> bool:
    """Some programs write zeros, or NaN, where they have computed none."""
    return cloud.fields.keys() >= set(NORMAL) and any((np.abs(cloud.fields[name]) > 0).any() for name in NORMAL)
