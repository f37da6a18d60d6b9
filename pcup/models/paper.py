"""PU-GCN as the architecture table of its paper gives it (Qian et al., arXiv 1912.03264)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.geometry.frames import BROOD
from pcup.models.layers import Linear
from pcup.models.network import BallNetwork


@dataclass(frozen=True)
class PaperConfig:
    pass


def feature_neighbours(x: Tensor, k: int) -> Tensor:
    """[B, N, C] -> [B * N, k] rows of the flattened batch, nearest first, without the point itself."""
    batch, n, _ = x.shape
    with torch.autocast(x.device.type, enabled=False):
        x = x.detach().float()
        x = x - x.mean(1, keepdim=True)
        score = 2 * x @ x.mT - x.square().sum(-1)[:, None] - 1e30 * torch.eye(n, device=x.device)
    return (score.topk(k).indices + n * torch.arange(batch, device=x.device)[:, None, None]).flatten(0, 1)


class EdgeConv(nn.Module):
    """max_j relu(W [h_i, h_j - h_i]), with the product taken per point instead of per edge."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.own = Linear(inputs, outputs)
        self.other = Linear(inputs, outputs, bias=False)

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        other = self.other(h)
        return F.relu(self.own(h) - other + F.embedding_bag(index, other, mode="max"))


class DenseGCN(nn.Module):
    """Three densely connected edge layers, each seeing [h_i, h_j - h_i] and the layers before it."""

    def __init__(self, inputs: int, growth: int):
        super().__init__()
        self.own = Linear(inputs, 3 * growth)
        self.other = Linear(inputs, 3 * growth, bias=False)
        self.dense = nn.ModuleList(Linear(i * growth, growth, bias=False) for i in (1, 2))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        other = self.other(h)
        first, *rest = ((self.own(h) - other)[:, None] + F.embedding(index, other)).chunk(3, -1)
        edges = F.relu(first)
        for term, layer in zip(rest, self.dense, strict=True):
            edges = torch.cat([edges, F.relu(term + layer(edges))], -1)
        return edges.amax(1)


class InceptionDenseGCN(nn.Module):
    """Paths (k, dilation, channels) = (1, 1, 48), (9, 1, 96), (9, 3, 48), a max over channels, and the input."""

    def __init__(self, inputs: int):
        super().__init__()
        self.paths = nn.ModuleList(DenseGCN(inputs, growth) for growth in (16, 32, 16))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        graphs = index[:, :1], index[:, :9], index[:, ::3]
        paths = [path(h, graph) for path, graph in zip(self.paths, graphs, strict=True)]
        return torch.cat([h, *paths, h.amax(-1, keepdim=True)], -1)


class PaperPUGCN(BallNetwork):
    architecture = "pugcn-paper"
    Config = PaperConfig

    def __init__(self, config: PaperConfig):
        super().__init__()
        self.config = config
        self.stem = EdgeConv(3, 24)
        self.dense = DenseGCN(24, 24)
        self.blocks = nn.ModuleList(InceptionDenseGCN(width) for width in (96, 289))
        self.shuffle = EdgeConv(482, BROOD * 482)
        self.compress = nn.Sequential(Linear(482, 256), nn.ReLU(), Linear(256, 128), nn.ReLU())
        self.reconstruct = nn.Sequential(Linear(128, 64), nn.LeakyReLU(0.2), Linear(64, 3))
        nn.init.uniform_(self.stem.other.weight, -8, 8)  # neighbours are about 0.1 apart

    def forward(self, patches: Tensor) -> Tensor:
        batch, n, _ = patches.shape
        spatial = feature_neighbours(patches, 16)
        h = self.stem(patches.flatten(0, 1), spatial)
        h = torch.cat([h, self.dense(h, feature_neighbours(h.view(batch, n, -1), 16))], -1)
        for block in self.blocks:
            h = block(h, feature_neighbours(h.view(batch, n, -1), 27))
        h = self.shuffle(h, spatial).view(batch, n, BROOD, -1)  # NodeShuffle
        return (patches[:, :, None] + 0.05 * self.reconstruct(self.compress(h)).float()).flatten(1, 2)
