"""Cutting a tile into regions, which are small enough for a processor's cache and never wait for one another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from pcup.geometry.kdtree import tree_cells
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.pipeline.options import Options
from pcup.pipeline.steps.roles import Roles
from pcup.pipeline.steps.shares import whole_quotas

HALO = (NEIGHBOURS, NEIGHBOURS)  # two steps along the graph; benchmarks/seams.py measures the choices
REGION_POINTS = 12_288  # at most. Fixed, so that the result doesn't depend on the number of threads
SMALLEST_REGION = 256
YIELD, EVEN_YIELD = 16, 4  # a region whose quota is more than this many times the most points is cut smaller


@dataclass(frozen=True)
class Region:
    surface: Surface  # its own points, then its halo
    rows: Tensor  # [N] of each point in the tile
    roles: Roles
    owned: int
    quota: int  # new points to make
    share: Tensor  # [N] new points that each point should give, halo included
    start: int  # the row at which FPS starts

    @property
    def is_owned(self) -> Tensor:
        return torch.arange(len(self.share)) < self.owned

    @property
    def is_whole_cloud(self) -> bool:
        return self.owned == len(self.share)

    def split(self, mask: Tensor) -> tuple["Region", "Region"]:
        """The work of the points in `mask`, and that of the others."""
        chosen = self.share * mask
        quota = round(self.quota * float(chosen[: self.owned].sum() / self.share[: self.owned].sum()))
        rest = replace(self, quota=self.quota - quota, share=self.share - chosen)
        return replace(self, quota=quota, share=chosen), rest


def cut_regions(
    surface: Surface, rows: Tensor, roles: Roles, share: Tensor, owned: int, quota: int, options: Options
) -> list[Callable[[], Region]]:
    """For each region, a function that cuts it out, so that the thread that fills it does that work too."""

    def cut(core: Tensor, quota: int) -> Region:
        earliest = int(take(rows, core).argmin())  # seed 0 starts at the first row, as the papers do
        start = (earliest + options.seed * 2654435761) % len(core)
        part, picked = (surface, core) if len(core) == len(share) else surface.crop(core, HALO)
        return Region(part, take(rows, picked), roles.select(picked), len(core), quota, take(share, picked), start)

    own, cores = (rows < owned).nonzero()[:, 0], []
    if len(own) < len(rows):  # without its halo, a tile is in the order of a tree of its own
        own = torch.empty_like(own).index_copy_(0, take(rows, own), own)
    largest_quota = REGION_POINTS * (EVEN_YIELD if options.even else YIELD)
    for run in tree_cells(len(own), REGION_POINTS):
        core = own[run]
        most = int(len(core) * largest_quota / max(largest_quota, float(take(share, core).sum())))
        cores += [core[part] for part in tree_cells(len(core), max(SMALLEST_REGION, most))]
    quotas = whole_quotas([float(take(share, core).sum()) for core in cores], quota)
    return [partial(cut, core, quota) for core, quota in zip(cores, quotas, strict=True) if quota]
