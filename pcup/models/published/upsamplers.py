"""Upsamplers: [N, C] features and their [N, K] neighbours -> [N, ratio, outputs] features of new points."""

import math

import torch
from torch import Tensor, nn

from pcup.models.graph_layers import EdgeConv, mlp

CODE = 0.2  # half the side of the grid of codes


class Upsampler(nn.Module):
    """A subclass is built from (inputs, ratio), and sets `outputs`."""

    outputs: int


class NodeShuffle(EdgeConv, Upsampler):
    """One EdgeConv to ratio x C channels, reshaped."""

    def __init__(self, inputs: int, ratio: int):
        super().__init__(inputs, ratio * inputs)
        self.outputs = inputs

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        return super().forward(h, index).view(len(h), -1, self.outputs)


class MultiBranchGCN(Upsampler):
    """One EdgeConv for each new point."""

    def __init__(self, inputs: int, ratio: int):
        super().__init__()
        self.outputs = inputs
        self.branches = nn.ModuleList(EdgeConv(inputs, inputs) for _ in range(ratio))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        return torch.stack([branch(h, index) for branch in self.branches], 1)


class CloneGCN(Upsampler):
    """One EdgeConv F, again and again: F(h), F(F(h)), ..."""

    def __init__(self, inputs: int, ratio: int):
        super().__init__()
        self.outputs, self.ratio = inputs, ratio
        self.conv = EdgeConv(inputs, inputs)

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        clones = [h]
        for _ in range(self.ratio):
            clones.append(self.conv(clones[-1], index))
        return torch.stack(clones[1:], 1)


class MultiBranchCNN(Upsampler):
    """PU-Net's own: one pointwise branch for each new point."""

    def __init__(self, inputs: int, ratio: int):
        super().__init__()
        self.outputs = 128
        self.branches = nn.ModuleList(mlp(inputs, 256, self.outputs) for _ in range(ratio))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        return torch.stack([branch(h) for branch in self.branches], 1)


class Duplicate(Upsampler):
    """3PU's and PU-GAN's own: copies that differ by a code, a number for two copies and a grid point for more."""

    codes: Tensor

    def __init__(self, inputs: int, ratio: int):
        super().__init__()
        rows = max(side for side in range(1, math.isqrt(ratio) + 1) if ratio % side == 0)
        axes = [torch.linspace(-CODE, CODE, side, dtype=torch.float) for side in (rows, ratio // rows) if side > 1]
        self.register_buffer("codes", torch.cartesian_prod(*axes).view(ratio, -1), persistent=False)
        self.outputs = inputs + len(axes)

    def forward(self, h: Tensor, index: Tensor | None = None) -> Tensor:
        return torch.cat(
            [h[:, None].expand(-1, len(self.codes), -1), self.codes.expand(len(h), -1, -1).to(h.dtype)], -1
        )


UPSAMPLERS: dict[str, type[Upsampler]] = {
    "nodeshuffle": NodeShuffle,
    "multibranch-gcn": MultiBranchGCN,
    "clone-gcn": CloneGCN,
    "multibranch-cnn": MultiBranchCNN,
    "duplicate": Duplicate,
}


def make_upsampler(name: str, inputs: int, ratio: int) -> Upsampler:
    if name not in UPSAMPLERS:
        raise ValueError(f"upsampler must be one of {', '.join(UPSAMPLERS)}, not {name!r}")
    return UPSAMPLERS[name](inputs, ratio)
