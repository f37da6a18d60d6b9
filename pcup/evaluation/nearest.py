"""Exact distances from one cloud to another, without torch.

SciPy's k-d tree prunes by its splitting planes, so it crawls when the clouds lie apart, as a shifted prediction
does. This tree prunes by tight boxes, and starts each search from the answer to the one before.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pcup.geometry.jit import inlined, kernel

LEAF = 32  # points, at most
BLOCK = 1 << 14  # queries that a thread takes at a time


class Tree:
    """Points halved along their widest axis again and again. Node n has the children 2n and 2n + 1."""

    def __init__(self, points: np.ndarray):
        leaves = 1 << ((len(points) - 1) // LEAF).bit_length()
        slots = leaves * -(-len(points) // leaves)
        rows = np.arange(slots) * len(points) // slots  # spare slots repeat a point
        real = np.diff(rows, prepend=-1) > 0
        order, cells = np.arange(slots), np.ascontiguousarray(points[rows].T)[:, None]  # [3, nodes, points in each]
        boxes = [np.zeros((6, 1))]
        while True:
            low, high = cells.min(axis=2), cells.max(axis=2)
            boxes.append(np.concatenate([low, high]))
            nodes, size = cells.shape[1:]
            if nodes == leaves:
                break
            halves = cells[(high - low).argmax(axis=0), np.arange(nodes)].argpartition(size // 2)
            moves = (halves + size * np.arange(nodes)[:, None]).ravel()
            order, cells = order[moves], cells.reshape(3, -1).take(moves, axis=1).reshape(3, 2 * nodes, -1)
        self.points = points
        self.order = rows[order[real[order]]]  # near points are near in it
        self._boxes = np.ascontiguousarray(np.concatenate(boxes, axis=1).T)
        self._leaves = np.ascontiguousarray(cells.transpose(1, 0, 2))

    def distances(self, other: "Tree", moved: np.ndarray | None = None) -> np.ndarray:
        """From each point of `other`, or from where it has `moved`, to the nearest one here."""
        queries = (other.points if moved is None else moved)[other.order]
        blocks = np.split(queries, range(BLOCK, len(queries), BLOCK))
        result = np.empty(len(queries))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            result[other.order] = np.concatenate(list(pool.map(self._search, blocks)))
        return result

    def _search(self, queries: np.ndarray) -> np.ndarray:
        squares = np.empty(len(queries))
        _search(self._boxes, self._leaves, queries, squares, np.empty(64, dtype=np.int64))
        return np.sqrt(squares)


@inlined
def _to_box(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@kernel(fastmath={"nnan", "nsz"})
def _search(boxes: np.ndarray, leaves: np.ndarray, queries: np.ndarray, squares: np.ndarray, stack: np.ndarray) -> None:
    winner = len(leaves)
    for q in range(len(queries)):
        x, y, z = queries[q, 0], queries[q, 1], queries[q, 2]
        best, top = np.inf, 2
        stack[0], stack[1] = 1, winner
        while top:
            top -= 1
            node = stack[top]
            if _to_box(boxes, node, x, y, z) >= best:
                continue
            if node < len(leaves):
                nearer = 2 * node + (_to_box(boxes, 2 * node + 1, x, y, z) < _to_box(boxes, 2 * node, x, y, z))
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                top += 2
                continue
            leaf, least = node - len(leaves), best
            for i in range(leaves.shape[2]):
                dx, dy, dz = leaves[leaf, 0, i] - x, leaves[leaf, 1, i] - y, leaves[leaf, 2, i] - z
                least = min(least, dx * dx + dy * dy + dz * dz)
            if least < best:
                best, winner = least, node
        squares[q] = best
