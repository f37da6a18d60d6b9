"""PU-Net (Yu et al. 2018): PointNet++ features at four scales, then one branch for each new point."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcup.models.graph_layers import initialise_xavier, max_over_edges, mlp
from pcup.models.grouping import ball_rows, farthest_rows, feature_neighbours, nearest_rows, take
from pcup.models.network import RATIO_PER_PASS, BallNetwork
from pcup.models.published.upsamplers import make_upsampler

LEVELS = ((0.05, 32), (0.1, 64), (0.2, 128), (0.3, 256))  # radius and width, on N, N/2, N/4 and N/8 points
GROUP = 32
REDUCED = 64


@dataclass(frozen=True)
class PUNetConfig:
    upsampler: str = "multibranch-cnn"


class SetAbstraction(nn.Module):
    """The maximum of an MLP over the points in a ball around each centre."""

    def __init__(self, inputs: int, radius: float, width: int):
        super().__init__()
        self.radius = radius
        self.layers = mlp(3 + inputs, width, width, 2 * width)

    def forward(self, centres: Tensor, points: Tensor, h: Tensor) -> Tensor:
        index = ball_rows(centres, points, self.radius, GROUP)
        edges = torch.cat([take(points, index) - centres[:, :, None], take(h, index)], -1)
        return max_over_edges(self.layers(edges.flatten(0, 1))).view(*centres.shape[:2], -1)


def interpolate(h: Tensor, known: Tensor, wanted: Tensor) -> Tensor:
    """Features of the `known` points at the `wanted` ones, from the three nearest by inverse squared distance."""
    index = nearest_rows(wanted, known, 3)
    weights = 1 / (take(known, index) - wanted[:, :, None]).square().sum(-1, keepdim=True).clamp_min(1e-10)
    return (take(h, index) * (weights / weights.sum(2, keepdim=True))).sum(2)


class PUNet(BallNetwork):
    architecture = "punet"
    Config = PUNetConfig
    recipe: ClassVar[dict[str, Any]] = {
        **BallNetwork.recipe,
        "epochs": 120,
        "loss": {"emd": 100.0, "emd_squared": True, "repulsion": 1.0, "repulsion_form": "gaussian", "l2": 1e-5},
    }

    def __init__(self, config: PUNetConfig):
        super().__init__()
        self.config = config
        widths = [0, *(2 * width for _, width in LEVELS)]
        self.levels = nn.ModuleList(SetAbstraction(c, *level) for c, level in zip(widths[:-1], LEVELS, strict=True))
        self.reduce = nn.ModuleList([nn.Identity(), *(mlp(width, REDUCED) for width in widths[2:])])
        self.expand = make_upsampler(config.upsampler, 3 + len(LEVELS) * REDUCED, RATIO_PER_PASS)
        self.reconstruct = mlp(self.expand.outputs, 64, 3, last_relu=False)
        initialise_xavier(self)

    def forward(self, patches: Tensor) -> Tensor:
        size = patches.shape[1]
        spread = take(patches, farthest_rows(patches, (size + 1) // 2))  # each prefix is an FPS sample too
        points, h, features = patches, patches[..., :0], [patches]
        for depth, (level, reduce) in enumerate(zip(self.levels, self.reduce, strict=True)):
            centres = spread[:, : max(1, size >> depth)] if depth else patches
            points, h = centres, level(centres, points, h)
            features.append(reduce(interpolate(h, centres, patches)) if depth else h)
        h = self.expand(torch.cat(features, -1).flatten(0, 1), feature_neighbours(patches, 16))
        return self.reconstruct(h).float().view(len(patches), -1, 3)
