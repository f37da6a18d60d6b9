"""Which of a spinning LiDAR's beams measured each point: by the ring field, the rows, or the elevations."""

from typing import NamedTuple

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.geometry.cones import UP
from pcup.geometry.scan_lines import follow_lines
from pcup.io.crs import Frame
from pcup.pipeline.sensor import MOST_SWEEP_POINTS, Sensor

MOST_BLUR = 0.6  # of the gap between two beams: how far half of the points may be from their own beam's cone
MOST_FOUND_BLUR = 0.12  # where the cones come from the points, which are all within a quarter of some cone
MOST_RINGS = 1024
NO_SWEEP = "--beams takes one sweep of a spinning LiDAR, but"


class Rings(NamedTuple):
    numbers: np.ndarray  # [N] each point's. Neighbouring beams have neighbouring numbers, upwards or downwards
    present: np.ndarray  # the numbers that occur, rising
    elevations: np.ndarray  # of those, in radians
    axis: np.ndarray  # [3] of the cones, in the metric frame
    sensor: Sensor
    evidence: str
    columns: np.ndarray | None  # [N] each point's place along its beam, where the cloud is organised
    are_rows: bool  # whether the beams are the rows of that grid, and not its columns


def find_rings(
    valid: Cloud, is_valid: np.ndarray, field: str | None, sensor: Sensor | None, frame: Frame | None
) -> Rings:
    """`field` is the name of the ring field, if there is one. Raises unless the points are a sweep."""
    if len(valid) > MOST_SWEEP_POINTS:
        raise PcupError(f"{NO_SWEEP} there are over {MOST_SWEEP_POINTS:,} points")
    sensor = sensor or Sensor(np.zeros(3), "rings around the origin")
    offsets = (frame.to_metric(valid.xyz) if frame else valid.xyz) - sensor.in_metres(frame)
    width, height = valid.metadata.get("grid", (0, 0))
    lines = np.divmod(np.flatnonzero(is_valid), width) if width * height == len(is_valid) else ()

    if field:
        choices = {"the ring field": _whole_numbers(valid.fields[field], field)}
    else:
        choices = dict(zip(("rows", "columns"), lines, strict=False))
        choices = choices or {"elevations": follow_lines(offsets, UP if sensor.axis is None else sensor.axis)}
    fits = {evidence: _fit(offsets, labels) for evidence, labels in choices.items()}
    evidence = min(fits, key=lambda evidence: fits[evidence][0])
    (blur, axis, angles), labels = fits[evidence], choices[evidence]
    if not blur < (MOST_FOUND_BLUR if evidence == "elevations" else MOST_BLUR):
        raise PcupError(f"{NO_SWEEP} by {evidence}, the points form no clear rings around {sensor.place}")

    present = np.flatnonzero(np.isfinite(angles))
    numbers = np.zeros(len(angles), int)
    numbers[present] = _renumbered(present, angles[present])
    present = present[numbers[present].argsort()]
    along = next((side for side, line in enumerate(lines) if _is_constant_along(labels, line)), None)
    columns = None if along is None else lines[1 - along]
    return Rings(numbers[labels], numbers[present], angles[present], axis, sensor, evidence, columns, along == 0)


def _whole_numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "iuf" or not ((values >= 0) & (values < MOST_RINGS) & (values == values.round())).all():
        raise PcupError(f"{NO_SWEEP} the field {name} holds more than whole numbers from 0 to {MOST_RINGS - 1:,}")
    return values.astype(int)


def _fit(offsets: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """How blurred the labels' cones are, in gaps between them; their axis; and each one's elevation, or NaN."""
    ranges = np.linalg.norm(offsets, axis=1).clip(1e-100)
    rays = offsets / ranges[:, None]
    weights = np.minimum(ranges / np.median(ranges), 1) ** 2  # a laser sits a little beside the apex
    with np.errstate(invalid="ignore"):
        means = (np.stack([np.bincount(labels, weights * part) for part in rays.T]) / np.bincount(labels, weights)).T
    spread = np.nan_to_num(rays - means[labels])
    axis = np.linalg.eigh(spread.T * weights @ spread)[1][:, 0]
    axis = axis * np.copysign(1, axis[np.abs(axis).argmax()])
    heights = means @ axis
    gaps = np.diff(np.sort(heights[np.isfinite(heights)]))
    blur = np.median(np.abs(spread @ axis)) / np.median(gaps) if len(gaps) and np.median(gaps) > 0 else np.inf
    return float(blur), axis, np.arcsin(heights.clip(-1, 1))


def _renumbered(labels: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rising labels, counted from 0 in steps of 1. They keep their direction, and room for a beam without returns."""
    if 0.1 < np.mean(np.diff(angles) > 0) < 0.9:  # in the order of firing. One ring of strays may be out of line anyhow
        return angles.argsort().argsort()
    step = np.gcd.reduce(np.diff(labels))
    return np.asarray(labels // step - (labels[0] == step == 1 and labels[-1] % 8 == 0))  # some drivers count from 1


def _is_constant_along(labels: np.ndarray, lines: np.ndarray) -> bool:
    last = np.zeros(lines.max() + 1, int)
    last[lines] = labels
    return bool((last[lines] == labels).all())
