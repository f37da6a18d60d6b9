"""3PU, also called MPU (Wang et al. 2019): a cascade of units, trained one after another."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcup.models.graph_layers import DynamicExtractor, full_precision, initialise_xavier, mlp
from pcup.models.grouping import feature_neighbours, nearest_rows, take
from pcup.models.network import RATIO_PER_PASS, BallNetwork
from pcup.models.published.upsamplers import make_upsampler

SKIP = 0.2
SKIP_NEIGHBOURS = 5


@dataclass(frozen=True)
class MPUConfig:
    units: int = 2  # two of 2x, or one of 4x as in PU-GCN's comparison
    k: int = 32
    upsampler: str = "duplicate"

    def __post_init__(self) -> None:
        if self.units not in (1, 2) or not 1 <= self.k <= 128:
            raise ValueError("units must be 1 or 2, and k 1 to 128")


def bilateral_skip(points: Tensor, h: Tensor, earlier_points: Tensor, earlier_h: Tensor) -> Tensor:
    """The earlier unit's features at `points`, weighted by nearness both in space and in features."""
    index = nearest_rows(points, earlier_points, SKIP_NEIGHBOURS)
    theirs = take(earlier_h, index)
    with torch.no_grad():
        pairs = (take(earlier_points, index), points), (theirs, h)
        squares = [(others - own[:, :, None]).square().sum(-1) for others, own in pairs]
        spatial, similar = (-2 * square / (square.amin(-1).mean(-1)[:, None, None] + 1e-12) for square in squares)
    return (theirs * (spatial + similar).softmax(-1)[..., None]).sum(2)


class Unit(nn.Module):
    def __init__(self, config: MPUConfig):
        super().__init__()
        self.extractor = DynamicExtractor(k=config.k)
        self.expand = make_upsampler(config.upsampler, self.extractor.outputs, RATIO_PER_PASS // config.units)
        self.reconstruct = mlp(self.expand.outputs, 128, 128, 64, 3, last_relu=False)

    def forward(self, points: Tensor, earlier: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The new points, and the features [B, N, C] of the given ones."""
        with full_precision(points):
            h = self.extractor(points).view(*points.shape[:2], -1)
            h = h if earlier is None else h + SKIP * bilateral_skip(points, h, *earlier)
        offsets = self.reconstruct(self.expand(h.flatten(0, 1), feature_neighbours(points, 16))).float()
        return (points[:, :, None] + offsets.view(*points.shape[:2], -1, 3)).flatten(1, 2), h


class MPU(BallNetwork):
    architecture = "3pu"
    Config = MPUConfig
    recipe: ClassVar[dict[str, Any]] = {
        **{name: value for name, value in BallNetwork.recipe.items() if name != "epochs"},
        "steps": 30_000,
        "learning_rate": 5e-4,
        "loss": {"chamfer": 50.0, "repulsion": 1.0},
    }

    def __init__(self, config: MPUConfig):
        super().__init__()
        self.config, self.stages = config, config.units
        self.units = nn.ModuleList(Unit(config) for _ in range(config.units))
        initialise_xavier(self)

    def forward(self, patches: Tensor) -> Tensor:
        return self.up_to(patches, self.stages)

    def up_to(self, patches: Tensor, stage: int) -> Tensor:
        earlier = None
        for unit in list(self.units)[:stage]:
            dense, h = unit(patches, earlier)
            patches, earlier = dense, (patches, h)
        return patches
