"""PU-GCN as the architecture table of its paper gives it (Qian et al., arXiv 1912.03264)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pcup.models.graph_layers import STEM_WIDTH, DenseGCN, DynamicExtractor, EdgeConv, full_precision, mlp
from pcup.models.grouping import feature_neighbours
from pcup.models.layers import Linear
from pcup.models.network import RATIO_PER_PASS, BallNetwork
from pcup.models.published.upsamplers import make_upsampler

K = 16
GROWTHS = (16, 32, 16)  # of the three Inception paths


@dataclass(frozen=True)
class PaperConfig:
    extractor: str = "inception"  # or "dynamic", 3PU's, which the next three settings don't apply to
    blocks: int = 2
    global_pooling: bool = True
    first_dilation: int = 1
    upsampler: str = "nodeshuffle"

    def __post_init__(self) -> None:
        if self.extractor not in ("inception", "dynamic"):
            raise ValueError(f"extractor must be inception or dynamic, not {self.extractor!r}")
        if not (0 <= self.blocks <= 8 and 1 <= self.first_dilation <= 15):
            raise ValueError("blocks must be 0 to 8, and first_dilation 1 to 15")
        if self.extractor == "dynamic" and (self.blocks, self.global_pooling, self.first_dilation) != (2, True, 1):
            raise ValueError("blocks, global_pooling and first_dilation don't apply to the dynamic extractor")


class InceptionDenseGCN(nn.Module):
    """Paths (k, dilation, channels) = (1, 1, 48), (9, 1, 96), (9, 3, 48), a max over channels, and the input."""

    def __init__(self, inputs: int, global_pooling: bool):
        super().__init__()
        self.global_pooling, self.outputs = global_pooling, inputs + 3 * sum(GROWTHS) + global_pooling
        self.paths = nn.ModuleList(DenseGCN(inputs, growth) for growth in GROWTHS)

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        graphs = index[:, :1], index[:, :9], index[:, ::3]
        paths = [path(h, graph) for path, graph in zip(self.paths, graphs, strict=True)]
        return torch.cat([h, *paths, *([h.amax(-1, keepdim=True)] if self.global_pooling else [])], -1)


class PaperPUGCN(BallNetwork):
    architecture = "pugcn-paper"
    Config = PaperConfig
    recipe: ClassVar[dict[str, Any]] = {
        **BallNetwork.recipe,
        "learning_rate": 5e-4,
        "loss": {"chamfer": 1.0, "repulsion": 0.02},
    }

    def __init__(self, config: PaperConfig):
        super().__init__()
        self.config = config
        if config.extractor == "dynamic":
            self.extractor = DynamicExtractor()
            width = self.extractor.outputs
        else:
            self.stem = EdgeConv(3, STEM_WIDTH)
            nn.init.uniform_(self.stem.other.weight, -8, 8)  # neighbours are about 0.1 apart
            self.dense = DenseGCN(STEM_WIDTH, STEM_WIDTH)
            self.blocks, width = nn.ModuleList(), 4 * STEM_WIDTH
            for _ in range(config.blocks):
                self.blocks.append(block := InceptionDenseGCN(width, config.global_pooling))
                width = block.outputs
        self.shuffle = make_upsampler(config.upsampler, width, RATIO_PER_PASS)
        self.compress = mlp(self.shuffle.outputs, 256, 128)
        self.reconstruct = nn.Sequential(Linear(128, 64), nn.LeakyReLU(0.2), Linear(64, 3))

    def forward(self, patches: Tensor) -> Tensor:
        spatial = feature_neighbours(patches, K * self.config.first_dilation)
        with full_precision(patches):
            h = self.extractor(patches) if self.config.extractor == "dynamic" else self._inception(patches, spatial)
        offsets = self.reconstruct(self.compress(self.shuffle(h, spatial[:, :K]))).float()
        return (patches[:, :, None] + 0.05 * offsets.view(len(patches), -1, RATIO_PER_PASS, 3)).flatten(1, 2)

    def _inception(self, patches: Tensor, spatial: Tensor) -> Tensor:
        batch, n, _ = patches.shape
        h = self.stem(patches.flatten(0, 1), spatial[:, :: self.config.first_dilation])
        h = torch.cat([h, self.dense(h, feature_neighbours(h.view(batch, n, -1), K))], -1)
        for block in self.blocks:
            h = block(h, feature_neighbours(h.view(batch, n, -1), 27))
        return h
