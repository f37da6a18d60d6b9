"""Points with their neighbour graph, and pieces of them with a halo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import inlined, kernel
from pcup.geometry.neighbours import Tree
from pcup.runtime.threads import parallel_map, spans

NEIGHBOURS = 30
SPACING_NEIGHBOURS = 16


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, several times faster on a CPU."""
    return values.index_select(0, rows.reshape(-1)).view(*rows.shape, *values.shape[1:])


class Surface(NamedTuple):
    points: Tensor  # [N, 3] float64
    neighbours: Tensor  # [N, 30] int32, nearest first, without the point itself; fewer in a smaller cloud
    spacing: Tensor  # [N] mean distance to the 16 nearest

    @staticmethod
    def of(points: Tensor) -> tuple["Surface", Tensor]:
        """The surface of two or more points, which it holds in spatial order, and each one's row in `points`."""
        tree = Tree(points)
        k = min(NEIGHBOURS, len(points) - 1)
        index = torch.empty(len(points), k, dtype=torch.int32)
        surface = Surface(take(points, tree.order), index, points.new_empty(len(points)))

        def connect(rows: slice) -> None:
            nearest, squares = tree.nearest_in_order(surface.points[rows], k + 1)
            surface.neighbours[rows] = nearest[:, 1:]
            surface.spacing[rows] = squares[:, 1 : SPACING_NEIGHBOURS + 1].sqrt().mean(1)

        parallel_map(connect, spans(len(points), 8192))
        return surface, tree.order

    def crop(self, core: Tensor, halo: Sequence[int]) -> tuple["Surface", Tensor]:
        """The rows `core` and then their halo as a surface of its own, and each of its points' row here.

        The halo grows along the graph, so it adapts to any density: each entry of `halo` is one step,
        to that many neighbours, and the first takes them all.
        Edges that leave the halo are bent back to a neighbour inside it.
        """
        # A sparse set: it needs no clearing, so the cost follows the piece's size and not the whole's.
        neighbours, (slots, rows) = self.neighbours.contiguous().numpy(), np.empty((2, len(self.points)), np.int32)
        first, count = 0, len(core)
        rows[:count] = core.numpy()
        for width in halo:
            first, count = count, _grow(neighbours, width, slots, rows, first, count)
            rows[first:count].sort()
        index, picked = np.empty((count, neighbours.shape[1]), np.int32), torch.from_numpy(rows[:count].copy())
        _renumber(neighbours, slots, rows, first, len(core), index)
        return Surface(take(self.points, picked), torch.from_numpy(index), take(self.spacing, picked)), picked


@inlined
def _slot_of(row: int, slots: np.ndarray, rows: np.ndarray, count: int) -> int:
    """Its place among the first `count` of the `rows`, or -1."""
    slot = slots[np.uint32(row)]
    return int(slot) if 0 <= slot < count and rows[np.uint32(slot)] == row else -1


@kernel
def _grow(neighbours: np.ndarray, width: int, slots: np.ndarray, rows: np.ndarray, first: int, count: int) -> int:
    """Enters the `rows` from `first` to `count`, adds their neighbours, and returns how many there are then."""
    frontier = range(first, count)
    for n in frontier:
        slots[rows[n]] = n
    for n in frontier:
        for j in range(min(width, neighbours.shape[1])):
            row = neighbours[np.uint32(rows[n]), j]
            if _slot_of(row, slots, rows, count) < 0:
                rows[count], slots[row] = row, count
                count += 1
    return count


@kernel
def _renumber(
    neighbours: np.ndarray, slots: np.ndarray, rows: np.ndarray, last: int, rim: int, index: np.ndarray
) -> None:
    """The `rows` from `last` on have yet to be entered. Those from `rim` on can have neighbours outside."""
    for n in range(last, len(index)):
        slots[rows[n]] = n
    for n in range(rim):
        for j in range(index.shape[1]):
            index[n, j] = slots[np.uint32(neighbours[np.uint32(rows[n]), j])]
    for n in range(rim, len(index)):
        inside = n
        for j in range(index.shape[1] - 1, -1, -1):
            index[n, j] = _slot_of(neighbours[rows[n], j], slots, rows, len(index))
            inside = index[n, j] if index[n, j] >= 0 else inside
        for j in range(index.shape[1]):
            index[n, j] = inside = index[n, j] if index[n, j] >= 0 else inside
