"""Walks through the pyramid, from the few points that a link's start sees across a gap to the best end for it."""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import inlined
from pcup.geometry.pyramid import COARSE, GROUP, SEEN, Pyramid, gather
from pcup.geometry.surface import NEIGHBOURS

EMPTY = 0.8  # no point lies within this share of a link's length of both its ends
OPPOSITE = 0.9  # cosine within which a link counts as leading the other way
BEYOND = 0.5  # of a link's length: the least that one leading the other way must reach
STRIDES = 3  # of a walk along a line, each to a point that the last one sees
NOWHERE = f32(1e12)  # an offset beyond all that are seen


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
def way_to(pyramid: Pyramid, i: int, end: int) -> Any:
    """In the start's spacings."""
    points, unit = pyramid.points, pyramid.spacing[i]
    x, y, z = points[end, 0] - points[i, 0], points[end, 1] - points[i, 1], points[end, 2] - points[i, 2]
    return f32(x / unit), f32(y / unit), f32(z / unit)


@inlined
def _is_beside(column: int) -> bool:
    """Whether it is the point itself or one of its nearest, so that a walk has arrived."""
    return column < 12 or NEIGHBOURS <= column < COARSE


@inlined
def _is_clear(seen: np.ndarray, x: float, y: float, z: float) -> bool:
    """Whether no column lies near both the origin and that place."""
    square, least = f32(x * x + y * y + z * z), f32(np.inf)
    for j in range(SEEN):
        least = min(least, seen[3, j] + max(f32(0), square - f32(2) * dot(seen, j, x, y, z)))
    return bool(least >= EMPTY**2 * square)


@inlined
def squared_up(pyramid: Pyramid, i: int, c: int, seen: np.ndarray, rows: np.ndarray, far: np.ndarray) -> Any:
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
        for _ in range(STRIDES):
            gather(pyramid, end, i, pyramid.spacing[i], rows[SEEN:], far, 0)
            nearest = nearest_column(far, SEEN, x - along * tx, y - along * ty, z - along * tz)
            end = np.int64(rows[SEEN + nearest])
            if _is_beside(nearest):
                break
    return end


@inlined
def opposite_end(pyramid: Pyramid, i: int, first_end: int, seen: np.ndarray, rows: np.ndarray, far: np.ndarray) -> Any:
    """The end of a link that leads the other way than the first, or -1.

    The line across the wider gap shows only in the thinnest copies, so what is seen of it may lie well to the side,
    behind the start's own line. This walks from there towards the first end's mirror image.
    """
    x, y, z = way_to(pyramid, i, first_end)
    x, y, z, square, end = -x, -y, -z, x * x + y * y + z * z, np.int64(i)
    if not _is_clear(seen, x, y, z):
        return -1
    for stride in range(2 * STRIDES):
        gather(pyramid, end, i, pyramid.spacing[i], rows[SEEN:], far, 0)
        for j in range(SEEN):
            far[0, j] = far[0, j] if dot(far, j, x, y, z) > f32(BEYOND) * square else NOWHERE
        c = nearest_column(far, SEEN, x, y, z)
        if far[0, c] == NOWHERE:  # another of the thinnest copy's points may see it
            end = np.int64(rows[SEEN - GROUP + 1 + stride])
            continue
        end = np.int64(rows[SEEN + c])
        if _is_beside(c):
            break
    length = np.sqrt(dot(far, c, far[0, c], far[1, c], far[2, c]))
    is_opposite = far[0, c] != NOWHERE and dot(far, c, x, y, z) > OPPOSITE * np.sqrt(square) * length
    return end if is_opposite and _is_clear(seen, far[0, c], far[1, c], far[2, c]) else -1
