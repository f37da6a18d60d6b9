"""Neighbours and samples within each of a batch of small patches. Shapes never depend on the data."""

import torch
from torch import Tensor

from pcup.geometry.fps import farthest
from pcup.geometry.neighbours import Tree
from pcup.models import kernels


def take(values: Tensor, index: Tensor) -> Tensor:
    """[B, N, C] values and [B, ...] rows of each patch -> [B, ..., C]."""
    rows = index.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
    return values.gather(1, rows).view(*index.shape, -1)


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """[..., A, 3] and [..., B, 3] -> [..., A, B], by differences, which lose nothing far from the origin."""
    total = (a[..., :, None, 0] - b[..., None, :, 0]).square_()
    for axis in (1, 2):
        delta = a[..., :, None, axis] - b[..., None, :, axis]
        total.addcmul_(delta, delta)
    return total


def flat_rows(index: Tensor, size: int) -> Tensor:
    """[B, N, K] rows of patches of `size` points -> [B * N, K] rows of the flattened batch."""
    return (index + size * torch.arange(len(index), device=index.device)[:, None, None]).flatten(0, 1)


def nearest_rows(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """[B, Q, C] and [B, N, C] -> [B, Q, k] rows of `points`, nearest first. In too small a patch the last repeats."""
    queries, points, found = queries.detach().float(), points.detach().float(), min(k, points.shape[1])
    if points.shape[-1] == 3 and kernels.has_kernels(points):
        index = torch.stack([Tree(p).nearest(q, found)[0] for q, p in zip(queries, points, strict=True)])
    else:
        with torch.autocast(points.device.type, enabled=False):
            centre = points.mean(1, keepdim=True)
            queries, points = queries - centre, points - centre
            index = torch.baddbmm(-0.5 * points.square().sum(-1)[:, None], queries, points.mT).topk(found).indices
    return index if found == k else torch.cat([index, index[..., -1:].expand(-1, -1, k - found)], -1)


def feature_neighbours(x: Tensor, k: int) -> Tensor:
    """[B, N, C] -> [B * N, k] rows of the flattened batch, nearest first, without the point itself."""
    return flat_rows(nearest_rows(x, x, k + 1)[..., 1:], x.shape[1])


def ball_rows(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor:
    """[B, Q, k] rows of the nearest points within `radius`. The nearest one fills the places that are left."""
    index = nearest_rows(centres, points, k)
    inside = (take(points, index) - centres[:, :, None]).square().sum(-1) <= radius**2
    return index.where(inside, index[..., :1])


def farthest_rows(points: Tensor, count: int, limit: Tensor | None = None) -> Tensor:
    """[B, count] farthest point samples, starting at row 0, among the first limit[b] points of each patch."""
    points, (batch, size, _) = points.detach(), points.shape
    if limit is None:
        limit = torch.full((batch,), size, device=points.device)
    if kernels.has_kernels(points):
        return torch.stack([farthest(patch[:n], count) for patch, n in zip(points, limit.tolist(), strict=True)])
    gaps = points.new_full((batch, size), 1e30).masked_fill(
        torch.arange(size, device=points.device) >= limit[:, None], -1
    )
    # Unrolled, the loop would take minutes to compile. As a decorator, this would cost every command 2 s of imports.
    return torch.compiler.disable(_pick_in_step)(points, gaps, count)


def _pick_in_step(points: Tensor, gaps: Tensor, count: int) -> Tensor:
    picks = []
    for _ in range(count):
        picks.append(gaps.argmax(1, keepdim=True))
        gaps = torch.minimum(gaps, (points - take(points, picks[-1])).square().sum(-1)).scatter_(1, picks[-1], -1)
    return torch.cat(picks, 1)
