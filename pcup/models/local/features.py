"""Local frames: each point's own axes and spacing, and its edges expressed in them.

Coordinates may be float64. What leaves here is in units of the local spacing, and float32 unless asked otherwise.
On the CPU, `feature_kernels` computes the same; the functions here run on GPUs and wherever gradients are needed.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.surface import NEIGHBOURS, SPACING_NEIGHBOURS
from pcup.models.kernels import buffer, raw, use_kernels
from pcup.models.local import feature_kernels
from pcup.models.local.feature_kernels import CHILD_EDGE_FEATURES, EDGE_FEATURES, FAMILIES, LANES, TINY
from pcup.models.network import RATIO_PER_PASS
from pcup.runtime.buffers import empty_array


class Graph(NamedTuple):
    neighbours: Tensor  # [N, 30] nearest first, without the point itself
    scale: Tensor  # [N, 1] mean distance to the 16 nearest, in the coordinates' type
    frame: Tensor  # [N, 3, 3] rows: x, y, normal
    edges: Tensor  # [N, 30, 16]


def rotate(frame: Tensor, vectors: Tensor) -> Tensor:
    """[N, K, 3] world vectors into each row's frame. Elementwise, so that autocast leaves it in float32."""
    return (vectors[:, :, None, :] * frame[:, None]).sum(-1)


def least_axis(covariance: Tensor) -> Tensor:
    """Eigenvector of the smallest eigenvalue of [N, 3, 3] matrices, by power iteration on the adjugate."""

    def unit_trace(matrix: Tensor) -> Tensor:
        return matrix / (matrix.diagonal(dim1=1, dim2=2).sum(-1)[:, None, None] + 1e-20)

    damped = unit_trace(covariance) + 1e-4 * torch.eye(3, dtype=covariance.dtype, device=covariance.device)
    power = torch.linalg.cross(damped.roll(-1, 1), damped.roll(1, 1))
    for _ in range(5):
        power = unit_trace(power)
        power = (power[:, :, None] * power[:, None]).sum(-1)  # elementwise, so that autocast leaves it in float32
    column = power.diagonal(dim1=1, dim2=2).argmax(-1)
    return F.normalize(power[torch.arange(len(power), device=power.device), column], dim=-1)


def fit_frames(points: Tensor, index: Tensor, first: int = 0) -> tuple[Tensor, Tensor]:
    """The [N, 1] spacing and [N, 3, 3] axes of the points from row `first` on, which have the [N, 30] neighbours."""
    if use_kernels(points):
        scale, frame = torch.empty(len(index), dtype=torch.double), torch.empty(len(index), 3, 3, dtype=torch.float)
        feature_kernels.fit_frames(*_arrays(points.double(), index.int(), scale, frame), first)
        return scale[:, None].to(points.dtype), frame

    delta = points[index] - points[first : first + len(index), None]
    scale = delta[:, :SPACING_NEIGHBOURS].norm(dim=-1).mean(1, keepdim=True).clamp_min(TINY)
    delta = (delta / scale[:, None]).float()
    weight = 1 / (1 + delta.square().sum(-1, keepdim=True).square())
    mean = (weight * delta).sum(1) / (weight.sum(1) + 1)
    centred = delta - mean[:, None]
    covariance = (weight[..., None] * centred[..., None] * centred[..., None, :]).sum(1)
    normal = least_axis(covariance + mean[:, :, None] * mean[:, None])

    def towards_mean(axis: Tensor) -> Tensor:
        return torch.where((axis * mean).sum(-1, keepdim=True) < 0, -axis, axis)

    nearest = delta[:, 0] + 1e-3 * delta[:, 1]
    x = F.normalize(nearest - (nearest * normal).sum(-1, keepdim=True) * normal, dim=-1)
    return scale, torch.stack([x, towards_mean(torch.linalg.cross(normal, x)), towards_mean(normal)], 1)


def build_graph(points: Tensor, index: Tensor, dtype: torch.dtype = torch.float) -> Graph:
    """The frames of [N, 3] points and the features of the edges to their [N, 30] neighbours."""
    scale, frame = fit_frames(points, index)
    if use_kernels(points):
        edges = buffer(len(points), LANES, EDGE_FEATURES, dtype=dtype)
        arrays = _arrays(points.double(), index.int(), scale[:, 0].double(), frame, edges)
        feature_kernels.describe_edges(*arrays, (0,) * arrays[-1].shape[2])
        return Graph(index, scale, frame, edges[:, :NEIGHBOURS])

    delta = ((points[index] - points[:, None]) / scale[:, None]).float()
    distance = delta.norm(dim=-1, keepdim=True)
    theirs = frame[index]
    local = rotate(frame, delta)
    features = [
        local,
        torch.tanh(6 * local[..., 2:]),
        distance - 1,
        2 * torch.exp(-4 * distance**2),
        2 * (scale[index] / scale[:, None]).log().float().clamp(-2, 2),
        rotate(frame, theirs[:, :, 2]),
        rotate(frame, theirs[:, :, 0]),
        (theirs * delta[:, :, None]).sum(-1),
    ]
    return Graph(index, scale, frame, torch.cat(features, -1).clamp(-6, 6).to(dtype))


def first_four(edges: Tensor) -> Tensor:
    """[N, K, features] -> [N, 4K]. PyTorch copies one number at a time, so four of bfloat16 go as one of int64."""
    if edges.dtype == torch.bfloat16 and use_kernels(edges):
        return edges.view(torch.int64)[..., 0].contiguous().view(torch.bfloat16)
    return edges[..., :4].flatten(1)


def place_children(points: Tensor, graph: Graph, offsets: Tensor) -> Tensor:
    """[N, 4, 3] offsets in each point's frame -> world positions, in the coordinates' type."""
    if use_kernels(points, offsets):
        children = torch.from_numpy(empty_array((len(points), RATIO_PER_PASS, 3), np.float64))
        feature_kernels.place_children(*_arrays(points.double(), _scale(graph), graph.frame, offsets, children))
        return children.to(points.dtype)
    return points[:, None] + graph.scale[:, None] * rotate(graph.frame.mT, offsets)


def child_neighbours(children: Tensor, graph: Graph, k: int) -> Tensor:
    """[4N, k] nearest other children, sought among those of a child's parent and of its 11 nearest."""
    n, device = len(children), children.device
    if use_kernels(children):
        found = torch.empty(n * RATIO_PER_PASS, k, dtype=torch.int32)
        feature_kernels.child_neighbours(*_arrays(children.double(), _scale(graph), graph.neighbours.int(), found))
        return found
    parents = torch.cat([torch.arange(n, device=device)[:, None], graph.neighbours[:, : FAMILIES - 1]], 1)
    candidates = (parents[..., None] * RATIO_PER_PASS + torch.arange(RATIO_PER_PASS, device=device)).flatten(1)
    around = ((children[parents].view(n, -1, 3) - children[:, :1]) / graph.scale[:, None]).float()
    squares = (around[:, None] - around[:, :RATIO_PER_PASS, None]).square().sum(-1)
    squares = squares + 1e30 * torch.eye(RATIO_PER_PASS, candidates.shape[1], dtype=torch.float, device=device)
    nearest = squares.topk(k, largest=False, sorted=False).indices
    return candidates.gather(1, nearest.view(n, -1)).view(n * RATIO_PER_PASS, k)


def child_edges(children: Tensor, graph: Graph, index: Tensor) -> Tensor:
    """[4N, k, 8] features of the edges between [N, 4, 3] children, in their parents' frames."""
    n = len(children)
    if use_kernels(children):
        k = index.shape[1]
        edges = buffer(len(index), k + -k % 8, CHILD_EDGE_FEATURES, dtype=graph.edges.dtype)
        arrays = _arrays(children.double().flatten(0, 1), _scale(graph), graph.frame, index.int(), edges)
        feature_kernels.describe_child_edges(*arrays, (0,) * arrays[-1].shape[2])
        return edges[:, :k]
    delta = children.view(-1, 3)[index].view(n, RATIO_PER_PASS, -1, 3) - children[:, :, None]
    local = rotate(graph.frame, (delta.view(n, -1, 3) * (3 / graph.scale[:, None])).float())
    features = [
        local.clamp(-6, 6),
        torch.tanh(4 * local[..., 2:]),
        2 * torch.exp(-local.square().sum(-1, keepdim=True)),
        rotate(graph.frame, graph.frame[:, 2][index.view(n, -1) // RATIO_PER_PASS]),
    ]
    return torch.cat(features, -1).view(*index.shape, CHILD_EDGE_FEATURES).to(graph.edges.dtype)


def _scale(graph: Graph) -> Tensor:
    return graph.scale[:, 0].double()


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [raw(tensor.contiguous(), pairs=True) for tensor in tensors]
