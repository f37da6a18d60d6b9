"""Layers that the published networks share. Features are [B * N, C], and neighbours are rows of them."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.models.grouping import feature_neighbours
from pcup.models.kernels.backward import neighbour_max
from pcup.models.layers import Linear

STEM_WIDTH = 24


def mlp(*widths: int, last_relu: bool = True) -> nn.Sequential:
    """Pointwise layers with ReLUs, from widths[0] channels to widths[-1]."""
    layers = [layer for pair in pairwise(widths) for layer in (Linear(*pair), nn.ReLU())]
    return nn.Sequential(*(layers if last_relu else layers[:-1]))


def initialise_xavier(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def max_over_edges(edges: Tensor) -> Tensor:
    """[N, K, C] -> [N, C]."""
    if not (edges.is_cpu and edges.requires_grad):
        return edges.amax(1)
    return neighbour_max(edges.flatten(0, 1), torch.arange(edges.shape[0] * edges.shape[1]).view(edges.shape[:2]))


class EdgeConv(nn.Module):
    """max_j relu(W [h_i, h_j - h_i]), with the product taken per point instead of per edge."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.own = Linear(inputs, outputs)
        self.other = Linear(inputs, outputs, bias=False)

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        other = self.other(h)
        return F.relu(self.own(h) + (neighbour_max(other, index) - other))


class DenseGCN(nn.Module):
    """Three densely connected edge layers, each seeing [h_i, h_j - h_i] and the layers before it."""

    def __init__(self, inputs: int, growth: int):
        super().__init__()
        self.own = Linear(inputs, 3 * growth)
        self.other = Linear(inputs, 3 * growth, bias=False)
        self.dense = nn.ModuleList(Linear(i * growth, growth, bias=False) for i in (1, 2))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        other = self.other(h)
        own, other, rows = (self.own(h) - other).chunk(3, -1), other.chunk(3, -1), index.flatten()
        first, second, third = (
            b.index_select(0, rows).view(*index.shape, -1).add_(a[:, None]) for a, b in zip(own, other, strict=True)
        )
        first = first.relu_()
        edges = torch.cat([first, F.relu(second + self.dense[0](first))], -1)
        return torch.cat([max_over_edges(edges), F.relu(max_over_edges(third + self.dense[1](edges)))], -1)


class DynamicBlock(nn.Module):
    """3PU's dense block: only its first edge layer sees the neighbour, and its last has no ReLU."""

    def __init__(self, inputs: int, growth: int):
        super().__init__()
        self.own = Linear(inputs, 3 * growth)
        self.other = Linear(inputs, growth, bias=False)
        self.dense = nn.ModuleList(Linear(i * growth, growth, bias=False) for i in (1, 2))

    def forward(self, h: Tensor, index: Tensor) -> Tensor:
        other = self.other(h)
        first, second, third = self.own(h)[:, None].chunk(3, -1)
        first = F.relu(first + (other.index_select(0, index.flatten()).view(*index.shape, -1) - other[:, None]))
        edges = torch.cat([first, F.relu(second + self.dense[0](first))], -1)
        return torch.cat([max_over_edges(torch.cat([edges, third + self.dense[1](edges)], -1)), h], -1)


class DynamicExtractor(nn.Module):
    """The feature extractor of 3PU and PU-GAN: four dense blocks, each on neighbours in its own feature space."""

    def __init__(self, growth: int = 12, compressed: int = 24, k: int = 32):
        super().__init__()
        self.k, self.outputs = k, 2 * STEM_WIDTH + 3 * growth
        self.stem = Linear(3, STEM_WIDTH)
        self.blocks = nn.ModuleList(DynamicBlock(width, growth) for width in (STEM_WIDTH, *3 * [compressed]))
        self.compress = nn.ModuleList([nn.Identity()])
        for _ in range(3):
            self.compress.append(Linear(self.outputs, compressed, relu=True))
            self.outputs += compressed + 3 * growth

    def forward(self, patches: Tensor) -> Tensor:
        """[B, N, 3] -> [B * N, outputs]."""
        h = self.stem(patches.flatten(0, 1))
        for compress, block in zip(self.compress, self.blocks, strict=True):
            narrow = compress(h)
            h = torch.cat([block(narrow, feature_neighbours(narrow.view(*patches.shape[:2], -1), self.k)), h], -1)
        return h


class SelfAttention(nn.Module):
    """PU-GAN's attention among all points of a patch, [B, N, C] in and out. It starts as the identity."""

    def __init__(self, width: int):
        super().__init__()
        self.query, self.key, self.value = (Linear(width, c, relu=True) for c in (width // 4, width // 4, width))
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, h: Tensor) -> Tensor:
        return h + self.gamma * F.scaled_dot_product_attention(self.query(h), self.key(h), self.value(h), scale=1.0)


def full_precision(patches: Tensor) -> torch.autocast:
    """For layers that subtract the features of near points, which bfloat16 would leave with few digits."""
    return torch.autocast(patches.device.type, enabled=False)
