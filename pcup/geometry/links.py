"""Links: short ways from a point across the gaps beside it, with nothing in between.

This needs no idea of what a scan line or a hole is. Whether a gap hides a surface is for the judge to say.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.pyramid import SEEN, Pyramid, gather
from pcup.geometry.simd import WIDTH, add, filled, load, maximum, minimum, multiply, store, subtract, where_greater

LINKS = 3  # at most, for each point
SURROUNDING = 16  # a point whose so many nearest leave no empty quadrant has no gap beside it,
IN_LINE, STRAIGHT = 4, 0.8  # unless so many lie along one line, to within this cosine
SHORTEST, SHORTEST_FROM_LINE = 1.0, 0.75  # in spacings. The network's children cover shorter gaps
EMPTY = 0.8  # no point lies within this share of a link's length of both its ends
APART = 0.35  # cosine of the least angle between two links of like length
LED = 3  # nearest points among which a leader is sought
CLOSE = 0.2  # of a leader's shortest link: how far its followers may be from it
PARALLEL = 0.15  # of a link's length: how far a follower's may end from where a parallel one would
ALONG = 8  # nearest points of a leader's end, among which a follower's is sought


def find_links(pyramid: Pyramid, frames: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """[n, LINKS] ends of the links from row `first` on, or -1, and the [n] leaders. `frames` has those points' axes.

    Along a scan line, the links of successive points are all but the same. So a point may follow a leader among the
    n: its links then run beside that one's, slot for slot. Any other point is its own leader.
    """
    ends, leaders = np.full((len(frames), LINKS), -1), np.arange(len(frames))
    _find_links(pyramid, frames, first, ends, leaders)
    return ends, leaders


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


@inlined
def square_to(points: np.ndarray, j: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = points[j, 0] - x, points[j, 1] - y, points[j, 2] - z
    return dx * dx + dy * dy + dz * dz


@inlined
def _follow(pyramid: Pyramid, i: int, leader: int, theirs: np.ndarray, ends: np.ndarray) -> bool:
    """Fills in the `ends` of links from `i` beside those of the `leader`, and says whether each has one."""
    points = pyramid.points
    dx, dy, dz = points[i, 0] - points[leader, 0], points[i, 1] - points[leader, 1], points[i, 2] - points[leader, 2]
    for slot in range(LINKS):
        ends[slot] = end = theirs[slot]
        if end < 0:
            continue
        square = square_to(points, end, points[leader, 0], points[leader, 1], points[leader, 2])
        least = dx * dx + dy * dy + dz * dz
        if least > CLOSE**2 * square:
            return False
        x, y, z = points[end, 0] + dx, points[end, 1] + dy, points[end, 2] + dz
        for j in range(ALONG):
            row = pyramid.neighbours[end, j]
            miss = square_to(points, row, x, y, z)
            ends[slot], least = row if miss < least else ends[slot], min(miss, least)
        if least > PARALLEL**2 * square:
            return False
    return True


@inlined
def _choose_leader(pyramid: Pyramid, n: int, first: int, ends: np.ndarray, leaders: np.ndarray) -> int:
    for j in range(LED):
        m = pyramid.neighbours[first + n, j] - first
        can_lead = 0 <= m < n and leaders[m] == m and ends[m, 0] >= 0
        if can_lead and _follow(pyramid, first + n, first + m, ends[m], ends[n]):
            return int(m)
    for slot in range(LINKS):
        ends[n, slot] = -1
    return n


@inlined
def _close_blocked(seen: np.ndarray) -> None:
    """A column stays open if no point lies near both it and the origin."""
    for j in range(0, SEEN, WIDTH):
        x, y, z, square = load(seen, (0, j)), load(seen, (1, j)), load(seen, (2, j)), load(seen, (3, j))
        least = filled(np.inf)
        for k in range(SEEN):
            along = add(multiply(x, filled(seen[0, k])), multiply(y, filled(seen[1, k])))
            along = add(along, multiply(z, filled(seen[2, k])))
            farther = maximum(subtract(square, add(along, along)), filled(0))
            least = minimum(add(farther, filled(seen[3, k])), least)
        store(
            seen, (4, j), where_greater(multiply(square, filled(EMPTY**2)), least, filled(np.inf), load(seen, (4, j)))
        )


@kernel(fastmath=FAST_MATH)
def _find_links(pyramid: Pyramid, frames: np.ndarray, first: int, ends: np.ndarray, leaders: np.ndarray) -> None:
    seen, far = np.empty((5, SEEN), f32), np.empty((3, SEEN), f32)  # rows 3 and 4: squared length, and the same if open
    rows = np.empty(2 * SEEN, np.int32)
    for n in range(len(frames)):
        i = first + n
        is_in_line = _is_in_line(pyramid, i, frames[n])
        if is_in_line:  # a sheet's links cross holes, where one slip of the judge must not be repeated
            leaders[n] = _choose_leader(pyramid, n, first, ends, leaders)
            if leaders[n] != n:
                continue
        if not (is_in_line or _has_empty_quadrant(pyramid, i, frames[n])):
            continue
        shortest = SHORTEST_FROM_LINE if is_in_line else SHORTEST
        gather(pyramid, i, i, pyramid.spacing[i], rows, seen, 0)
        for j in range(SEEN):
            seen[3, j] = dot(seen, j, seen[0, j], seen[1, j], seen[2, j])
            seen[4, j] = seen[3, j] if seen[3, j] > shortest * shortest else np.inf
        _close_blocked(seen)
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
