"""CPU kernels for `features`, whose PyTorch functions define what they compute.

Each gathers a point's edges into a small table with one row per quantity, so that the arithmetic runs
on many edges at once.
"""

import numpy as np
from numpy import float32 as f32

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.simd import (
    WIDTH,
    add,
    filled,
    load,
    maximum,
    minimum,
    multiply,
    store,
    store_columns,
    subtract,
    tagged,
)
from pcup.geometry.surface import NEIGHBOURS, SPACING_NEIGHBOURS
from pcup.geometry.vectors import Vector, cross, dot, least_axis, scaled, times, unit_of
from pcup.models.network import RATIO_PER_PASS

EDGE_FEATURES = 16
FAMILIES = 12  # parents among whose children a child seeks its neighbours
SOUGHT = FAMILIES * RATIO_PER_PASS
CHILD_EDGE_FEATURES = 8
TINY = 1e-30  # least spacing
LANES = 32  # columns of a table


@inlined
def _decay(x: f32) -> f32:
    """exp(-x) for x >= 0, to 2e-6, in arithmetic that vectorises."""
    y = min(x, f32(16)) * f32(-1 / 16)
    e = f32(1 / 24) + y * (f32(1 / 120) + y * (f32(1 / 720) + y * f32(1 / 5040)))
    e = f32(1) + y * (f32(1) + y * (f32(1 / 2) + y * (f32(1 / 6) + y * e)))
    e *= e
    e *= e
    e *= e
    return e * e


@inlined
def _tanh(x: f32) -> f32:
    e = _decay(abs(x + x))
    return np.copysign((f32(1) - e) / (f32(1) + e), x)


@inlined
def _clamp(x: f32, limit: f32) -> f32:
    return max(-limit, min(limit, x))


@inlined
def _axis(frame: np.ndarray, i: int, axis: int) -> Vector:
    return frame[i, axis, 0], frame[i, axis, 1], frame[i, axis, 2]


@inlined
def _column(table: np.ndarray, row: int, j: int) -> Vector:
    return table[row, j], table[row + 1, j], table[row + 2, j]


@inlined
def _in_pairs(words: np.ndarray, first: int, pairs: int) -> None:
    """Packs each two rows of floats from row `first` on into one row of pairs of bfloat16."""
    for pair in range(pairs):
        for j in range(LANES):
            low, high = words[first + 2 * pair, j] + 0x8000, words[first + 2 * pair + 1, j] + 0x8000
            words[first + pair, j] = (low >> 16) & 0xFFFF | high & ~0xFFFF


@inlined
def _moments(
    points: np.ndarray, near: np.ndarray, i: int, delta: np.ndarray, table: np.ndarray, out: np.ndarray, at: int
) -> float:
    """Fills in column `at`: the weighted covariance of point i's neighbours, their mean, and the way to the nearest."""
    for j in range(LANES):
        other = np.uint64(near[j] if j < NEIGHBOURS else i)
        for axis in range(3):
            delta[axis, j] = points[other, axis] - points[i, axis]
    total = 0.0
    for j in range(SPACING_NEIGHBOURS):
        total += np.sqrt(delta[0, j] * delta[0, j] + delta[1, j] * delta[1, j] + delta[2, j] * delta[2, j])
    spacing = max(total / SPACING_NEIGHBOURS, TINY)

    sx = sy = sz = f32(0)
    mass, unit = f32(1), 1 / spacing
    for j in range(LANES):
        d = f32(delta[0, j] * unit), f32(delta[1, j] * unit), f32(delta[2, j] * unit)
        w = f32(j < NEIGHBOURS) / (f32(1) + dot(d, d) * dot(d, d))
        table[0, j], table[1, j], table[2, j], table[3, j] = d[0], d[1], d[2], w
        sx, sy, sz, mass = sx + w * d[0], sy + w * d[1], sz + w * d[2], mass + w
    mx, my, mz = scaled((sx, sy, sz), f32(1) / mass)
    xx, xy, xz, yy, yz, zz = mx * mx, mx * my, mx * mz, my * my, my * mz, mz * mz
    for j in range(LANES):
        x, y, z, w = table[0, j] - mx, table[1, j] - my, table[2, j] - mz, table[3, j]
        xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
        yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
    for row, value in enumerate((xx, xy, xz, yy, yz, zz, mx, my, mz)):
        out[row, at] = value
    for axis in range(3):
        out[9 + axis, at] = table[axis, 0] + f32(1e-3) * table[axis, 1]
    return spacing


@inlined
def _axes(moments: np.ndarray, n: int) -> tuple[Vector, Vector, Vector]:
    mean, nearest = _column(moments, 6, n), _column(moments, 9, n)
    normal = least_axis(_column(moments, 0, n), _column(moments, 3, n))
    above = scaled(normal, dot(nearest, normal))
    x = unit_of((nearest[0] - above[0], nearest[1] - above[1], nearest[2] - above[2]))
    y = cross(normal, x)
    return x, scaled(y, f32(-1 if dot(y, mean) < 0 else 1)), scaled(normal, f32(-1 if dot(normal, mean) < 0 else 1))


@kernel(fastmath=FAST_MATH)
def fit_frames(points: np.ndarray, index: np.ndarray, scale: np.ndarray, frame: np.ndarray, first: int) -> None:
    """The moments are summed over a point's edges at once, and the axes are then found for many points at once."""
    delta, table = np.empty((3, LANES)), np.empty((4, LANES), f32)
    moments, axes = np.zeros((12, LANES), f32), np.empty((9, LANES), f32)
    for start in range(0, len(index), LANES):
        count = min(LANES, len(index) - start)
        for n in range(count):
            scale[start + n] = _moments(points, index[start + n], first + start + n, delta, table, moments, n)
        for n in range(LANES):
            x, y, z = _axes(moments, n)
            axes[0, n], axes[1, n], axes[2, n] = x
            axes[3, n], axes[4, n], axes[5, n] = y
            axes[6, n], axes[7, n], axes[8, n] = z
        for n in range(count):
            for k in range(9):
                frame[start + n, k // 3, k % 3] = axes[k, n]


@kernel(fastmath=FAST_MATH)
def describe_edges(
    points: np.ndarray, index: np.ndarray, scale: np.ndarray, frame: np.ndarray, edges: np.ndarray, words: tuple
) -> None:
    """`edges` is [N, 32, words], where a word is a feature or a pair of them."""
    logs = np.empty(len(points))
    for i in range(len(points)):
        logs[i] = np.log(scale[i])
    table = np.empty((13 + EDGE_FEATURES, LANES), f32)  # rows: offset, their frame, log of their spacing, features
    six, bits = f32(6), table.view(np.int32)
    for i in range(len(points)):
        unit = 1 / scale[i]
        for j in range(LANES):
            other = np.uint64(index[i, min(j, NEIGHBOURS - 1)])
            for axis in range(3):
                table[axis, j] = (points[other, axis] - points[i, axis]) * unit
                table[3 + axis, j], table[6 + axis, j] = frame[other, 0, axis], frame[other, 1, axis]
                table[9 + axis, j] = frame[other, 2, axis]
            table[12, j] = logs[other] - logs[i]
        own = _axis(frame, i, 0), _axis(frame, i, 1), _axis(frame, i, 2)
        for j in range(LANES):
            d, theirs = _column(table, 0, j), (_column(table, 3, j), _column(table, 6, j), _column(table, 9, j))
            x, y, z = times(own, d)
            table[13, j], table[14, j], table[15, j] = _clamp(x, six), _clamp(y, six), _clamp(z, six)
            table[16, j] = _tanh(six * z)
            table[17, j] = min(np.sqrt(dot(d, d)) - f32(1), six)
            table[18, j] = f32(2) * _decay(f32(4) * dot(d, d))
            table[19, j] = f32(2) * _clamp(table[12, j], f32(2))
            table[20, j], table[21, j], table[22, j] = times(own, theirs[2])
            table[23, j], table[24, j], table[25, j] = times(own, theirs[0])
            x, y, z = times(theirs, d)
            table[26, j], table[27, j], table[28, j] = _clamp(x, six), _clamp(y, six), _clamp(z, six)
        if len(words) < EDGE_FEATURES:
            _in_pairs(bits, 13, len(words))
        for j in range(0, LANES, 8):
            store_columns(table, (13, j), edges, (i, j, 0), words)


@kernel(fastmath=FAST_MATH)
def place_children(
    points: np.ndarray, scale: np.ndarray, frame: np.ndarray, offsets: np.ndarray, children: np.ndarray
) -> None:
    for i in range(len(points)):
        for axis in range(3):
            back = frame[i, 0, axis], frame[i, 1, axis], frame[i, 2, axis]
            for child in range(RATIO_PER_PASS):
                children[i, child, axis] = points[i, axis] + scale[i] * dot(back, _axis(offsets, i, child))


@kernel(fastmath=FAST_MATH)
def child_neighbours(children: np.ndarray, scale: np.ndarray, index: np.ndarray, found: np.ndarray) -> None:
    """Each lane of a vector is one parent, whose children's nearest are kept sorted by insertion."""
    k = found.shape[1]
    table, best = np.zeros((SOUGHT, 3, WIDTH), f32), np.empty((RATIO_PER_PASS, k, WIDTH), f32)
    columns = best.view(np.int32)
    for first in range(0, len(children), WIDTH):
        lanes = min(WIDTH, len(children) - first)
        for lane in range(lanes):
            i = first + lane
            x, y, z, unit = children[i, 0, 0], children[i, 0, 1], children[i, 0, 2], 1 / scale[i]
            for family in range(FAMILIES):
                parent = np.uint64(index[i, family - 1] if family else i)
                for child in range(RATIO_PER_PASS):
                    j = family * RATIO_PER_PASS + child
                    table[j, 0, lane] = (children[parent, child, 0] - x) * unit
                    table[j, 1, lane] = (children[parent, child, 1] - y) * unit
                    table[j, 2, lane] = (children[parent, child, 2] - z) * unit
        best[:] = np.inf
        for j in range(SOUGHT):
            for child in range(RATIO_PER_PASS):
                if j != child:
                    key = filled(1e-20)  # no subnormal, which a processor may take for zero
                    for axis in range(3):
                        way = subtract(load(table, (j, axis, 0)), load(table, (child, axis, 0)))
                        key = add(key, multiply(way, way))
                    key = tagged(minimum(key, filled(1e30)), j)
                    for slot in range(k):
                        held = load(best, (child, slot, 0))
                        store(best, (child, slot, 0), minimum(key, held))
                        key = maximum(key, held)
        for lane in range(lanes):
            i = first + lane
            for child in range(RATIO_PER_PASS):
                for slot in range(k):
                    family, sibling = divmod(columns[child, slot, lane] & 255, RATIO_PER_PASS)
                    source = index[i, np.uint64(family - 1)] if family else i
                    found[i * RATIO_PER_PASS + child, slot] = source * RATIO_PER_PASS + sibling


@kernel(fastmath=FAST_MATH)
def describe_child_edges(
    children: np.ndarray, scale: np.ndarray, frame: np.ndarray, index: np.ndarray, edges: np.ndarray, words: tuple
) -> None:
    """`children` is [4N, 3], and `edges` has room for a multiple of 8 in each row."""
    k = index.shape[1]
    table = np.empty((6 + CHILD_EDGE_FEATURES, LANES), f32)  # rows: offset, their normal, features
    six, bits = f32(6), table.view(np.int32)
    for i in range(len(scale)):
        unit = 3 / scale[i]
        own = _axis(frame, i, 0), _axis(frame, i, 1), _axis(frame, i, 2)
        for start in range(0, k, 8):
            for child in range(RATIO_PER_PASS):
                row = np.uint64(i * RATIO_PER_PASS + child)
                for slot in range(8):
                    other = np.uint64(index[row, np.uint64(min(start + slot, k - 1))])
                    parent = other // np.uint64(RATIO_PER_PASS)
                    for axis in range(3):
                        table[axis, 8 * child + slot] = (children[other, axis] - children[row, axis]) * unit
                        table[3 + axis, 8 * child + slot] = frame[parent, 2, axis]
            for j in range(LANES):
                x, y, z = local = times(own, _column(table, 0, j))
                table[6, j], table[7, j], table[8, j] = _clamp(x, six), _clamp(y, six), _clamp(z, six)
                table[9, j], table[10, j] = _tanh(f32(4) * z), f32(2) * _decay(dot(local, local))
                table[11, j], table[12, j], table[13, j] = times(own, _column(table, 3, j))
            if len(words) < CHILD_EDGE_FEATURES:
                _in_pairs(bits, 6, len(words))
            for child in range(RATIO_PER_PASS):
                store_columns(table, (6, 8 * child), edges, (i * RATIO_PER_PASS + child, start, 0), words)
