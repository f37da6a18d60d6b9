"""Telling a sweep's scan lines apart by their elevations, which wander as the sensor moves and turns."""

import numpy as np

from pcup.geometry.cones import axes_around, elevations

SECTORS = 72
LEAST_GAP = np.radians(0.1)  # between the lines within a sector. No LiDAR's beams are closer
CLEAN = 0.97  # share of the points on their lines. With less, the nearest are left out: the vehicle lies on no cone
VEHICLE = 0.6  # of the median range: it ends within that
FOLLOWED = 0.35  # of the gap to the next line: how far a line may move from one sector to the next
LEAST_SUPPORT = 0.05  # of the typical line's points
DOUBLE = 0.5  # of the gaps beside it: a narrower one lies between a line and itself
MOST_LINES = 256


def follow_lines(offsets: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The number of each point's line, from the lowest up; all 0 where there are none."""
    angles, ranges = elevations(offsets, axis), np.linalg.norm(offsets, axis=1)
    x, y = axes_around(axis)[:2] @ offsets.T
    sectors = ((np.arctan2(y, x) / (2 * np.pi) + 0.5) * SECTORS).astype(int) % SECTORS
    for is_used in (ranges > 0, ranges > _vehicle_reach(ranges)):
        table = _courses([_clusters(angles[is_used & (sectors == sector)]) for sector in range(SECTORS)])
        borders = (table[:, 1:] + table[:, :-1]) / 2
        stride = 2 * np.pi  # between the sectors, on one axis that holds them all
        found = np.searchsorted((borders + stride * np.arange(SECTORS)[:, None]).ravel(), angles + stride * sectors)
        numbers = found - sectors * borders.shape[1]
        if np.mean(np.abs(angles - table[sectors, numbers]) < LEAST_GAP) > CLEAN:
            break
    return np.asarray(numbers)


def _vehicle_reach(ranges: np.ndarray) -> float:
    """The range before the widest one without returns, near the sensor."""
    near = np.sort(np.r_[0, ranges[ranges < VEHICLE * np.median(ranges)]])
    return float(near[np.diff(near, append=near[-1]).argmax()])


def _courses(seen: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """[SECTORS, lines] elevations. The lines are followed to the end and back to find them all, and then once more."""
    lap = np.roll(np.arange(SECTORS), -_seam([means for means, _ in seen]))
    seen[lap[0]] = _clusters(np.empty(0))
    richest = np.argmax([np.sum(seen[sector][1] >= np.median([*seen[sector][1], 1]) / 2) for sector in lap])
    lines = seen[lap[richest]][0]
    for sector in (*lap[richest:], *lap[::-1]):
        if not 1 < len(lines) <= MOST_LINES:
            return np.zeros((SECTORS, 1))
        lines, _, unmatched = _moved(lines, *seen[sector])
        lines = np.sort(np.r_[lines, unmatched])

    table, support = np.empty((SECTORS, len(lines))), np.zeros(len(lines))
    for sector in lap:
        lines, counts, _ = _moved(lines, *seen[sector])
        table[sector], support = lines, support + counts
    return table[:, _true_lines(np.median(table, axis=0), support)]


def _seam(seen: list[np.ndarray]) -> int:
    """The sector in which the sweep starts and ends: the lines on its two sides agree least."""

    def mismatch(before: np.ndarray, after: np.ndarray) -> float:
        return (
            float(np.mean(np.abs(before[:, None] - after).min(1).clip(max=5 * LEAST_GAP)))
            if min(len(before), len(after)) > 3
            else 0
        )

    return int(np.argmax([mismatch(seen[sector - 1], seen[(sector + 1) % SECTORS]) for sector in range(SECTORS)]))


def _true_lines(angles: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Without the weak ones, and the doubles that arise where a sweep's end overlaps its start."""
    rows = np.flatnonzero(support >= LEAST_SUPPORT * np.quantile(support, 0.75))
    while len(rows) > 3:
        gaps = np.diff(angles[rows])
        beside = np.pad(gaps, 1, "reflect")
        at = np.argmin(shares := 2 * gaps / (beside[:-2] + beside[2:] + 1e-12))
        weaker = at + (support[rows[at + 1]] < support[rows[at]])
        if shares[at] > DOUBLE:
            break
        rows = np.delete(rows, weaker)
    return rows


def _clusters(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the size of each run of three or more close elevations."""
    angles = np.sort(angles)
    labels = np.cumsum(np.diff(angles, prepend=angles[:1]) > LEAST_GAP)
    counts = np.bincount(labels)
    return (np.bincount(labels, angles) / counts)[counts > 2], counts[counts > 2]


def _moved(lines: np.ndarray, means: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lines in the next sector, the points that each has there, and the clusters that belong to none."""
    nearest = np.searchsorted((lines[1:] + lines[:-1]) / 2, means)
    is_matched = np.abs(means - lines[nearest]) < FOLLOWED * np.gradient(lines)[nearest]
    support = np.bincount(nearest[is_matched], counts[is_matched], len(lines))
    if is_matched.any():  # a line without returns moves as those beside it do
        totals, has_points = np.bincount(nearest, is_matched * counts * means, len(lines)), support > 0
        lines = lines + np.interp(
            lines, lines[has_points], totals[has_points] / support[has_points] - lines[has_points]
        )
    return np.sort(lines), support, means[~is_matched]
