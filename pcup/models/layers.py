"""Layers that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.models.kernels import use_kernels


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


def rms_norm(h: Tensor) -> Tensor:
    square = torch.linalg.vector_norm(h, dim=-1, keepdim=True, dtype=torch.float32).square()
    return h * torch.rsqrt(square / h.shape[-1] + 1e-4).to(h.dtype)
