"""What the judge sees. Everything is in a local frame and unit, so position, rotation and scale don't matter.

A set of points becomes a fixed list of numbers by way of probes: for each of some fixed places, the nearest point.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.links import LINKS
from pcup.geometry.pyramid import COARSE, GROUP, LEVELS, SEEN, Pyramid, gather
from pcup.geometry.simd import WIDTH, add, filled, load, minimum, multiply, store, subtract, tagged
from pcup.geometry.surface import NEIGHBOURS
from pcup.geometry.walks import dot, nearest_column

_ENDS = (0, 1)
LINK_PROBES = np.array(  # the link runs from the origin to x = 1, and the line through its start runs along y
    [
        *((x, 0, 0) for x in (-2, -1, -0.5, 0.5, 1.5, 2, 3)),
        *((x, side * y, 0) for x in _ENDS for y in (0.1, 0.3, 0.8) for side in (-1, 1)),
        *((x, side * 0.7, 0) for x in (-1, 0.5, 2) for side in (-1, 1)),
        *((x, 0, side * 0.7) for x in _ENDS for side in (-1, 1)),
    ],
    f32,
)
_LINK_KNEES = np.tile(np.array([0.15, 0.2, 0.3, 0.03], f32), len(LINK_PROBES))  # for a probe's x, y and twice z
_TURNS = np.arange(6) * np.pi / 3
POINT_PROBES = np.array([(r * np.cos(t + r), r * np.sin(t + r), 0) for r in (0.5, 1.3) for t in _TURNS], f32)
_LINK_LANES, _POINT_LANES = (np.pad(p.T, ((0, 0), (0, 2 * WIDTH - len(p)))).copy() for p in (LINK_PROBES, POINT_PROBES))
LISTED = 6  # nearest neighbours that the judge sees one by one

SIGHT_FEATURES, SCALE_FEATURES = 8, 16
LINK_FEATURES = 4 * len(LINK_PROBES) + 2 * SCALE_FEATURES + SIGHT_FEATURES + 4
POINT_FEATURES = 3 * len(POINT_PROBES) + 3 * LISTED + SCALE_FEATURES + 3 * LEVELS + SIGHT_FEATURES + 4 * LINKS
CANDIDATE_FEATURES = 16


@inlined
def _squash(value: float, knee: float) -> Any:
    """Like `value / knee` near 0, and between -2 and 2."""
    return f32(2) * f32(value) / (abs(f32(value)) + f32(2) * f32(knee))


@inlined
def _log(value: float) -> Any:
    """Half the natural logarithm, to 2%, from the float's bits."""
    return max(f32(-6), f32(f32(value).view(np.int32) - 0x3F7A0000) * f32(0.3466 / 2**23))


@inlined
def _turn(table: np.ndarray, count: int, frame: np.ndarray) -> None:
    a, b, c = frame[0], frame[1], frame[2]
    a0, a1, a2, b0, b1, b2, c0, c1, c2 = a[0], a[1], a[2], b[0], b[1], b[2], c[0], c[1], c[2]
    for j in range(count):
        x, y, z = dot(table, j, a0, a1, a2), dot(table, j, b0, b1, b2), dot(table, j, c0, c1, c2)
        table[0, j], table[1, j], table[2, j] = x, y, z


@inlined
def _moments(table: np.ndarray, axis: int, start: int, count: int, centre: float) -> tuple[Any, Any]:
    """The mean and the deviation of some columns."""
    total = squares = f32(0)
    for j in range(np.uint64(start), np.uint64(start + count)):
        total += table[axis, j] - centre
        squares += (table[axis, j] - centre) * (table[axis, j] - centre)
    mean = total / f32(count)
    return mean, np.sqrt(max(squares / f32(count) - mean * mean, f32(0)))


@inlined
def _apart(table: np.ndarray, j: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = table[0, j] - x, table[1, j] - y, table[2, j] - z
    return np.sqrt(dx * dx + dy * dy + dz * dz)


@inlined
def _scales(table: np.ndarray, at: int, x: float, out: np.ndarray) -> None:
    """How the points around (x, 0, 0), in the columns from `at` on, spread at each scale."""
    for size, count in enumerate((6, NEIGHBOURS)):
        for axis in range(3):
            mean, deviation = _moments(table, axis, at, count, x if axis == 0 else f32(0))
            out[6 * size + axis], out[6 * size + 3 + axis] = _squash(mean, 0.03), _log(deviation) + f32(1)
    for level in range(LEVELS):
        out[12 + level] = _log(_apart(table, at + COARSE + (level + 1) * GROUP - 1, x, f32(0), f32(0)))


@inlined
def _sight(pyramid: Pyramid, i: int, sensor: np.ndarray, unit: float, frame: np.ndarray, out: np.ndarray) -> None:
    """The way to the sensor; zeros where that is unknown."""
    for feature in range(SIGHT_FEATURES):
        out[feature] = 0
    if len(sensor):
        dx, dy, dz = (
            sensor[0] - pyramid.points[i, 0],
            sensor[1] - pyramid.points[i, 1],
            sensor[2] - pyramid.points[i, 2],
        )
        distance = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9 * unit
        for axis in range(3):
            out[axis] = dot(frame.T, axis, dx, dy, dz) / distance
        across = np.sqrt(out[1] * out[1] + out[2] * out[2])  # small along the line of sight: a veil, or far ground
        out[3], out[4], out[5] = 1, _log(min(distance / unit, 1e6)) - f32(1), _squash(out[2], 0.1)
        out[6], out[7] = _log(across) + f32(1), _log(across / (min(distance / unit, 1e6) + out[0] + 1.01)) + f32(2)


@inlined
def _nearest_to_probes(table: np.ndarray, count: int, probes: np.ndarray, keys: np.ndarray) -> None:
    """For two vectors of [3, 32] probes: the least squared distances, with their columns in the low eight bits."""
    first = second = filled(np.inf)
    for j in range(count):
        a = b = filled(1e-20)
        for axis in range(3):
            at = filled(table[axis, j])
            left, right = subtract(load(probes, (axis, 0)), at), subtract(load(probes, (axis, WIDTH)), at)
            a, b = add(a, multiply(left, left)), add(b, multiply(right, right))
        first, second = minimum(tagged(a, j), first), minimum(tagged(b, j), second)
    store(keys, (0,), first)
    store(keys, (WIDTH,), second)


@inlined
def _link_frame(table: np.ndarray, frame: np.ndarray) -> None:
    """Given its first axis, the second follows the points beside the link's start."""
    x, y, z = frame[0, 0], frame[0, 1], frame[0, 2]
    sign = f32(1) if z >= 0 else f32(-1)  # any two axes square to the first (Duff et al. 2017)
    a = f32(-1) / (sign + z)
    ux, uy, uz = f32(1) + sign * x * x * a, sign * x * y * a, -sign * x
    vx, vy, vz = x * y * a, sign + y * y * a, -y
    uu = uv = vv = f32(0)
    for j in range(2 * SEEN):
        u, v, square = dot(table, j, ux, uy, uz), dot(table, j, vx, vy, vz), dot(table, j, x, y, z)
        square = f32(0.05) + square * square + u * u + v * v
        weight = f32(1) / (square * square)
        uu, uv, vv = uu + weight * u * u, uv + weight * u * v, vv + weight * v * v
    root = np.sqrt((uu - vv) * (uu - vv) + f32(4) * uv * uv) + f32(1e-12)
    c, s = (uu - vv + root, f32(2) * uv) if uu >= vv else (f32(2) * uv, vv - uu + root)
    c, s = c / np.sqrt(c * c + s * s), s / np.sqrt(c * c + s * s)
    frame[1, 0], frame[1, 1], frame[1, 2] = c * ux + s * vx, c * uy + s * vy, c * uz + s * vz
    frame[2, 0], frame[2, 1], frame[2, 2] = c * vx - s * ux, c * vy - s * uy, c * vz - s * uz


@inlined
def _face(table: np.ndarray, frame: np.ndarray, axis: int, side: float) -> None:
    if side < 0:
        for j in range(2 * SEEN):
            table[axis, j] = -table[axis, j]
        for column in range(3):
            frame[axis, column] = -frame[axis, column]


@kernel(fastmath=FAST_MATH)
def describe_links(
    pyramid: Pyramid, starts: np.ndarray, ends: np.ndarray, sensor: np.ndarray, axes: np.ndarray, out: np.ndarray
) -> None:
    """Fills in each link's features, and its [3, 3] `axes`."""
    table, rows, frame = np.empty((3, 2 * SEEN), f32), np.empty(2 * SEEN, np.int32), np.empty((3, 3), f32)
    points, spacing = pyramid.points, pyramid.spacing
    keys, raw = np.empty(2 * WIDTH, f32), np.empty(len(_LINK_KNEES), f32)
    columns = keys.view(np.int32)
    for n in range(len(starts)):
        a, b, features = starts[n], ends[n], out[n]
        dx, dy, dz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        length = np.sqrt(dx * dx + dy * dy + dz * dz)
        frame[0, 0], frame[0, 1], frame[0, 2] = dx / length, dy / length, dz / length
        gather(pyramid, a, a, length, rows, table, 0)
        gather(pyramid, b, a, length, rows, table, SEEN)
        _link_frame(table, frame)
        _turn(table, 2 * SEEN, frame)
        _sight(pyramid, a, sensor, length, frame, features)
        for axis in range(1, 3):  # a mirror image is the same question, so both get one form
            side = features[axis] if len(sensor) else _moments(table, axis, COARSE, 2 * GROUP, f32(0))[0]
            _face(table, frame, axis, side)
        _sight(pyramid, a, sensor, length, frame, features)
        at = SIGHT_FEATURES
        for end in range(2):
            row, x = (b if end else a), f32(end)
            features[at] = _log(min(spacing[row] / length, 1e6))
            features[at + 1] = (
                _log(min(_apart(table, end * SEEN + 1, x, f32(0), f32(0)) * length / spacing[row], 9)) + 1
            )
            _scales(table, end * SEEN, x, features[at + 2 :])
            at += 2 + SCALE_FEATURES
        _nearest_to_probes(table, 2 * SEEN, _LINK_LANES, keys)
        for probe in range(len(LINK_PROBES)):
            j, to = np.uint64(columns[probe] & 255), 4 * probe
            raw[to], raw[to + 1] = table[0, j] - _LINK_LANES[0, probe], table[1, j] - _LINK_LANES[1, probe]
            raw[to + 2] = raw[to + 3] = table[2, j]
        tail = features[at:]
        for k in range(len(_LINK_KNEES)):
            tail[k] = _squash(raw[k], _LINK_KNEES[k])
        for row in range(3):
            for column in range(3):
                axes[n, row, column] = frame[row, column]


@kernel(fastmath=FAST_MATH)
def describe_points(
    pyramid: Pyramid, frames: np.ndarray, first: int, ends: np.ndarray, sensor: np.ndarray, out: np.ndarray
) -> None:
    """Fills in the features of the points from row `first` on, whose links have the `ends`."""
    table, rows, keys = np.empty((3, SEEN), f32), np.empty(SEEN, np.int32), np.empty(2 * WIDTH, f32)
    columns = keys.view(np.int32)
    for n in range(len(frames)):
        i, features = first + n, out[n]
        gather(pyramid, i, i, pyramid.spacing[i], rows, table, 0)
        _turn(table, SEEN, frames[n])
        _sight(pyramid, i, sensor, pyramid.spacing[i], frames[n], features)
        _scales(table, 0, f32(0), features[SIGHT_FEATURES:])
        at = SIGHT_FEATURES + SCALE_FEATURES
        for level in range(LEVELS):
            start = COARSE + level * GROUP
            x, y = _moments(table, 0, start, GROUP, f32(0))[1], _moments(table, 1, start, GROUP, f32(0))[1]
            z = _moments(table, 2, start, GROUP, f32(0))[1]
            features[at], features[at + 1] = _log(y / (x + f32(1e-3))), _log(z / (x + y + f32(1e-3))) + f32(1)
            features[at + 2] = f32(2) * _log(min(pyramid.spacing[rows[3**level - 1]] / pyramid.spacing[i], 1e6))
            at += 3
        for j in range(LISTED):
            features[at], features[at + 1] = _squash(table[0, j], 0.4), _squash(table[1, j], 0.4)
            features[at + 2] = _squash(table[2, j], 0.1)
            at += 3
        _nearest_to_probes(table, COARSE, _POINT_LANES, keys)
        for probe in range(len(POINT_PROBES)):
            x, y, j = POINT_PROBES[probe, 0], POINT_PROBES[probe, 1], columns[probe] & 255
            features[at], features[at + 1] = _squash(table[0, j] - x, 0.4), _squash(table[1, j] - y, 0.4)
            features[at + 2] = _squash(table[2, j], 0.15)
            at += 3
        for slot in range(LINKS):
            end, points = ends[n, slot] if ends[n, slot] >= 0 else i, pyramid.points
            dx, dy, dz = points[end, 0] - points[i, 0], points[end, 1] - points[i, 1], points[end, 2] - points[i, 2]
            length = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-300
            features[at] = _log(min(1 + length / pyramid.spacing[i], 1e6))
            for axis in range(3):
                features[at + 1 + axis] = dot(frames[n].T, axis, dx, dy, dz) / length
            at += 4


@kernel(fastmath=FAST_MATH)
def describe_candidates(
    pyramid: Pyramid, frames: np.ndarray, candidates: np.ndarray, sources: np.ndarray, out: np.ndarray
) -> None:
    """Fills in where each candidate lies among the neighbours of its source. `frames` has every point's axes."""
    table, points, latest = np.zeros((3, COARSE), f32), pyramid.points, -1
    for n in range(len(candidates)):
        i, features = sources[n], out[n]
        scale = 1 / pyramid.spacing[i]
        if i != latest:
            for j in range(NEIGHBOURS):
                row = np.uint64(pyramid.neighbours[i, j])
                for axis in range(3):
                    table[axis, j] = max(-1e6, min(1e6, (points[row, axis] - points[i, axis]) * scale))
            _turn(table, COARSE, frames[i])
            latest = i
        dx, dy, dz = candidates[n, 0] - points[i, 0], candidates[n, 1] - points[i, 1], candidates[n, 2] - points[i, 2]
        x, y = f32(dot(frames[i].T, 0, dx, dy, dz) * scale), f32(dot(frames[i].T, 1, dx, dy, dz) * scale)
        z = f32(dot(frames[i].T, 2, dx, dy, dz) * scale)
        reach = np.sqrt(x * x + y * y + z * z) + f32(1e-6)
        features[0], features[1], features[2] = _squash(x, 0.3), _squash(y, 0.3), _squash(z, 0.06)
        features[3] = _log(reach) + f32(0.5)
        for probe, factor in enumerate(
            (f32(1), f32(2), f32(0.7) / reach, f32(1.3) / reach)
        ):  # is there anything ahead?
            j = nearest_column(table, COARSE, factor * x, factor * y, factor * z)
            features[4 + probe] = _squash(_apart(table, j, factor * x, factor * y, factor * z), 0.3) - f32(0.7)
        j = nearest_column(table, NEIGHBOURS, 2 * x, 2 * y, 2 * z)  # how far it is from the chord to that neighbour
        length = _apart(table, j, f32(0), f32(0), f32(0))
        along = max(f32(0), min(f32(1), dot(table, j, x, y, z) / (length * length + f32(1e-12))))
        ox, oy, oz = x - along * table[0, j], y - along * table[1, j], z - along * table[2, j]
        features[8], features[9] = _squash(np.sqrt(ox * ox + oy * oy + oz * oz), 0.05), _log(length)
        mass = ahead = above = spread = f32(0)
        for j in range(COARSE - 1):
            ex, ey, ez = table[0, j] - x, table[1, j] - y, table[2, j] - z
            weight = f32(0.1) / (f32(0.1) + ex * ex + ey * ey + ez * ez)
            weight *= weight
            mass, ahead = mass + weight, ahead + weight * (ex * x + ey * y + ez * z)
            above, spread = above + weight * ez, spread + weight * ez * ez
        mass += f32(1e-12)
        features[10], features[11] = _log(mass), _squash(ahead / (mass * reach), 0.1)
        features[12], features[13] = _squash(above / mass, 0.04), _log(np.sqrt(spread / mass)) + f32(1.5)
        features[14], features[15] = along, _log(reach / (_apart(table, 1, f32(0), f32(0), f32(0)) + f32(1e-6)))
