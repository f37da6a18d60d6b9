"""PU-GAN (Li et al. 2019): an up-down-up generator with self-attention, and its discriminator."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcup.models.graph_layers import DynamicExtractor, SelfAttention, full_precision, initialise_xavier, mlp
from pcup.models.grouping import farthest_rows, take
from pcup.models.network import RATIO_PER_PASS, BallNetwork
from pcup.models.published.upsamplers import Duplicate

WIDTH = 128
SPARE = 2  # extra copies of each point, which FPS removes again


@dataclass(frozen=True)
class PUGANConfig:
    baseline: bool = False  # a single up operator: no attention, no down and up again, no spare points


class Up(nn.Module):
    """[B, N, 128] -> [B, copies x N, 128]."""

    def __init__(self, copies: int, attention: bool):
        super().__init__()
        self.duplicate = Duplicate(WIDTH, copies)
        self.attend = SelfAttention(self.duplicate.outputs) if attention else nn.Identity()
        self.layers = mlp(self.duplicate.outputs, 2 * WIDTH, WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        return self.layers(self.attend(self.duplicate(h.flatten(0, 1)).view(len(h), -1, self.duplicate.outputs)))


class UpDownUp(nn.Module):
    """Goes up, comes down again, and corrects the result by what was lost on the way."""

    def __init__(self, copies: int):
        super().__init__()
        self.first, self.second = Up(copies, attention=True), Up(copies, attention=True)
        self.down = mlp(copies * WIDTH, 2 * WIDTH, WIDTH)

    def forward(self, h: Tensor) -> Tensor:
        dense = self.first(h)
        return dense + self.second(self.down(dense.view(*h.shape[:2], -1)) - h)


class PUGAN(BallNetwork):
    architecture = "pugan"
    Config = PUGANConfig
    recipe: ClassVar[dict[str, Any]] = {
        **BallNetwork.recipe,
        "loss": {"emd": 100.0, "uniform": 10.0, "repulsion": 1.0, "adversarial": 0.5, "l2": 1e-5},
    }

    def __init__(self, config: PUGANConfig):
        super().__init__()
        self.config = config
        self.extractor = DynamicExtractor(growth=24, compressed=48, k=16)
        self.reduce = mlp(self.extractor.outputs, WIDTH)
        self.expand = Up(RATIO_PER_PASS, attention=False) if config.baseline else UpDownUp(RATIO_PER_PASS + SPARE)
        self.reconstruct = mlp(WIDTH, 64, 3, last_relu=False)
        initialise_xavier(self)

    def forward(self, patches: Tensor) -> Tensor:
        with full_precision(patches):
            h = self.extractor(patches).view(*patches.shape[:2], -1)
        dense = self.reconstruct(self.expand(self.reduce(h))).float()
        return dense if self.config.baseline else take(dense, farthest_rows(dense, RATIO_PER_PASS * patches.shape[1]))


class Discriminator(nn.Module):
    """[B, N, 3] patches -> [B] scores, which training pulls to 1 for true patches and to 0 for generated ones."""

    def __init__(self) -> None:
        super().__init__()
        self.first = mlp(3, 32, 64, last_relu=False)
        self.attend = SelfAttention(128)
        self.second = mlp(128, 128, 256, last_relu=False)
        self.score = mlp(256, 256, 1, last_relu=False)
        initialise_xavier(self)

    def forward(self, patches: Tensor) -> Tensor:
        h = self.first(patches)
        h = self.attend(torch.cat([h, h.amax(1, keepdim=True).expand_as(h)], -1))
        return self.score(self.second(h).amax(1)).float()[:, 0]
