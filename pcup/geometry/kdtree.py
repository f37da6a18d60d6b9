"""CPU kernels: a balanced k-d tree, and exact neighbour search in it.

Nodes are numbered as in a heap (the root is 1, the children of n are 2n and 2n + 1). A node covers a
run of leaves and gives the first half to its left child. Every leaf but the last holds LEAF points.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from pcup.geometry.jit import FAST_MATH, inlined, intrinsic, kernel
from pcup.runtime.threads import parallel_map

LEAF = 32
DEPTH = 64  # entries of a traversal stack
LARGEST = 1e150  # coordinates beyond it are clamped to it, and NaN counts as it, so that every distance is finite
FAR = 1e153  # pads the last leaf: beyond every coordinate, and its square is still finite
SHARED_FROM = 1 << 16  # points in a node from which its children are built on separate threads


class KdTree(NamedTuple):
    leaves: np.ndarray  # [L, 3, LEAF] coordinates
    boxes: np.ndarray  # [nodes, 8] low corner, high corner, split axis, split position
    leaf_of: np.ndarray  # [nodes] leaf number, or -1 for an inner node
    order: np.ndarray  # [N] the input row at each position of the leaves

    def nearest(self, queries: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Positions in `order` of the k nearest points, nearest first, and their squared distances; both [Q, k]."""
        if not 0 < k <= min(len(self.order), 1024):
            raise ValueError(f"can't find {k} neighbours among {len(self.order)} points")
        index, squares = np.empty((len(queries), k), np.int32), np.empty((len(queries), k))
        _search(*self[:3], np.require(queries, np.float64, ["C", "W"]), index, squares)
        return index, squares


def build(points: np.ndarray) -> KdTree:
    count = -(-len(points) // LEAF)
    nodes = 2 << (count - 1).bit_length()
    rows = np.empty((len(points), 4))
    _fill_rows(np.ascontiguousarray(points, np.float64), rows)
    tree = KdTree(np.empty((count, 3, LEAF)), np.zeros((nodes, 8)), np.full(nodes, -1), np.empty(len(points), np.int64))
    level = [(1, 0, count)]
    while (level[0][2] - level[0][1]) * LEAF > SHARED_FROM:
        parallel_map(lambda node: _split(rows, *tree, *node, False), level)
        level = [half for n, a, b in level for half in ((2 * n, a, (a + b) // 2), (2 * n + 1, (a + b) // 2, b))]
    parallel_map(lambda node: _split(rows, *tree, *node, True), level)
    return tree


def tree_cells(count: int, most: int, start: int = 0) -> list[slice]:
    """Runs of at most `most` rows, or of one leaf, that are whole nodes of a tree of `count` points."""
    if count <= max(most, LEAF):
        return [slice(start, start + count)]
    half = -(-count // LEAF) // 2 * LEAF
    return tree_cells(half, most, start) + tree_cells(count - half, most, start + half)


@inlined
def _bounded(value: float) -> float:
    return max(value, -LARGEST) if value < LARGEST else LARGEST


@kernel
def _fill_rows(points: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(points)):
        rows[i, 0], rows[i, 1], rows[i, 2] = _bounded(points[i, 0]), _bounded(points[i, 1]), _bounded(points[i, 2])
        rows[i, 3] = i


@inlined
def _move_below(rows: np.ndarray, start: int, stop: int, axis: int, limit: float) -> int:
    """Moves the rows below `limit` to the front, without a branch, and returns where they end."""
    end = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        below = rows[i, axis] < limit
        x, y, z, row = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = rows[end, 0], rows[end, 1], rows[end, 2], rows[end, 3]
        rows[end, 0], rows[end, 1], rows[end, 2], rows[end, 3] = x, y, z, row
        end += np.uint64(below)
    return int(np.int64(end))


@kernel
def _split(
    rows: np.ndarray,
    leaves: np.ndarray,
    boxes: np.ndarray,
    leaf_of: np.ndarray,
    order: np.ndarray,
    node: int,
    first: int,
    last: int,
    descend: bool,
) -> None:
    stack = np.empty((DEPTH, 3), np.int64)
    stack[0, 0], stack[0, 1], stack[0, 2] = node, first, last
    top, random = 1, 12345
    while top:
        top -= 1
        node, first, last = stack[top, 0], stack[top, 1], stack[top, 2]
        start, stop = first * LEAF, min(last * LEAF, len(rows))
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for i in range(np.uint64(start), np.uint64(stop)):
            x0, y0, z0 = min(x0, rows[i, 0]), min(y0, rows[i, 1]), min(z0, rows[i, 2])
            x1, y1, z1 = max(x1, rows[i, 0]), max(y1, rows[i, 1]), max(z1, rows[i, 2])
        box = boxes[node]
        box[0], box[1], box[2], box[3], box[4], box[5] = x0, y0, z0, x1, y1, z1
        if last - first == 1:
            leaf_of[node] = first
            for i in range(LEAF):
                for axis in range(3):
                    leaves[first, axis, i] = rows[start + i, axis] if start + i < stop else FAR
            for i in range(start, stop):
                order[i] = rows[i, 3]
            continue

        axis = 0 if x1 - x0 >= max(y1 - y0, z1 - z0) else 1 if y1 - y0 >= z1 - z0 else 2
        middle = (first + last) // 2
        while True:  # quickselect, on the median of three pseudo-random rows
            random = (random * 1103515245 + 12345) & 0x7FFFFFFF
            size = stop - start
            at = random * size >> 31
            a, b = rows[start + at // 3, axis], rows[start + (at + size) // 3, axis]
            pivot = max(min(a, b), min(max(a, b), rows[start + (at + 2 * size) // 3, axis]))
            end = _move_below(rows, start, stop, axis, pivot)
            if end == start:  # the pivot is the least value: set all of its equals aside
                above = max(np.nextafter(pivot, np.inf), pivot + 1e-300)  # a processor may take subnormals for zero
                end = _move_below(rows, start, stop, axis, above)
                if end >= middle * LEAF:
                    break
            if end == middle * LEAF:
                break
            start, stop = (start, end) if end > middle * LEAF else (end, stop)
        box[6], box[7] = axis, pivot
        if descend:
            stack[top, 0], stack[top, 1], stack[top, 2] = 2 * node + 1, middle, last
            stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = 2 * node, first, middle
            top += 2


@inlined
def box_distance(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    """Squared distance to a node's box."""
    n = np.uint64(node)
    dx = max(boxes[n, 0] - x, x - boxes[n, 3], 0.0)
    dy = max(boxes[n, 1] - y, y - boxes[n, 4], 0.0)
    dz = max(boxes[n, 2] - z, z - boxes[n, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@intrinsic
def _rank_sixteen(typing: Any, keys: Any, first: Any, count: Any, ranks: Any) -> Any:
    """For the 16 keys of row 0 from `first` on, how many of its first `count` are smaller. All 16 stay in registers."""
    sixteen = ir.VectorType(ir.IntType(64), 16)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row, out = (context.make_array(signature.args[n])(context, builder, args[n]).data for n in (0, 3))
        own = builder.load(builder.bitcast(builder.gep(row, [args[1]]), sixteen.as_pointer()), align=8)
        sums = cgutils.alloca_once_value(builder, sixteen(None))
        with cgutils.for_range(builder, args[2]) as loop:
            other = builder.insert_element(
                sixteen(None), builder.load(builder.gep(row, [loop.index])), ir.IntType(32)(0)
            )
            other = builder.shuffle_vector(other, other, ir.VectorType(ir.IntType(32), 16)(None))
            builder.store(
                builder.add(builder.load(sums), builder.zext(builder.icmp_signed("<", other, own), sixteen)), sums
            )
        builder.store(builder.load(sums), builder.bitcast(out, sixteen.as_pointer()), align=8)

    return types.void(keys, types.int64, types.int64, ranks), emit


@inlined
def _sort_least(keys: np.ndarray, found: np.ndarray, count: int, ranks: np.ndarray) -> None:
    """Sorts row 0 of `keys` and of `found` into row 1 by counting smaller keys, which needs no branch."""
    for i in range(count):
        keys[0, i] = keys[0, i] & ~0xFFF | i  # no two are equal; costs 1e-12 of the distance
    for first in range(0, count, 16):
        _rank_sixteen(keys, first, count, ranks)
        for i in range(np.uint64(first), np.uint64(min(first + 16, count))):
            rank = np.uint64(ranks[i & np.uint64(15)])
            keys[1, rank], found[1, rank] = keys[0, i] & ~0xFFF, found[0, i]


@kernel(fastmath=FAST_MATH)
def _search(
    leaves: np.ndarray,
    boxes: np.ndarray,
    leaf_of: np.ndarray,
    queries: np.ndarray,
    index: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Fills `index` and `squares`, both [Q, k], with the nearest leaf positions and their squared distances.

    Each query collects all points within a radius guessed from the query before it, and searches again
    if they are too few. Queries in spatial order are therefore the fastest. k is at most 1,024.
    """
    k = index.shape[1]
    room = 2 * k + 8
    distances = np.empty((2, room + LEAF + 16))
    keys = distances.view(np.int64)  # non-negative floats sort as their bits do
    found = np.empty((2, room + LEAF + 16), np.int32)
    here, ranks = np.empty(LEAF), np.empty(16, np.int64)
    stack = np.empty(DEPTH, np.int64)
    guess = np.inf
    for q in range(len(queries)):
        query = x, y, z = _bounded(queries[q, 0]), _bounded(queries[q, 1]), _bounded(queries[q, 2])
        reach, tries = guess, 0
        while True:
            count, top = np.uint64(0), 1
            stack[0] = 1
            while top:
                top -= 1
                node = np.uint64(stack[top])
                if box_distance(boxes, node, x, y, z) >= reach:
                    continue
                while leaf_of[node] < 0:
                    side = query[np.uint64(boxes[node, 6])] - boxes[node, 7]
                    node = node + node + np.uint64(side >= 0)
                    stack[np.uint64(top)] = node ^ np.uint64(1)
                    top += side * side < reach
                leaf = np.uint64(leaf_of[node])
                for i in range(LEAF):
                    dx, dy, dz = leaves[leaf, 0, i] - x, leaves[leaf, 1, i] - y, leaves[leaf, 2, i] - z
                    here[i] = dx * dx + dy * dy + dz * dz
                for i in range(LEAF):
                    distances[0, count], found[0, count] = here[i], np.int64(leaf) * LEAF + i
                    count += np.uint64(here[i] < reach)
                if count > room:
                    _sort_least(keys, found, np.int64(count), ranks)
                    for i in range(k):
                        keys[0, i], found[0, i] = keys[1, i], found[1, i]
                    count, reach = np.uint64(k), distances[1, k - 1]
            if count >= k or tries == 2:
                break
            tries += 1
            reach = 3 * reach if tries == 1 else np.inf
        _sort_least(keys, found, np.int64(count), ranks)
        for i in range(k):
            index[q, i], squares[q, i] = found[1, i], distances[1, i]
        guess = distances[1, k - 1] * (1.2 + 3 / k)
