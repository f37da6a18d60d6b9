"""RMS normalisation without weights, with a CPU kernel for each direction."""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.simd import WIDTH, add, filled, load, multiply, store, subtract, total
from pcup.models import kernels
from pcup.models.kernels import KERNEL_TYPES, buffer, raw, use_kernels

EPSILON = 1e-4


def rms_norm(h: Tensor) -> Tensor:
    """[N, C] rows, each scaled to a root mean square of 1."""
    if kernels.has_kernels(h) and h.dtype in KERNEL_TYPES and h.shape[1] % WIDTH == 0:
        return _normalised(h) if use_kernels(h) else _RmsNorm.apply(h.contiguous())
    square = torch.linalg.vector_norm(h, dim=-1, keepdim=True, dtype=torch.float32).square()
    return h * torch.rsqrt(square / h.shape[-1] + EPSILON).to(h.dtype)


def _normalised(h: Tensor) -> Tensor:
    out = buffer(*h.shape, dtype=h.dtype)
    _normalise(raw(h.contiguous()), raw(out))
    return out


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor) -> Tensor:
        ctx.save_for_backward(h)
        return _normalised(h)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (h,) = ctx.saved_tensors
        _credit_rows(raw(h), raw(gradient.contiguous()), raw(out := torch.empty_like(h)))
        return out


@inlined
def _mean_product(a: np.ndarray, b: np.ndarray, i: int) -> Any:
    products = filled(0)
    for c in range(0, a.shape[1], WIDTH):
        products = add(products, multiply(load(a, (i, c)), load(b, (i, c))))
    return total(products) / f32(a.shape[1])


@kernel(fastmath=FAST_MATH)
def _normalise(h: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(h)):
        factor = filled(f32(1) / np.sqrt(_mean_product(h, h, i) + f32(EPSILON)))
        for c in range(0, h.shape[1], WIDTH):
            store(out, (i, c), multiply(load(h, (i, c)), factor))


@kernel(fastmath=FAST_MATH)
def _credit_rows(h: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(h)):
        square = _mean_product(h, h, i) + f32(EPSILON)
        factor, along = filled(f32(1) / np.sqrt(square)), filled(_mean_product(h, gradient, i) / square)
        for c in range(0, h.shape[1], WIDTH):
            store(out, (i, c), multiply(subtract(load(gradient, (i, c)), multiply(load(h, (i, c)), along)), factor))
