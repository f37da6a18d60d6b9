"""Cutting a tile into regions, which are small enough for a processor's cache and never wait for one another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from pcup.geometry.kdtree import tree_cells
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.models.kernels import has_bfloat16
from pcup.pipeline.steps.judgement import LARGE_TILE, Judgement
from pcup.pipeline.steps.shares import whole_quotas
from pcup.pipeline.steps.support import Support
from pcup.pipeline.study import Study

HALO = (NEIGHBOURS, NEIGHBOURS)  # at each of two steps along the graph; benchmarks/seams.py measures the choices
REGION_POINTS = 12_288  # at most; twice that in a large tile in bfloat16. The number of threads has no say in it
SMALLEST_REGION = 256
YIELD, EVEN_YIELD = 16, 4  # a region whose quota is more than this many times the most points is cut smaller
BORDER_NEIGHBOURS = 8  # halo points this near to the region get candidates too, so that FPS leaves no seam
BEYOND_DOUBT = 0.995
FLAT = 1e-5  # thickness over length below which points lie on a line or a plane


@dataclass(frozen=True)
class Region:
    surface: Surface  # its own points, then its halo
    rows: Tensor  # [N] of each point in the tile
    judgement: Judgement | None  # of the whole tile
    judged_rows: Tensor  # [N] of each point in that
    support: Support
    owned: int
    quota: int  # new points to make
    share: Tensor  # [N] new points that each point should give, halo included
    start: int  # the row at which FPS starts
    axes: Tensor  # [1 to 3, 3] the directions in which its points extend

    @property
    def is_owned(self) -> Tensor:
        return torch.arange(len(self.share)) < self.owned

    @property
    def is_whole_cloud(self) -> bool:
        return self.owned == len(self.share)

    @cached_property
    def matters(self) -> Tensor:
        """Mask of the region's own sources, and of those just beside it."""
        near = self.is_owned
        near[self.surface.neighbours[: self.owned, :BORDER_NEIGHBOURS].flatten()] = True
        return near & (self.share > 0)

    def flattened(self, points: Tensor) -> Tensor:
        """A plane stays a plane, and a line a line."""
        if len(self.axes) == 3:
            return points
        centre = self.surface.points.mean(0)
        return centre + (points - centre) @ self.axes.T @ self.axes

    def confidence(self, points: Tensor, sources: Tensor) -> Tensor:
        """The chance that each of the points is on a true surface; NaN without a judge."""
        if self.judgement is None:
            return torch.full((len(points),), torch.nan, dtype=torch.float)
        return self.judgement.confidence(points, take(self.judged_rows, sources))

    def confidence_in_children(self, points: Tensor, sources: Tensor) -> Tensor:
        """`confidence` for children and midpoints. The judge is not asked where it has no doubt of their source."""
        confidence = take(self.support.children, sources)
        if len(rows := (~(confidence > BEYOND_DOUBT)).nonzero()[:, 0]):
            confidence[rows] = self.confidence(take(points, rows), take(sources, rows))
        return confidence

    def is_sure(self, confidence: Tensor) -> Tensor:
        return ~(confidence < (self.judgement.least if self.judgement else 0))


def cut_regions(study: Study, share: Tensor, quota: int) -> list[Callable[[], Region]]:
    """For each region, a function that cuts it out, so that the thread that fills it does that work too."""
    _, options, surface, rows, judgement, support = study

    def cut(core: Tensor, quota: int) -> Region:
        earliest = int(take(rows, core).argmin())  # seed 0 starts at the first row, as the papers do
        start = (earliest + options.seed * 2654435761) % len(core)
        part, picked = (surface, core) if len(core) == len(share) else surface.crop(core, HALO)
        judged = judgement, picked.long(), support.select(picked)
        return Region(
            part, take(rows, picked), *judged, len(core), quota, take(share, picked), start, _axes(part.points)
        )

    own, cores = study.is_owned.nonzero()[:, 0], []
    if len(own) < len(rows):  # without its halo, a tile is in the order of a tree of its own
        own = torch.empty_like(own).index_copy_(0, take(rows, own), own)
    largest_quota = REGION_POINTS * (EVEN_YIELD if options.is_even else YIELD)
    for run in tree_cells(len(own), REGION_POINTS * (1 + (len(own) > LARGE_TILE and has_bfloat16()))):
        core = own[run]
        most = int(len(core) * largest_quota / max(largest_quota, float(take(share, core).sum())))
        cores += [core[part] for part in tree_cells(len(core), max(SMALLEST_REGION, most))]
    quotas = whole_quotas([float(take(share, core).sum()) for core in cores], quota)
    return [partial(cut, core, quota) for core, quota in zip(cores, quotas, strict=True) if quota]


def _axes(points: Tensor) -> Tensor:
    centred = points - points.mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.T
    along = (centred @ axes.T).abs()
    probes = centred[:: len(points) // 64 + 1]
    length = probes.diff(dim=0).norm(dim=1).median()  # of the bulk: a far outlier makes no line of the rest
    return axes[along.amax(0) > FLAT * length]
