"""Layers that several networks share."""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.models import kernels
from pcup.models.kernels import buffer, use_kernels
from pcup.models.kernels.linear import Packed, linear, pack

HAS_ONEDNN = torch.backends.mkldnn.is_available()
ROW_STEP = 256
ROWS = 4096  # that go through a chain of oneDNN's layers together, so that what passes between them stays in the cache


class Linear(nn.Linear):
    """`nn.Linear` on one or more tensors side by side, with an optional ReLU or residual sum after it.

    CPU inference in float32 calls oneDNN, as `torch.compile` would: it fuses those steps, and on AMD processors
    it multiplies twice as fast as PyTorch's default, MKL.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True, relu: bool = False):
        super().__init__(inputs, outputs, bias)
        self.relu = relu
        self.packed: dict[tuple[int, ...], Packed] | None = None  # by the parts' widths, once the weights are final

    def forward(self, *parts: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.packed is not None:
            if (widths := tuple(part.shape[1] for part in parts)) not in self.packed:
                self.packed[widths] = pack(self.weight, self.bias, widths)
            return linear(parts, self.packed[widths], self.relu, residual)
        x = torch.cat([part.to(parts[0].dtype) for part in parts], -1) if parts[1:] else parts[0]
        if use_kernels(x, self.weight) and HAS_ONEDNN and x.dtype == torch.float32:
            fused = torch.ops.mkldnn._linear_pointwise
            if residual is not None and not self.relu:
                return fused.binary(x, residual, self.weight, self.bias, "add")
            y = fused.default(x, self.weight, self.bias, "relu" if self.relu else "none", [], "")
        else:
            y = F.linear(x, self.weight, self.bias)
            y = y.relu_() if self.relu else y
        return y if residual is None else residual + y


def in_bfloat16[Module: nn.Module](network: Module) -> Module:
    """A frozen copy whose layers run on the bfloat16 kernels, if this processor has what they need."""
    if not (kernels.has_bfloat16() and kernels.has_kernels(next(network.parameters()))):
        return network
    twin = copy.deepcopy(network).requires_grad_(False)
    for weight in twin.parameters():
        weight.data = weight.data.bfloat16()
    for layer in twin.modules():
        if isinstance(layer, Linear):
            layer.packed = {}
    return twin


def by_rows(layers: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`layers(*inputs)`, where each row of the result depends only on that row of the inputs."""
    if (
        torch.is_grad_enabled()
        or not use_kernels(inputs[0])
        or inputs[0].dtype != torch.float
        or len(inputs[0]) <= ROWS
    ):
        return layers(*inputs)
    for start in range(0, len(inputs[0]), ROWS):
        part = layers(*(rows[start : start + ROWS] for rows in inputs))
        if not start:
            out = buffer(len(inputs[0]), part.shape[1], dtype=part.dtype)
        out[start : start + ROWS] = part
    return out


def padded(layers: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """`layers(*inputs)` on a round number of rows, since oneDNN generates code anew for every shape."""
    if kernels.has_bfloat16():
        return layers(*inputs)
    count = len(inputs[0])
    if extra := -count % ROW_STEP if count else 1:
        inputs = tuple(F.pad(rows, (0, 0, 0, extra)) for rows in inputs)
    return layers(*inputs)[:count]
