"""Whether a cloud is one sensor's view, and from where. Unknown is always safe, so each test asks for a clear yes."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pcup.cloud import Cloud
from pcup.geometry.cones import UP, fit_cones
from pcup.io.crs import Frame
from pcup.io.lazy import mapped
from pcup.io.validity import HUGE

SAMPLE = 4096
LEAST_POINTS = 256  # fewer may pass any test by chance
MOST_SWEEP_POINTS = 1 << 19  # 128 beams in 2,048 directions, with two returns each
CELLS = 14  # in the median range: each holds several scan lines, and a sample holds many of them
LEAST_DEPTH = 2  # of far ranges over near ones, in a sweep. An object that is seen from inside has less


class Sensor(NamedTuple):
    position: np.ndarray  # [3] in the file's coordinates
    evidence: str
    axis: np.ndarray | None = None  # [3] in the metric frame, where a spinning LiDAR's beams sweep cones around it

    @property
    def place(self) -> str:
        return ",".join(f"{round(value, 7) + 0:.10g}" for value in self.position)

    def __str__(self) -> str:
        return f"at {self.place} ({self.evidence})"

    def in_metres(self, frame: Frame | None) -> np.ndarray:
        return frame.to_metric(self.position[None])[0] if frame else self.position


def find_sensor(cloud: Cloud, rings: Any, frame: Frame | None) -> Sensor | None:
    """Of valid points and their ring field, if any, which may be lazy."""
    xyz, viewpoint = cloud.xyz, np.array(cloud.metadata.get("viewpoint", (0, 0, 0))[:3], float)
    if 0 < np.abs(viewpoint).max() < HUGE:  # the origin is also what a program writes that knows of none
        return Sensor(viewpoint, "the file's viewpoint")
    if len(xyz) < LEAST_POINTS:
        return None
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):  # what is not finite fails every test
        found = None if frame else _at_origin(xyz, "grid" in cloud.metadata or "rowIndex" in cloud.fields)
        return found or (_from_cones(xyz, rings, frame) if len(xyz) <= MOST_SWEEP_POINTS else None)
    return None


def _sample(column: Any) -> np.ndarray:
    return np.asarray(column[0 : len(column) : len(column) // SAMPLE | 1])  # an odd step misses no ring


def _at_origin(xyz: Any, is_organised: bool) -> Sensor | None:
    points = _sample(xyz)
    ranges = np.linalg.norm(points, axis=1)
    if _is_deep(ranges) and _repeating(points[:, 2] / ranges, ranges) > 0.8:  # two merged sweeps have about half
        return Sensor(np.zeros(3), "elevations on cones", UP)
    for depth, *across in (np.roll(points.T, shift, 0) for shift in range(3)):
        is_in_front = depth.min() > 0 or depth.max() < 0
        if is_in_front and all(_on_pixels(side / depth, depth) for side in across):
            return Sensor(np.zeros(3), "a depth camera's pixels")
    if is_organised and _steps_by_angle(xyz[len(xyz) // 2 : len(xyz) // 2 + SAMPLE]):
        return Sensor(np.zeros(3), "organised rows")
    return None


def _is_deep(ranges: np.ndarray) -> bool:
    near, far = np.quantile(ranges, [0.05, 0.95])
    return bool(far > LEAST_DEPTH * near)


def _repeating(directions: np.ndarray, ranges: np.ndarray) -> float:
    """The share of points whose direction recurs at another range. At the same range, mere symmetry would do."""
    order = np.argsort(directions)
    differ = np.abs(np.diff(np.log(np.abs(ranges[order])))) > 1e-3
    starts, gaps = directions[order[:-1]][differ], np.diff(directions[order])[differ]
    if len(gaps) < LEAST_POINTS / 2:
        return 0
    # A gap under a fifth of the mean comes by chance once in five. Quarters keep one crowded direction from passing.
    quarters = zip(np.array_split(starts, 4), np.array_split(gaps, 4), strict=True)
    return float(min(np.mean(gap < np.ptp(start) / len(gap) / 5) * (np.ptp(start) > 0.01) for start, gap in quarters))


def _on_pixels(tangents: np.ndarray, depths: np.ndarray) -> bool:
    """Whether they recur a whole number of pixels apart, which the ratios of a voxel grid's coordinates don't."""
    if not _repeating(tangents, depths) > 0.5:
        return False
    ordered = np.sort(tangents)
    gaps = np.diff(ordered[1:][np.diff(ordered) < np.ptp(ordered) / len(ordered) / 5])  # without strays
    gaps = gaps[gaps > gaps.mean()]
    pixels = gaps / np.quantile(gaps, 0.25, method="lower")
    return bool(len(gaps) > 16 and np.mean(np.abs(pixels - pixels.round()) < 0.1) > 0.8)


def _steps_by_angle(run: np.ndarray) -> bool:
    """Whether successive points are evenly spaced in direction, and not in space as a raster's or a moved frame's."""
    rays = run / np.linalg.norm(run, axis=1, keepdims=True)
    angles, steps = (np.quantile(np.linalg.norm(np.diff(v, axis=0), axis=1), [0.1, 0.9]) for v in (rays, run))
    return bool(np.log(angles[1] / angles[0]) < np.log(steps[1] / steps[0]) / 2 - 0.01)


def _from_cones(xyz: Any, rings: Any, frame: Frame | None) -> Sensor | None:
    xyz = mapped(frame.to_metric, xyz) if frame else xyz
    sample = _sample(xyz)
    centre = np.median(sample, axis=0)
    cell = np.median(np.linalg.norm(sample - centre, axis=1)) / CELLS

    def cell_of(part: np.ndarray) -> np.ndarray:
        x, y, z = (((part[:, axis] - centre[axis]) / cell + 2**20).astype(np.int32) for axis in range(3))
        return np.asarray(x * 73856093 ^ y * 19349663 ^ z * 83492791)  # Teschner's spatial hash

    if cell < 1 / HUGE:
        return None
    # A scattering of whole cells, in which points keep their neighbours whatever the order of the rows.
    picked = mapped(lambda part: cell_of(part) % 1021 < 1021 * SAMPLE / len(xyz), xyz)
    points = xyz[picked][0 : 4 * SAMPLE]
    numbers = 0 if rings is None else np.unique(rings[picked][0 : 4 * SAMPLE], return_inverse=True)[1]
    fit = fit_cones(points, cell_of(points).astype(np.int64) * len(points) + numbers, centre)
    if fit is None or not _is_deep(np.linalg.norm(sample - fit[0], axis=1)):
        return None
    apex, axis = fit
    position = frame.from_metric(apex[None])[0] if frame else apex.round(3 - int(np.log10(cell)))
    evidence = "elevations on cones" if rings is None else "cones of the ring field"
    return Sensor(position, evidence, axis)
