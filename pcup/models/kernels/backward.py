"""CPU kernels with gradients, for training. Plain PyTorch stores every edge's features; these store one winner.

Their twins are the PyTorch lines of `aggregation.edge_max`, `features.child_edges` and `neighbour_max` here.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import ir
from numba import types
from numpy import float32 as f32
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, intrinsic, kernel
from pcup.geometry.simd import (
    WIDTH,
    add_product,
    address_of,
    filled,
    load,
    load_rows,
    maximum,
    store,
    where_greater,
)
from pcup.models import kernels
from pcup.models.local import features as local
from pcup.models.local.features import Graph
from pcup.models.network import RATIO_PER_PASS


def applies(values: Tensor, channels: int = WIDTH) -> bool:
    """Whether `values` need a gradient, and these kernels can give it."""
    wanted = torch.is_grad_enabled() and values.requires_grad
    return wanted and kernels.has_kernels(values) and values.dtype != torch.double and channels >= WIDTH


def neighbour_max(values: Tensor, index: Tensor) -> Tensor:
    """[M, C] values and [N, K] rows of them -> [N, C] maxima."""
    if applies(values, values.shape[1]):
        return _NeighbourMax.apply(values, index, None, None)
    return F.embedding_bag(index, values, mode="max") if values.is_cpu else values[index].amax(1)


def edge_max(nodes: Tensor, index: Tensor, edges: Tensor, weight: Tensor) -> Tensor:
    own, other = nodes.chunk(2, -1)
    return F.relu(own + _NeighbourMax.apply(other, index, edges, weight))


def child_edges(children: Tensor, graph: Graph, index: Tensor) -> Tensor:
    is_fixed = not graph.frame.requires_grad  # the kernel gives a gradient for the children alone
    return (
        _ChildEdges.apply(children, graph, index)
        if applies(children) and is_fixed
        else local.child_edges(children, graph, index)
    )


def _floats(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().contiguous().numpy()


def _zeros(shape: tuple[int, ...]) -> Tensor:
    return torch.zeros(shape, dtype=torch.float)


class _NeighbourMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, edges: Tensor | None, weight: Tensor | None) -> Tensor:
        most, winner = torch.empty(2, len(index), values.shape[1], dtype=torch.float)
        ctx.index, ctx.winner, ctx.shape = index.int().contiguous().numpy(), winner.numpy(), values.shape
        ctx.edges = ctx.weight = ctx.features = columns = None
        if edges is not None and weight is not None:
            ctx.edges, ctx.weight, columns = _floats(edges), _floats(weight), _floats(weight.T)
            ctx.features = (0,) * weight.shape[1]  # its length is known at compile time
        _find_winners(_floats(values), ctx.index, ctx.edges, columns, ctx.features, most.numpy(), ctx.winner)
        return most.to(values.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        incoming, for_values, for_edges, for_weight = _floats(gradient), _zeros(ctx.shape), None, None
        _credit_values(incoming, ctx.winner, ctx.index, for_values.numpy())
        if ctx.needs_input_grad[2]:
            for_edges = _zeros(ctx.edges.shape)
            _credit_edges(incoming, ctx.winner, ctx.weight, ctx.features, for_edges.numpy())
        if ctx.needs_input_grad[3]:
            for_weight = _zeros(ctx.weight.shape)
            _credit_weight(incoming, ctx.winner, ctx.edges, ctx.features, for_weight.numpy())
        return for_values, None, for_edges, for_weight


class _ChildEdges(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, children: Tensor, graph: Graph, index: Tensor) -> Tensor:
        edges = local.child_edges(children.detach(), graph, index)
        ctx.arrays = _floats(edges), _floats(graph.scale[:, 0]), _floats(graph.frame), index.int().numpy()
        return edges

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_children = _zeros((len(gradient), 3))
        _credit_children(_floats(gradient), *ctx.arrays, for_children.numpy())
        return for_children.view(-1, RATIO_PER_PASS, 3), None, None


@intrinsic
def _add_scaled(typing: Any, target: Any, to: Any, source: Any, at: Any, factor: Any, like: Any) -> Any:
    """Adds `factor` times the floats from `source[at]` on to those from `target[to]` on, as many as `like` has."""
    row = ir.VectorType(ir.FloatType(), len(like))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of = (
            builder.bitcast(address_of(context, builder, signature.args[n:], args[n:]), row.as_pointer())
            for n in (0, 2)
        )
        factors = ir.Constant(row, ir.Undefined)
        for lane in range(len(like)):
            factors = builder.insert_element(factors, args[4], ir.IntType(32)(lane))
        term = builder.fmul(factors, builder.load(out_of, align=4), flags=["contract"])
        builder.store(builder.fadd(builder.load(into, align=4), term, flags=["contract"]), into, align=4)

    return types.void(target, to, source, at, factor, like), emit


@kernel
def _find_winners(
    values: np.ndarray, index: np.ndarray, edges: Any, columns: Any, features: Any, most: np.ndarray, winner: np.ndarray
) -> None:
    channels = most.shape[1]
    for first in range(0, len(most), 16):
        for start in range(0, channels, WIDTH):
            c = min(start, channels - WIDTH)
            if edges is not None:
                rows = load_rows(columns, (0, c), features)
            for i in range(first, min(first + 16, len(most))):
                best, slot = filled(-np.inf), filled(0)
                for j in range(index.shape[1]):
                    value = load(values, (index[i, j], c))
                    if edges is not None:
                        value = add_product(edges, (i, j, 0), rows, value)
                    best, slot = maximum(value, best), where_greater(value, best, filled(f32(j)), slot)
                store(most, (i, c), best)
                store(winner, (i, c), slot)


@kernel
def _credit_values(gradient: np.ndarray, winner: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(gradient)):
        for c in range(gradient.shape[1]):
            out[np.uint32(index[i, np.uint32(winner[i, c])]), c] += gradient[i, c]


@kernel(fastmath=FAST_MATH)
def _credit_weight(
    gradient: np.ndarray, winner: np.ndarray, edges: np.ndarray, features: tuple, out: np.ndarray
) -> None:
    for i in range(len(gradient)):
        for c in range(gradient.shape[1]):
            _add_scaled(out, (c, 0), edges, (i, np.uint32(winner[i, c]), 0), gradient[i, c], features)


@kernel(fastmath=FAST_MATH)
def _credit_edges(
    gradient: np.ndarray, winner: np.ndarray, weight: np.ndarray, features: tuple, out: np.ndarray
) -> None:
    for i in range(len(gradient)):
        for c in range(gradient.shape[1]):
            _add_scaled(out, (i, np.uint32(winner[i, c]), 0), weight, (c, 0), gradient[i, c], features)


@kernel(fastmath=FAST_MATH)
def _credit_children(
    gradient: np.ndarray, edges: np.ndarray, scale: np.ndarray, frame: np.ndarray, index: np.ndarray, out: np.ndarray
) -> None:
    """An edge's features are x, y, z (clamped to 6), tanh(4z) and 2 exp(-x² - y² - z²); the rest are constants."""
    for child in range(len(index)):
        parent = child // RATIO_PER_PASS
        for j in range(index.shape[1]):
            bell = f32(-2) * edges[child, j, 4] * gradient[child, j, 4]
            x, y, z = edges[child, j, 0], edges[child, j, 1], edges[child, j, 2]
            x = gradient[child, j, 0] * f32(abs(x) < 6) + bell * x
            y = gradient[child, j, 1] * f32(abs(y) < 6) + bell * y
            z = gradient[child, j, 2] * f32(abs(z) < 6) + bell * z
            z += f32(4) * (f32(1) - edges[child, j, 3] * edges[child, j, 3]) * gradient[child, j, 3]
            for axis in range(3):
                pull = frame[parent, 0, axis] * x + frame[parent, 1, axis] * y + frame[parent, 2, axis] * z
                pull *= f32(3) / scale[parent]
                out[np.uint32(index[child, j]), axis] += pull
                out[child, axis] -= pull
