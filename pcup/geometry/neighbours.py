"""Exact neighbour search on any device."""

import torch
from torch import Tensor

from pcup.geometry import kdtree
from pcup.geometry.blocks import Blocks


def has_kernels(tensor: Tensor) -> bool:
    """Whether the CPU kernels serve this tensor. Where they don't, their PyTorch twins do."""
    return tensor.is_cpu


class Tree:
    """A search structure over [N, 3] points. `order` lists their rows so that near points are near in it."""

    def __init__(self, points: Tensor):
        self.points = points
        self._tree = kdtree.build(points.numpy()) if has_kernels(points) else Blocks(points)
        self.order = torch.as_tensor(self._tree.order)

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Rows of the k nearest points, nearest first, and their squared distances; both [Q, k]."""
        positions, squares = self.nearest_in_order(queries, k)
        return self.order.index_select(0, positions.flatten()).view_as(positions), squares

    def nearest_in_order(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Like `nearest`, but with int32 positions in `order` instead of rows."""
        if not 0 < k <= min(len(self.points), 1024):
            raise ValueError(f"can't find {k} neighbours among {len(self.points)} points")
        if isinstance(self._tree, Blocks):
            return self._tree.search(queries, k)
        index, squares = (
            torch.empty(len(queries), k, dtype=torch.int32),
            torch.empty(len(queries), k, dtype=torch.double),
        )
        kdtree.search(*self._tree[:3], queries.double().contiguous().numpy(), index.numpy(), squares.numpy())
        return index, squares
