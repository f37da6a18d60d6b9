"""Following a line of points, such as a scan line or a wire, from each point to the next."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import Surface, take

LOOKED_AT = 8
OPPOSITE = -0.5  # cosine of the least angle between the two chords of a line
IN_LINE, ALIGNED = 4, 0.95  # so many nearest lie on a point's line, to within this cosine


def are_on_lines(surface: Surface, rows: Tensor) -> Tensor:
    """Whether two points beside each have their nearest in line. So a line's ends count, and chance seldom does."""
    beside = take(surface.neighbours, rows)[:, :IN_LINE]
    ways = (
        take(surface.points, take(surface.neighbours, beside)[..., :IN_LINE]) - take(surface.points, beside)[:, :, None]
    )
    ways = torch.nn.functional.normalize(ways, dim=-1, eps=1e-300)
    return ((ways * ways[:, :, -1:]).sum(-1).abs() > ALIGNED).all(-1).sum(1) >= 2


def chord_ends(surface: Surface, rows: Tensor) -> Tensor:
    """[n, 2] the nearest point, and the nearest on the other side. The point itself stands in where there is none."""
    ends = np.empty((len(rows), 2), np.int64)
    _chord_ends(surface.points.numpy(), surface.neighbours.numpy(), rows.long().contiguous().numpy(), ends)
    return torch.from_numpy(ends)


def steps_along(rows: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    """Numbers for the `rows` of `count` points, which differ by 1 between those that their chord `ends` join."""
    place, steps = np.full(count, -1), np.full(len(rows), np.nan)
    place[rows] = np.arange(len(rows))
    _walk(place[ends], steps)
    return steps


@kernel(fastmath=FAST_MATH)
def _chord_ends(points: np.ndarray, neighbours: np.ndarray, rows: np.ndarray, ends: np.ndarray) -> None:
    for n, i in enumerate(rows):
        first = neighbours[i, 0]
        x, y, z = points[first, 0] - points[i, 0], points[first, 1] - points[i, 1], points[first, 2] - points[i, 2]
        ends[n, 0], ends[n, 1] = first, i
        for j in neighbours[i, 1:LOOKED_AT]:
            dx, dy, dz = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            if x * dx + y * dy + z * dz < OPPOSITE * np.sqrt((x * x + y * y + z * z) * (dx * dx + dy * dy + dz * dz)):
                ends[n, 1] = j
                break


@kernel
def _walk(joined: np.ndarray, steps: np.ndarray) -> None:
    for start in range(len(steps)):
        if np.isnan(steps[start]):
            steps[start] = start
            for side in range(2):
                before, at = start, joined[start, side]
                while at >= 0 and np.isnan(steps[at]):
                    steps[at] = steps[before] + 2 * side - 1
                    is_free = joined[at, 0] >= 0 and np.isnan(steps[joined[at, 0]])
                    before, at = at, joined[at, 0 if is_free else 1]
