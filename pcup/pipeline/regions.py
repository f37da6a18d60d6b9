"""The unit of work: a region, its halo and its quota of new points. Regions never wait for one another."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pcup.geometry.frames import NEIGHBOURS
from pcup.geometry.surface import Surface, take
from pcup.pipeline.options import Options
from pcup.pipeline.roles import Roles
from pcup.threads import spans

HALO = (NEIGHBOURS, NEIGHBOURS)  # two steps along the graph; benchmarks/seams.py measures the choices
CPU_REGION = 12_288  # most points in a region. Fixed, so that the result doesn't depend on the number of threads
GPU_REGION = 1 << 20
SMALLEST_REGION = 256
YIELD, EVEN_YIELD = 16, 4  # a region whose quota is more than this many times the most points is cut smaller
LEAST_SHARE = 1e-9  # where the cloud is dense enough already, yet may breed


@dataclass(frozen=True)
class Region:
    surface: Surface  # its own points, then its halo
    roles: Roles
    owned: int
    quota: int  # new points to make
    share: Tensor  # [N] new points that each point should give, halo included; 0 where it must not breed
    start: int  # the row at which FPS starts
    options: Options

    def split(self, mask: Tensor) -> tuple["Region", "Region"]:
        """The work of the points in `mask`, and that of the others."""
        chosen = self.share * mask
        quota = round(self.quota * float(chosen[: self.owned].sum() / self.share[: self.owned].sum()))
        return replace(self, quota=quota, share=chosen), replace(
            self, quota=self.quota - quota, share=self.share - chosen
        )


@dataclass(frozen=True)
class Plan:
    """A region before it is cut out of the whole surface."""

    rows: slice
    quota: int
    offset: int  # new points of the regions before it


def shares(area: Tensor | None, fertile: Tensor, owned: Tensor, new: int, regenerate: bool) -> Tensor:
    """[N] new points that each point should give, `new` over the owned ones: alike, or by area for an even density."""
    if area is None:
        return fertile.double() * (new / int((fertile & owned).sum()))
    counted, there = area[fertile & owned], 0 if regenerate else 1
    density = (new + there * len(counted)) / counted.sum()
    for _ in range(8):  # Newton's method from above, on a convex function
        share = (density * counted - there).clamp_min_(0)
        density = density - (share.sum() - new) / (counted * (share > 0)).sum()
    share = (density * area - there).clamp_min_(LEAST_SHARE) * fertile
    return share.mul_(new / share[owned].sum())


def plan_regions(share: Tensor, new: int, even: bool) -> list[Plan]:
    """Cuts points in spatial order into regions whose quotas follow `share` and sum to `new` exactly."""
    most = CPU_REGION if share.is_cpu else GPU_REGION
    largest_quota = most * (EVEN_YIELD if even else YIELD)
    runs = [
        slice(run.start + part.start, run.start + part.stop)
        for run in spans(len(share), most)
        for part in spans(run.stop - run.start, _points_for(share[run], largest_quota))
    ]
    ends = torch.stack([share[rows].sum() for rows in runs]).cumsum(0)
    offsets = [0, *(ends * (new / ends[-1])).round().long().tolist()]
    return [
        Plan(rows, end - start, start)
        for rows, start, end in zip(runs, offsets, offsets[1:], strict=False)
        if end > start
    ]


def cut_region(
    whole: Surface, roles: Roles, share: Tensor, core: Tensor, quota: int, start: int, options: Options
) -> tuple[Region, Tensor]:
    """The region that owns the rows `core`, and each of its points' row in `whole`."""
    surface, rows = (whole, core) if len(core) == len(share) else whole.crop(core, HALO)
    return Region(surface, roles.select(rows), len(core), quota, take(share, rows), start, options), rows


def _points_for(share: Tensor, quota: int) -> int:
    return max(SMALLEST_REGION, int(len(share) * quota / max(quota, float(share.sum()))))
