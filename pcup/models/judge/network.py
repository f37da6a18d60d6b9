"""The judge's three small networks. They see only the measured points, so one judge serves every upsampling network."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcup.models.judge.features import CANDIDATE_FEATURES, LINK_FEATURES, POINT_FEATURES
from pcup.models.layers import Linear
from pcup.models.network import Network

POINT_ANSWERS = 3
STATIONS = 4  # evenly along the near half of a link: each end answers for its own half


@dataclass(frozen=True)
class JudgeConfig:
    link_width: int = 128
    link_layers: int = 3
    width: int = 64
    context: int = 24


def _layers(*widths: int) -> nn.Sequential:
    hidden = (Linear(a, b, relu=True) for a, b in pairwise(widths[:-1]))
    return nn.Sequential(*hidden, Linear(widths[-2], widths[-1]))


class Judge(Network):
    architecture = "judge"
    Config = JudgeConfig
    recipe: ClassVar[dict[str, Any]] = {"steps": 4000, "learning_rate": 6e-3, "pool_size": 64, "pool_reuse": 5}

    def __init__(self, c: JudgeConfig):
        super().__init__()
        self.config = c
        self.link_layers = _layers(LINK_FEATURES, *[c.link_width] * c.link_layers, 2 * STATIONS)
        self.point_layers = _layers(POINT_FEATURES, 2 * c.width, c.width, c.context)
        self.candidate_layers = _layers(c.context + CANDIDATE_FEATURES, c.width, c.width, 1)

    def links(self, features: Tensor) -> Tensor:
        """The surface's height above each station, in the link's lengths, and then the log-odds that it is there."""
        height, odds = self.link_layers(features).float().chunk(2, -1)
        return torch.cat([0.05 * height, odds], -1)

    def points(self, features: Tensor) -> Tensor:
        """[N, context]. It starts with the log-odds of a real shortest chord, a sheet around it, and right children."""
        return self.point_layers(features).float()

    def candidates(self, context: Tensor, features: Tensor) -> Tensor:
        """The log-odds that each candidate is on a true surface, given the `context` of its source."""
        first, *others = self.candidate_layers
        return reduce(lambda h, layer: layer(h), others, first(context, features)).float()[:, 0]
