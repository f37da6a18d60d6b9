"""The rims of a surface, found by rolling a disc along them in the tangent planes (after Bernardini et al. 1999)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pcup.geometry.jit import inlined, kernel
from pcup.geometry.surface import Surface

RADIUS = 1.0  # of the disc, in spacings. A point's 30 neighbours reach just about as far as it does
SHRINKING, TRIES = 0.75, 4  # where the rim narrows, so that it has no room
TURN = 2 * np.pi
CENTRES = np.array([(np.cos(n * TURN / 16), np.sin(n * TURN / 16)) for n in range(16)], np.float32)
SMALLER = 1 - TURN / 32


class Loop(NamedTuple):
    """Seen from the side that the normals point to, the void lies to the right of the way."""

    rows: np.ndarray
    normals: np.ndarray  # [n, 3]


def on_rims(surface: Surface, frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of the `rows` that an empty disc can touch. `frames` has every point's [3, 3] axes, the normal last."""
    found = np.empty(len(rows), np.bool_)
    _on_rims(*(part.numpy() for part in surface), frames, rows, found)
    return rows[found]


def find_loops(surface: Surface, frames: np.ndarray, starts: np.ndarray) -> Iterator[Loop]:
    """The closed rims that the walks from `starts` end on: those of holes, and outer borders."""
    arrays = [part.numpy() for part in surface]
    steps, is_passed = np.zeros(surface.neighbours.shape, np.int64), np.zeros(len(frames), np.bool_)
    rows, sides, taken = np.empty(2 * len(frames), np.int64), np.empty(2 * len(frames)), 0
    for start in starts:
        if not is_passed[start]:
            first, count = _walk(*arrays, frames, start, taken, steps, is_passed, rows, sides)
            taken += count
            if count - first > 2:
                loop = rows[first:count].copy()
                yield Loop(loop, frames[loop, 2] * sides[first:count, None])


@inlined
def _bearing(points: np.ndarray, i: int, j: int, frame: np.ndarray, hand: float) -> tuple[float, float]:
    """The angle and the distance from point i to j in the plane of `frame`, whose y is mirrored by `hand`."""
    x = y = 0.0
    for axis in range(3):
        x += (points[j, axis] - points[i, axis]) * frame[0, axis]
        y += (points[j, axis] - points[i, axis]) * frame[1, axis]
    return np.arctan2(hand * y, x), np.sqrt(x * x + y * y)


@inlined
def _pivot(
    points: np.ndarray,
    near: np.ndarray,
    i: int,
    frame: np.ndarray,
    hand: float,
    radius: float,
    angle: float,
    arcs: np.ndarray,
) -> Any:
    """Turns the disc about point i from `angle` on, until it has been free and then meets a neighbour: that one's slot.

    Each neighbour bars an arc of the directions that the disc's centre could have. The answer is -1 if all are barred.
    """
    for slot in range(len(near)):
        bearing, distance = _bearing(points, i, near[slot], frame, hand)
        half = np.arccos(distance / (2 * radius)) if 0.05 * radius < distance < 2 * radius else 0.0
        arcs[slot, 0], arcs[slot, 1] = bearing - half, 2 * half
    turned = 0.0
    while turned < TURN:
        barred, nearest, met = 0.0, TURN, -1
        for slot in range(len(near)):
            into = angle + turned - arcs[slot, 0]
            into -= TURN * np.floor(into / TURN)
            barred = max(barred, arcs[slot, 1] - into)
            if arcs[slot, 1] > 0 and TURN - into < nearest:
                nearest, met = TURN - into, slot
        if barred <= 0:
            return met
        turned += barred + 1e-9
    return -1


@inlined
def _may_be_on_rim(
    points: np.ndarray, near: np.ndarray, i: int, frame: np.ndarray, radius: float, flat: np.ndarray
) -> bool:
    """A quick test without angles: wherever the disc is, it holds a smaller one around one of some fixed centres."""
    for slot, j in enumerate(near):
        x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
        for axis in range(2):
            flat[axis, slot] = (x * frame[axis, 0] + y * frame[axis, 1] + z * frame[axis, 2]) / radius
    for x, y in CENTRES:
        inside = 0
        for slot in range(len(near)):
            inside += (flat[0, slot] - x) ** 2 + (flat[1, slot] - y) ** 2 < SMALLER**2
        if not inside:
            return True
    return False


@kernel
def _on_rims(
    points: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
    frames: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    arcs, flat = np.empty((neighbours.shape[1], 2)), np.empty((2, neighbours.shape[1]), np.float32)
    for n, i in enumerate(rows):
        out[n] = _may_be_on_rim(points, neighbours[i], i, frames[i], RADIUS * spacing[i], flat)
        out[n] = out[n] and _pivot(points, neighbours[i], i, frames[i], 1.0, RADIUS * spacing[i], 0.0, arcs) >= 0


@kernel
def _walk(
    points: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
    frames: np.ndarray,
    start: int,
    taken: int,
    steps: np.ndarray,
    is_passed: np.ndarray,
    rows: np.ndarray,
    sides: np.ndarray,
) -> tuple[int, int]:
    """Fills in `rows` until it comes to an edge that has been walked. Returns where its loop starts, and where it ends.

    `steps` numbers the walked edges, of which there are `taken` so far. `sides` turns the frames' normals to agree.
    """
    arcs, i, before, side = np.empty((neighbours.shape[1], 2)), start, -1, 1.0
    for count in range(len(rows)):
        x, y, z = frames[i, 0], frames[i, 1], frames[i, 2]
        volume = (
            z[0] * (x[1] * y[2] - x[2] * y[1]) + z[1] * (x[2] * y[0] - x[0] * y[2]) + z[2] * (x[0] * y[1] - x[1] * y[0])
        )
        hand, slot = side if volume > 0 else -side, -1
        angle = _bearing(points, i, before, frames[i], hand)[0] if count else 0.0
        for attempt in range(TRIES):
            if slot < 0:
                slot = _pivot(
                    points, neighbours[i], i, frames[i], hand, RADIUS * SHRINKING**attempt * spacing[i], angle, arcs
                )
        is_passed[i] = True
        if slot < 0 or steps[i, slot]:
            return (steps[i, slot] - taken - 1 if slot >= 0 and steps[i, slot] > taken else count), count
        rows[count], sides[count], steps[i, slot] = i, side, taken + count + 1
        before, i = i, int(neighbours[i, slot])
        if z[0] * frames[i, 2, 0] + z[1] * frames[i, 2, 1] + z[2] * frames[i, 2, 2] < 0:
            side = -side
    return len(rows), len(rows)
