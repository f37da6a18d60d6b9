"""Exact neighbour search in device-neutral PyTorch: the k-d tree's twin, for GPUs."""

import math

import torch
from torch import Tensor

BLOCK = 64
PAIRS = 1 << 26  # distances held at once


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """[..., A, 3] and [..., B, 3] -> [..., A, B], by differences, which lose nothing far from the origin."""
    total = (a[..., :, None, 0] - b[..., None, :, 0]).square_()
    for axis in (1, 2):
        delta = a[..., :, None, axis] - b[..., None, :, axis]
        total.addcmul_(delta, delta)
    return total


class Blocks:
    """Points halved along their widest axis again and again, into equal blocks of at most BLOCK."""

    def __init__(self, points: Tensor):
        count = 1 << (-(-len(points) // BLOCK) - 1).bit_length()
        slots = torch.arange(count * -(-len(points) // count), device=points.device)
        slots = slots * len(points) // len(slots)  # spare slots repeat a point
        real = torch.diff(slots, prepend=slots[:1] - 1) > 0
        rows = torch.arange(len(slots), device=points.device)[None]
        while len(rows) < count:
            cells = points[slots[rows]]
            axis = (cells.amax(1) - cells.amin(1)).argmax(-1)
            along = cells.take_along_dim(axis[:, None, None], 2)[..., 0]
            rows = rows.gather(1, along.argsort(dim=1, stable=True)).view(2 * len(rows), -1)
        self.rows, self.real = slots[rows], real[rows]  # [count, size]
        self.order = self.rows[self.real]
        self.position = (self.real.flatten().cumsum(0) - 1).view_as(rows)
        self.points = points[self.rows]
        self.low, self.high = self.points.amin(1), self.points.amax(1)

    def search(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Positions in `order` of the k nearest points, and their squared distances; both [Q, k]."""
        if len(queries) * self.rows.numel() <= PAIRS:
            index, squares = self._nearest_in(
                queries[None], torch.arange(len(self.rows), device=queries.device)[None], k
            )
            return index[0], squares[0]
        asking = Blocks(queries)
        index = torch.empty(len(queries), k, dtype=torch.int32, device=queries.device)
        squares = queries.new_empty(len(queries), k)
        enough = min(len(self.rows), 4 + 4 * k // self.rows.shape[1])
        step = max(1, PAIRS // max(3 * len(self.rows), enough * BLOCK * BLOCK))
        for part in torch.arange(len(asking.rows), device=queries.device).split(step):
            apart = torch.maximum(self.low - asking.high[part, None], asking.low[part, None] - self.high)
            apart = apart.clamp_min_(0).square_().sum(-1)
            # A few near blocks bound the search radius. Only blocks within that radius can do better.
            near = apart.topk(enough, largest=False).indices
            reach = self._nearest_in(asking.points[part], near, k)[1][..., -1].amax(1, keepdim=True)
            needed, by_need = (apart <= reach).sum(1).clamp_min(enough).sort(descending=True)
            widths, start = needed.tolist(), 0
            while start < len(widths):
                group = by_need[start : start + max(1, PAIRS // (widths[start] * BLOCK * BLOCK))]
                near = apart[group].topk(widths[start], largest=False).indices
                rows = asking.rows[part[group]]
                index[rows], squares[rows] = self._nearest_in(asking.points[part[group]], near, k)
                start += len(group)
        return index, squares

    def _nearest_in(self, queries: Tensor, blocks: Tensor, k: int) -> tuple[Tensor, Tensor]:
        squares = squared_distances(queries, self.points[blocks].flatten(1, 2))
        squares, slot = squares.masked_fill_(~self.real[blocks].flatten(1)[:, None], math.inf).topk(k, largest=False)
        return self.position[blocks].flatten(1).gather(1, slot.flatten(1)).view_as(slot).int(), squares
