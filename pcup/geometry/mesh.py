"""Points on a triangle mesh: at random, or evenly spread (Poisson-disk) and to an exact count."""

import numpy as np

from pcup.errors import PcupError
from pcup.geometry.jit import inlined, kernel

type Seed = int | np.random.Generator

CANDIDATES = 5  # random points drawn for each one kept
ROUND = 0.05  # the most crowded share of the surviving candidates that one round may remove
GRID = 1 << 20  # cells along each axis, so that a cell's number fits in an int64


def triangle_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = np.asarray(vertices, dtype=np.float64)[triangles.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def sample_random(
    vertices: np.ndarray, triangles: np.ndarray, count: int, seed: Seed = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Independent points [count, 3], uniform by area, and the triangle [count] of each."""
    rng = np.random.default_rng(seed)
    points, faces = _scatter(vertices, triangles, count, rng)
    order = rng.permutation(count)
    return points[order], faces[order]


def sample_poisson(
    vertices: np.ndarray, triangles: np.ndarray, count: int, seed: Seed = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread points [count, 3], in random order, and the triangle [count] of each.

    Weighted sample elimination (Yuksel 2015) with that paper's constants. The points are as evenly spread
    as those of Open3D's sampler, which made the published test sets.
    """
    if count == 0:
        return sample_random(vertices, triangles, 0)
    rng = np.random.default_rng(seed)
    points, faces = _scatter(vertices, triangles, CANDIDATES * count, rng)
    reach = np.sqrt(2 * triangle_areas(vertices, triangles).sum() / (np.sqrt(3) * count))  # the hexagonal spacing
    kept = rng.permutation(_eliminate((points - points.min(axis=0)) / reach, count))
    return points[kept], faces[kept]


def _scatter(
    vertices: np.ndarray, triangles: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `sample_random`, but in the order of the triangles."""
    areas = triangle_areas(vertices, triangles)
    if not 0 < areas.sum() < np.inf:
        raise PcupError("the mesh has no surface to sample: its area is zero or not finite")
    faces = np.repeat(np.arange(len(areas)), rng.multinomial(count, areas / areas.sum()))
    a, b, c = np.asarray(vertices, dtype=np.float64)[triangles.T]
    root, across = np.sqrt(rng.random((count, 1))), rng.random((count, 1))
    return a[faces] + root * ((b - a)[faces] + across * (c - b)[faces]), faces


def _eliminate(points: np.ndarray, count: int) -> np.ndarray:
    """The rows that remain of non-negative `points`, which crowd each other within a distance of 1.

    The paper removes the single most crowded point at a time, from a heap. Removing the most crowded few per cent
    in a sweep through space spreads the points as well, and stays in the CPU's cache.
    """
    cell = (points / max(1.0, points.max() / (GRID - 3))).astype(np.int64) + 1
    keys = (cell[:, 0] * GRID + cell[:, 1]) * GRID + cell[:, 2]
    order = np.argsort(keys, kind="stable")
    keys, points = keys[order], points[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
    home = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    # The 27 cells around each occupied one are nine runs of consecutive points.
    columns = ((np.arange(-1, 2)[:, None] * GRID + np.arange(-1, 2)) * GRID).ravel()
    occupied = keys[starts[:-1]]
    runs = np.empty((len(occupied), 9, 2), dtype=np.int64)
    for run, column in enumerate(columns):
        runs[:, run, 0] = starts[np.searchsorted(occupied, occupied + column - 1)]
        runs[:, run, 1] = starts[np.searchsorted(occupied, occupied + column + 2)]

    nearest = 0.65 * (1 - CANDIDATES**-1.5)  # closer pairs count as no worse than this
    crowding = np.zeros(len(points))
    _crowd(points, home, runs, nearest, crowding)
    alive = np.arange(len(points))
    while excess := len(alive) - count:
        weights = crowding[alive]
        rank = len(alive) - min(excess, int(ROUND * len(alive)) + 1)
        threshold = np.partition(weights, rank)[rank]
        _remove(points, home, runs, nearest, crowding, alive[weights >= threshold][:excess], threshold)
        alive = alive[crowding[alive] > -np.inf]
    return order[alive]


@inlined
def _weight(points: np.ndarray, i: int, j: int, nearest: float) -> float:
    squared = (points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2
    squared += (points[i, 2] - points[j, 2]) ** 2
    return max(1 - max(np.sqrt(squared), nearest), 0.0) ** 8


@kernel
def _crowd(points: np.ndarray, home: np.ndarray, runs: np.ndarray, nearest: float, crowding: np.ndarray) -> None:
    for i in range(len(points)):
        total = 0.0
        for run in range(4, 9):  # each pair once: the earlier runs hold earlier points
            for j in range(max(runs[home[i], run, 0], i + 1), runs[home[i], run, 1]):
                weight = _weight(points, i, j, nearest)
                crowding[j] += weight
                total += weight
        crowding[i] += total


@kernel
def _remove(
    points: np.ndarray,
    home: np.ndarray,
    runs: np.ndarray,
    nearest: float,
    crowding: np.ndarray,
    doomed: np.ndarray,
    threshold: float,
) -> None:
    for i in doomed:
        if crowding[i] >= threshold:  # a neighbour's removal may have relieved it
            crowding[i] = -np.inf
            for run in range(9):
                for j in range(runs[home[i], run, 0], runs[home[i], run, 1]):
                    crowding[j] -= _weight(points, i, j, nearest)
