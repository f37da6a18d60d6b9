"""Links: short ways from a point across the gaps beside it, with nothing in between.

This needs no idea of what a scan line or a hole is. Whether a gap hides a surface is for the judge to say.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.pyramid import SEEN, Pyramid, gather
from pcup.geometry.simd import WIDTH, add, filled, load, maximum, minimum, multiply, store, subtract, where_greater
from pcup.geometry.walks import EMPTY, dot, opposite_end, squared_up, way_to

LINKS = 3  # at most, for each point
SURROUNDING = 16  # a point whose so many nearest leave no empty quadrant has no gap beside it,
IN_LINE, STRAIGHT = 4, 0.8  # unless so many lie along one line, to within this cosine
SHORTEST, SHORTEST_FROM_LINE = 1.0, 0.75  # in spacings. The network's children cover shorter gaps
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


@inlined
def _shortest_open(seen: np.ndarray) -> Any:
    least = np.int32(0x7FFFFFFF)
    for j in range(SEEN):
        least = min(least, np.int32(f32(seen[4, j]).view(np.int32) & ~255 | j))
    return least & 255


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
            end = opposite_end(pyramid, i, ends[n, 0], seen, rows, far) if slot == 1 else -1
            if end >= 0:
                x, y, z = way_to(pyramid, i, end)
            else:
                c = _shortest_open(seen)
                if seen[4, c] == np.inf:
                    break
                end = squared_up(pyramid, i, c, seen, rows, far)
                end = end if end != i else rows[c]
                x, y, z, seen[4, c] = seen[0, c], seen[1, c], seen[2, c], np.inf
            ends[n, slot], square = end, x * x + y * y + z * z
            for j in range(SEEN):
                is_alike = dot(seen, j, x, y, z) > f32(APART) * np.sqrt(square * seen[3, j])
                seen[4, j] = f32(np.inf) if is_alike and seen[3, j] < 9 * square else seen[4, j]
