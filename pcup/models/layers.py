"""Layers that several networks share."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.models.kernels import floats, use_kernels

EPSILON = 1e-4
ROW_STEP = 256
ROWS = 4096  # that go through a chain of layers together, so that what passes between them stays in the cache


class Linear(nn.Linear):
    """`nn.Linear`, with an optional ReLU or residual sum after it.

    CPU inference calls oneDNN, as `torch.compile` would: it fuses those steps, and on AMD processors
    it multiplies twice as fast as PyTorch's default, MKL.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True, relu: bool = False):
        super().__init__(inputs, outputs, bias)
        self.relu = relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if use_kernels(x, self.weight) and torch.backends.mkldnn.is_available() and x.dtype == torch.float32:
            fused = torch.ops.mkldnn._linear_pointwise
            if residual is not None and not self.relu:
                return fused.binary(x, residual, self.weight, self.bias, "add")
            y = fused.default(x, self.weight, self.bias, "relu" if self.relu else "none", [], "")
        else:
            y = F.linear(x, self.weight, self.bias)
            y = F.relu(y) if self.relu else y
        return y if residual is None else residual + y


def by_rows(layers: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`layers(*inputs)`, where each row of the result depends only on that row of the inputs."""
    if torch.is_grad_enabled() or not use_kernels(inputs[0]) or len(inputs[0]) <= ROWS:
        return layers(*inputs)
    for start in range(0, len(inputs[0]), ROWS):
        part = layers(*(rows[start : start + ROWS] for rows in inputs))
        if not start:
            out = floats(len(inputs[0]), part.shape[1])
        out[start : start + ROWS] = part
    return out


def padded(layers: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`layers(*inputs)` on a round number of rows, since oneDNN generates code anew for every shape."""
    count = len(inputs[0])
    if extra := -count % ROW_STEP if count else 1:
        inputs = tuple(F.pad(rows, (0, 0, 0, extra)) for rows in inputs)
    return layers(*inputs)[:count]


def rms_norm(h: Tensor) -> Tensor:
    """[N, C] rows, each scaled to a root mean square of 1."""
    if use_kernels(h) and h.dtype == torch.float32:
        out = floats(*h.shape)
        _rms_norm(h.detach().contiguous().numpy(), out.numpy())
        return out
    square = torch.linalg.vector_norm(h, dim=-1, keepdim=True, dtype=torch.float32).square()
    return h * torch.rsqrt(square / h.shape[-1] + EPSILON).to(h.dtype)


@kernel(fastmath=FAST_MATH)
def _rms_norm(h: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(h)):
        square = np.float32(0)
        for c in range(h.shape[1]):
            square += h[i, c] * h[i, c]
        factor = np.float32(1 / np.sqrt(square / h.shape[1] + EPSILON))
        for c in range(h.shape[1]):
            out[i, c] = h[i, c] * factor
