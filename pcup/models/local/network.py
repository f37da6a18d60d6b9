"""PU-GCN in local frames: Inception DenseGCN, NodeShuffle, then a refiner on the new points."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcup.geometry.surface import NEIGHBOURS
from pcup.models.kernels import backward
from pcup.models.kernels.aggregation import edge_max, edge_pool
from pcup.models.kernels.norm import rms_norm
from pcup.models.layers import Linear, by_rows
from pcup.models.local.feature_kernels import CHILD_EDGE_FEATURES, EDGE_FEATURES, FAMILIES
from pcup.models.local.features import Graph, build_graph, child_neighbours, first_four, place_children
from pcup.models.network import RATIO_PER_PASS, LocalNetwork

DILATIONS = (1, 3)
POOLED_EDGES = 20  # edges that the embedding pools over
LISTED_EDGES = 8  # edges that it also sees one by one


@dataclass(frozen=True)
class LocalConfig:
    width: int = 96
    growth: int = 32
    blocks: int = 2
    child_width: int = 48
    rounds: int = 2
    k: int = 10
    child_k: int = 8

    def __post_init__(self) -> None:
        if not (0 < self.k * max(DILATIONS) <= NEIGHBOURS and 0 < self.child_k < FAMILIES * RATIO_PER_PASS):
            raise ValueError(
                f"k must be 1 to {NEIGHBOURS // max(DILATIONS)}, and child_k 1 to {FAMILIES * RATIO_PER_PASS - 1}"
            )


class EdgeConv(nn.Module):
    """max_j relu(A h_i + B h_j + E e_ij): the wide products run per point, not per edge."""

    def __init__(self, inputs: int, outputs: int, edge_features: int):
        super().__init__()
        self.nodes = Linear(inputs, 2 * outputs)
        self.edges = nn.Linear(edge_features, outputs, bias=False)

    def forward(self, features: list[Tensor], index: Tensor, edges: Tensor) -> Tensor:
        nodes = by_rows(self.nodes, *features)
        return edge_max(nodes, index, edges, self.edges.weight)


class Mix(nn.Module):
    """Residual two-layer MLP that folds gathered features back into the stream."""

    def __init__(self, inputs: int, width: int):
        super().__init__()
        self.hidden = Linear(inputs, 2 * width, relu=True)
        self.out = Linear(2 * width, width)

    def forward(self, h: Tensor, features: list[Tensor]) -> Tensor:
        return by_rows(lambda h, *parts: self.out(self.hidden(*parts), residual=h), h, *features)


class InceptionDenseGCN(nn.Module):
    """Two densely connected GCN branches over one graph, at dilations 1 and 3."""

    def __init__(self, c: LocalConfig):
        super().__init__()
        self.k = c.k
        self.branches = nn.ModuleList(
            nn.ModuleList(EdgeConv(c.width + i * c.growth, c.growth, EDGE_FEATURES) for i in range(2))
            for _ in DILATIONS
        )
        self.mix = Mix(c.width + 2 * len(DILATIONS) * c.growth, c.width)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        features = [rms_norm(h)]
        for dilation, branch in zip(DILATIONS, self.branches, strict=True):
            pick = slice(dilation - 1, dilation * self.k, dilation)
            first, second = branch.children()
            index, edges = graph.neighbours[:, pick], graph.edges[:, pick]
            near = first(features[:1], index, edges)
            features += [near, second([features[0], near], index, edges)]
        return self.mix(h, features)


class Refiner(nn.Module):
    """One round in which each new point looks at the new points around it, and moves."""

    def __init__(self, c: LocalConfig):
        super().__init__()
        self.conv = EdgeConv(c.child_width, c.child_width, CHILD_EDGE_FEATURES)
        self.mix = Mix(2 * c.child_width + 3, c.child_width)
        self.move = Linear(c.child_width, 3)

    def forward(self, h: Tensor, offsets: Tensor, index: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        own = rms_norm(h)
        h = self.mix(h, [own, self.conv([own], index, edges), 3 * offsets])
        return h, 0.1 * self.move(h).float()


class LocalPUGCN(LocalNetwork):
    architecture = "pugcn"
    Config = LocalConfig
    suits_bfloat16 = True
    fan: Tensor

    def __init__(self, c: LocalConfig):
        super().__init__()
        self.config = c
        self.embed_edges = nn.Linear(EDGE_FEATURES, c.width // 2)
        self.embed_nearest = Linear(LISTED_EDGES * 4 + 1, c.width // 2, relu=True)
        self.embed = Linear(3 * (c.width // 2), c.width)
        self.blocks = nn.ModuleList(InceptionDenseGCN(c) for _ in range(c.blocks))
        self.shuffle_conv = EdgeConv(c.width, c.width, EDGE_FEATURES)
        self.shuffle = Linear(2 * c.width, RATIO_PER_PASS * c.child_width)
        self.place = Linear(c.child_width, 3)
        refiners = [Refiner(c) for _ in range(c.rounds)]
        self.refiners = nn.ModuleList(refiners)
        angles = torch.tensor([1.05, 3.14, 5.24], dtype=torch.float)
        fan = 0.3 * torch.stack([angles.cos(), angles.sin(), 0 * angles], -1)  # where children 1 to 3 start
        self.register_buffer("fan", F.pad(fan, (0, 0, 1, 0)), persistent=False)
        for head in [self.place, *(refiner.move for refiner in refiners)]:
            nn.init.normal_(head.weight, std=0.01)
            nn.init.zeros_(head.bias)

    def forward(self, points: Tensor, index: Tensor, keep: Tensor) -> Tensor:
        return self.from_graph(points, build_graph(points, index, self.embed.weight.dtype), keep)

    def from_graph(self, points: Tensor, graph: Graph, keep: Tensor) -> Tensor:
        c, n = self.config, len(points)
        pooled = edge_pool(graph.edges[:, :POOLED_EDGES], self.embed_edges.weight, self.embed_edges.bias)
        h = by_rows(self._embedding, *pooled, graph.edges, keep)
        for block in self.blocks:
            h = block(h, graph)
        h = rms_norm(h)
        gathered = self.shuffle_conv([h], graph.neighbours[:, : c.k], graph.edges[:, : c.k])
        h = by_rows(self.shuffle, h, gathered).reshape(n * RATIO_PER_PASS, -1)  # NodeShuffle

        free = F.pad((1 - keep).expand(n, 3), (0, 3 * (RATIO_PER_PASS - 1)), value=1.0).view(n, RATIO_PER_PASS, 3)
        offsets = free * (self.fan + 0.2 * self.place(h).float().reshape(n, RATIO_PER_PASS, 3))
        children = place_children(points, graph, offsets)
        index = child_neighbours(children.detach(), graph, c.child_k)
        for refiner in self.refiners:
            h, move = refiner(h, offsets.view(-1, 3), index, backward.child_edges(children, graph, index))
            offsets = offsets + free * move.reshape(n, RATIO_PER_PASS, 3)
            children = place_children(points, graph, offsets)
        return children

    def _embedding(self, most: Tensor, total: Tensor, edges: Tensor, keep: Tensor) -> Tensor:
        nearest = self.embed_nearest(first_four(edges[:, :LISTED_EDGES]), keep)
        return self.embed(most, total * (2 / POOLED_EDGES), nearest)
