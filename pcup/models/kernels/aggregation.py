"""Edge aggregation: gather, multiply and reduce over each point's edges, with one fused kernel on the CPU."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.jit import kernel
from pcup.geometry.simd import (
    WIDTH,
    add,
    add_product,
    filled,
    load,
    load_rows,
    maximum,
    multiply,
    prefetch,
    store,
    where_greater,
)
from pcup.models.kernels import backward, buffer, has_bfloat16, raw, use_kernels

TILE = 8  # points whose edges stay in the nearest cache for all channels, while the next ones are fetched


def edge_max(nodes: Tensor, index: Tensor, edges: Tensor, weight: Tensor) -> Tensor:
    """relu(own_i + max_j(other[index_ij] + weight @ edges_ij)), where `nodes` is [own, other].

    nodes: [N, 2C]; index: [N, K]; edges: [N, K, F]; weight: [C, F]. Returns [N, C].
    """
    if backward.applies(nodes, len(weight)):
        return backward.edge_max(nodes, index, edges, weight)
    if not _fits(nodes, edges, weight):
        own, other = nodes.chunk(2, -1)
        return F.relu(own + (other[index] + F.linear(edges, weight)).amax(1))
    out = buffer(len(nodes), len(weight), dtype=nodes.dtype)
    _edge_max(raw(nodes.contiguous()), _strided(index.int().numpy()), *_edge_arrays(edges, weight), raw(out))
    return out


def edge_pool(edges: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum and the sum over j of relu(weight @ edges_ij + bias), each [N, C]."""
    if backward.applies(weight, len(weight)) and weight.dtype == torch.float and not edges.requires_grad:
        return _EdgePool.apply(edges.float(), weight, bias)
    if not _fits(bias, edges, weight):
        hidden = F.relu(F.linear(edges, weight, bias))
        return hidden.amax(1), hidden.sum(1)
    most, total = buffer(2, len(edges), len(weight), dtype=edges.dtype)
    _edge_pool(raw(bias), *_edge_arrays(edges, weight), raw(most), raw(total))
    return most, total


class _EdgePool(torch.autograd.Function):
    """It stores nothing for each edge, but multiplies again on the way back."""

    @staticmethod
    def forward(ctx: Any, edges: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        most, total = weight.new_empty(len(edges), len(weight)), weight.new_empty(len(edges), len(weight))
        ctx.arrays = raw(bias), *_edge_arrays(edges, weight), raw(most)
        _edge_pool(*ctx.arrays, raw(total))
        return most, total

    @staticmethod
    def backward(ctx: Any, most: Tensor, total: Tensor) -> tuple[Tensor | None, ...]:
        sums = most.new_empty(len(ctx.arrays[2]) + 1, most.shape[1])
        _credit_pool(*ctx.arrays, raw(most.contiguous()), raw(total.contiguous()), raw(sums))
        return None, sums[:-1].T, sums[-1]


def _fits(other: Tensor, edges: Tensor, weight: Tensor) -> bool:
    in_pairs = edges.dtype == torch.bfloat16 and weight.shape[1] % 4 == 0 and has_bfloat16()
    plain = (
        other.dtype == edges.dtype == weight.dtype
        and (edges.dtype == torch.float or in_pairs)
        and edges.stride(-1) == 1
    )
    return use_kernels(other, edges, weight) and plain and len(weight) >= WIDTH and 2 <= weight.shape[1] <= 16


def _strided(array: np.ndarray) -> np.ndarray:
    """Numba compiles once per memory layout, so every array goes in as a non-contiguous one."""
    return np.lib.stride_tricks.as_strided(array, (*array.shape, 2), (*array.strides, 0))


def _edge_arrays(edges: Tensor, weight: Tensor) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    rows = np.ascontiguousarray(raw(weight.contiguous(), pairs=True).T)
    return _strided(raw(edges, pairs=True)), rows, (0,) * len(rows)


@kernel
def _edge_max(
    nodes: np.ndarray, index: np.ndarray, edges: np.ndarray, weight: np.ndarray, features: tuple, out: np.ndarray
) -> None:
    channels = out.shape[1]
    for first in range(0, len(out), TILE):
        for start in range(0, channels, WIDTH):
            c = min(start, channels - WIDTH)
            rows = load_rows(weight, (0, c), features)
            for i in range(first, min(first + TILE, len(out))):
                most, later = filled(-np.inf), min(i + TILE, len(out) - 1)
                prefetch(nodes, (later, c))
                prefetch(nodes, (min(i + 8 * TILE, len(out) - 1), channels + c))
                prefetch(out, (later, c))
                for j in range(index.shape[1]):
                    prefetch(edges, (later, j, 0, 0))
                    other = load(nodes, (index[i, j, 0], channels + c))
                    most = maximum(add_product(edges, (i, j, 0, 0), rows, other), most)
                store(out, (i, c), maximum(add(most, load(nodes, (i, c))), filled(0)))


@kernel
def _edge_pool(
    bias: np.ndarray, edges: np.ndarray, weight: np.ndarray, features: tuple, most: np.ndarray, total: np.ndarray
) -> None:
    channels = most.shape[1]
    for first in range(0, len(most), TILE):
        for start in range(0, channels, WIDTH):
            c = min(start, channels - WIDTH)
            rows, offset = load_rows(weight, (0, c), features), load(bias, (c,))
            for i in range(first, min(first + TILE, len(most))):
                high = summed = filled(0)
                for j in range(edges.shape[1]):
                    prefetch(edges, (min(i + TILE, len(most) - 1), j, 0, 0))
                    hidden = maximum(add_product(edges, (i, j, 0, 0), rows, offset), filled(0))
                    high, summed = maximum(hidden, high), add(hidden, summed)
                store(most, (i, c), high)
                store(total, (i, c), summed)


@kernel
def _credit_pool(
    bias: np.ndarray,
    edges: np.ndarray,
    weight: np.ndarray,
    features: tuple,
    most: np.ndarray,
    for_most: np.ndarray,
    for_total: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills `out` with the gradient of each row of `weight`, and in its last row with that of the bias."""
    channels, zero = most.shape[1], filled(0)
    for start in range(0, channels, WIDTH):
        c, sums = min(start, channels - WIDTH), np.zeros((len(out), WIDTH), np.float32)
        rows, offset = load_rows(weight, (0, c), features), load(bias, (c,))
        for i in range(len(most)):
            high, for_all = load(most, (i, c)), load(for_total, (i, c))
            for_winner = add(for_all, load(for_most, (i, c)))
            for j in range(edges.shape[1]):
                hidden = add_product(edges, (i, j, 0, 0), rows, offset)
                pull = where_greater(hidden, zero, where_greater(high, hidden, for_all, for_winner), zero)
                high = where_greater(high, hidden, high, filled(np.inf))  # of equal edges, the first wins
                for f in range(len(features)):
                    store(sums, (f, 0), add(load(sums, (f, 0)), multiply(pull, filled(edges[i, j, f, 0]))))
                store(sums, (len(features), 0), add(load(sums, (len(features), 0)), pull))
        for f in range(len(out)):
            store(out, (f, c), load(sums, (f, 0)))
