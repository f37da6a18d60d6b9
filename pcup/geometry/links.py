"""Links: short ways from a point across the gaps beside it, with nothing in between.

This needs no idea of what a scan line or a hole is. Whether a gap hides a surface is for the judge to say.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.pyramid import SEEN, Pyramid, gather

LINKS = 3  # at most, for each point
SURROUNDING = 16  # a point whose so many nearest leave no empty quadrant has no gap beside it,
IN_LINE, STRAIGHT = 4, 0.8  # unless so many lie along one line, to within this cosine
SHORTEST, SHORTEST_FROM_LINE = 1.0, 0.75  # in spacings. The network's children cover shorter gaps
EMPTY = 0.8  # no point lies within this share of a link's length of both its ends
APART = 0.35  # cosine of the least angle between two links of like length


def find_links(pyramid: Pyramid, frames: np.ndarray, first: int) -> np.ndarray:
    """[n, LINKS] ends of the links from row `first` on, or -1. `frames` has those points' [n, 3, 3] axes."""
    ends = np.full((len(frames), LINKS), -1)
    _find_links(pyramid, frames, first, ends)
    return ends


@inlined
def dot(table: np.ndarray, j: int, x: float, y: float, z: float) -> float:
    return table[0, j] * x + table[1, j] * y + table[2, j] * z


@inlined
def nearest_column(table: np.ndarray, count: int, x: float, y: float, z: float) -> Any:
    """Of the first `count` of up to 256 columns. Each one's number rides in the low bits of its distance."""
    least = np.int32(0x7FFFFFFF)
    for j in range(count):
        dx, dy, dz = table[0, j] - f32(x), table[1, j] - f32(y), table[2, j] - f32(z)
        least = min(least, np.int32(f32(dx * dx + dy * dy + dz * dz).view(np.int32) & ~255 | j))
    return least & 255


@inlined
def _has_empty_quadrant(pyramid: Pyramid, i: int, frame: np.ndarray) -> bool:
    points, taken = pyramid.points, 0  # one bit for each of 16 sectors
    for j in range(SURROUNDING):
        row = np.uint64(pyramid.neighbours[i, j])
        dx, dy, dz = points[row, 0] - points[i, 0], points[row, 1] - points[i, 1], points[row, 2] - points[i, 2]
        x, y = dot(frame.T, 0, dx, dy, dz), dot(frame.T, 1, dx, dy, dz)
        sector = int(abs(y) > 0.414 * abs(x)) + int(abs(y) > abs(x)) + int(abs(y) > 2.414 * abs(x))
        taken |= 1 << (sector ^ 7 * int(x < 0) ^ 15 * int(y < 0))
    free = ~(taken | taken << 16)
    return (free & free >> 1 & free >> 2 & free >> 3 & 0xFFFF) != 0


@inlined
def _is_in_line(pyramid: Pyramid, i: int, frame: np.ndarray) -> bool:
    points, ux, uy = pyramid.points, 0.0, 0.0
    for j in range(IN_LINE - 1, -1, -1):
        row = np.uint64(pyramid.neighbours[i, j])
        dx, dy, dz = points[row, 0] - points[i, 0], points[row, 1] - points[i, 1], points[row, 2] - points[i, 2]
        x, y = dot(frame.T, 0, dx, dy, dz) / pyramid.spacing[i], dot(frame.T, 1, dx, dy, dz) / pyramid.spacing[i]
        if j == IN_LINE - 1:
            ux, uy = x, y
        elif (x * ux + y * uy) ** 2 < STRAIGHT**2 * (x * x + y * y) * (ux * ux + uy * uy):
            return False
    return True


@inlined
def _squared_up(pyramid: Pyramid, i: int, c: int, seen: np.ndarray, rows: np.ndarray, far: np.ndarray) -> Any:
    """Slides the end in column `c` along its line to the point opposite the start, or links would fan in on a few."""
    x, y, z, square = seen[0, c], seen[1, c], seen[2, c], seen[3, c]
    tx, ty, tz = seen[0, 15], seen[1, 15], seen[2, 15]
    for _ in range(3):  # the main axis of the points nearer than the end, by power iteration
        ax = ay = az = f32(0)
        for j in range(SEEN):
            weight = dot(seen, j, tx, ty, tz) * f32(seen[3, j] < f32(0.5) * square)
            ax, ay, az = ax + weight * seen[0, j], ay + weight * seen[1, j], az + weight * seen[2, j]
        scale = f32(1) / (np.sqrt(ax * ax + ay * ay + az * az) + f32(1e-20))
        tx, ty, tz = ax * scale, ay * scale, az * scale
    along, end = x * tx + y * ty + z * tz, np.int64(rows[c])
    if along * along < 0.36 * square:
        for _ in range(3):
            gather(pyramid, end, i, pyramid.spacing[i], rows[SEEN:], far, 0)
            nearest = nearest_column(far, SEEN, x - along * tx, y - along * ty, z - along * tz)
            end = np.int64(rows[SEEN + nearest])
            if nearest < 12 or nearest in (30, 31):
                break
    return end


@kernel(fastmath=FAST_MATH)
def _find_links(pyramid: Pyramid, frames: np.ndarray, first: int, ends: np.ndarray) -> None:
    seen, far = np.empty((5, SEEN), f32), np.empty((3, SEEN), f32)  # rows 3 and 4: squared length, and the same if open
    rows = np.empty(2 * SEEN, np.int32)
    for n in range(len(frames)):
        i = first + n
        is_in_line = _is_in_line(pyramid, i, frames[n])
        if not (is_in_line or _has_empty_quadrant(pyramid, i, frames[n])):
            continue
        shortest = SHORTEST_FROM_LINE if is_in_line else SHORTEST
        gather(pyramid, i, i, pyramid.spacing[i], rows, seen, 0)
        for j in range(SEEN):
            seen[3, j] = dot(seen, j, seen[0, j], seen[1, j], seen[2, j])
            seen[4, j] = seen[3, j] if seen[3, j] > shortest * shortest else np.inf
        for k in range(SEEN):
            x, y, z, square = seen[0, k], seen[1, k], seen[2, k], seen[3, k]
            for j in range(SEEN):
                blocks = max(square, square + seen[3, j] - f32(2) * dot(seen, j, x, y, z)) < f32(EMPTY**2) * seen[3, j]
                seen[4, j] = f32(np.inf) if blocks else seen[4, j]
        for slot in range(LINKS):
            least = np.int32(0x7FFFFFFF)
            for j in range(SEEN):
                least = min(least, np.int32(f32(seen[4, j]).view(np.int32) & ~255 | j))
            c = least & 255
            if seen[4, c] == np.inf:
                break
            end = _squared_up(pyramid, i, c, seen, rows, far)
            ends[n, slot] = end if end != i else rows[c]
            x, y, z, square = seen[0, c], seen[1, c], seen[2, c], seen[3, c]
            for j in range(SEEN):
                is_alike = dot(seen, j, x, y, z) > f32(APART) * np.sqrt(square * seen[3, j])
                seen[4, j] = f32(np.inf) if is_alike and seen[3, j] < 9 * square else seen[4, j]
            seen[4, c] = np.inf
