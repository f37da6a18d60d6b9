"""Points with their neighbour graph, and pieces of them with a halo."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import kernel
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
    def of(points: Tensor) -> tuple[Surface, Tensor]:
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

    def crop(self, core: Tensor, halo: Sequence[int]) -> tuple[Surface, Tensor]:
        """The rows `core` and then their halo as a surface of its own, and each of its points' row here.

        The halo grows along the graph, so it adapts to any density: each entry of `halo` is one step,
        to that many neighbours, and the first takes them all.
        Edges that leave the halo are bent back to a neighbour inside it.
        """
        neighbours, slots = self.neighbours.contiguous().numpy(), np.full(len(self.points), -1, np.int32)
        rings = [core.int().numpy()]
        slots[rings[0]] = np.arange(count := len(core))
        for width in halo:
            found = np.empty(min(len(slots), width * len(rings[-1])), np.int32)
            rings.append(ring := np.sort(found[: _grow(neighbours, width, rings[-1], slots, found)]))
            slots[ring] = np.arange(count, count := count + len(ring))
        picked, index = torch.from_numpy(np.concatenate(rings)), np.empty((count, neighbours.shape[1]), np.int32)
        _renumber(neighbours, slots, picked.numpy(), len(core), index)
        return Surface(take(self.points, picked), torch.from_numpy(index), take(self.spacing, picked)), picked


@kernel
def _grow(neighbours: np.ndarray, width: int, rows: np.ndarray, slots: np.ndarray, found: np.ndarray) -> int:
    """Lists and marks those neighbours of the `rows` that have no slot yet, and returns their number."""
    count = 0
    for i in rows:
        for j in range(min(width, neighbours.shape[1])):
            row = np.uint32(neighbours[np.uint32(i), j])
            if slots[row] < 0:
                found[count], slots[row] = row, 0
                count += 1
    return count


@kernel
def _renumber(neighbours: np.ndarray, slots: np.ndarray, rows: np.ndarray, rim: int, index: np.ndarray) -> None:
    """The `rows` from `rim` on can have neighbours without a slot."""
    for n in range(len(index)):
        for j in range(index.shape[1]):
            index[n, j] = slots[np.uint32(neighbours[np.uint32(rows[n]), j])]
    for n in range(rim, len(index)):
        inside = n
        for j in range(index.shape[1] - 1, -1, -1):
            inside = index[n, j] if index[n, j] >= 0 else inside
        for j in range(index.shape[1]):
            index[n, j] = inside = index[n, j] if index[n, j] >= 0 else inside
