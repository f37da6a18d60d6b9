"""Exact neighbour search."""

import torch
from torch import Tensor

from pcup.geometry import kdtree


class Tree:
    """A search structure over [N, 3] points, or some `rows` of them. In `order`, the rows of near points are near."""

    def __init__(self, points: Tensor, rows: Tensor | None = None):
        held = points if rows is None else points.index_select(0, rows)
        self.points, self._tree = points, kdtree.build(held.numpy())
        self.order = torch.from_numpy(self._tree.order) if rows is None else rows[self._tree.order]

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Rows of the k nearest points, nearest first, and their squared distances; both [Q, k]."""
        positions, squares = self.nearest_in_order(queries, k)
        return self.order.index_select(0, positions.flatten()).view_as(positions), squares

    def nearest_in_order(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Like `nearest`, but with int32 positions in `order` instead of rows."""
        index, squares = self._tree.nearest(queries.numpy(), k)
        return torch.from_numpy(index), torch.from_numpy(squares)
