"""The unit of work: a region, its halo and its quota of new points. Regions never wait for one another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcup.geometry.frames import NEIGHBOURS
from pcup.geometry.surface import Surface, take
from pcup.threads import spans

HALO = (NEIGHBOURS, NEIGHBOURS)  # two steps along the graph; benchmarks/seams.py measures the choices
CPU_REGION = 24_576  # most points in a region. Fixed, so that the result doesn't depend on the number of threads
GPU_REGION = 1 << 20


@dataclass(frozen=True)
class Region:
    surface: Surface  # its own points, then its halo
    owned: int
    quota: int  # new points to make
    share: Tensor  # [N] new points that each point should give, halo included; 0 where it must not breed
    start: int  # the row at which FPS starts


@dataclass(frozen=True)
class Plan:
    """A region before it is cut out of the whole surface."""

    rows: slice
    quota: int
    offset: int  # new points of the regions before it


def shares(spacing: Tensor, fertile: Tensor, new: int, even: bool, regenerate: bool) -> Tensor:
    """[N] new points that each point should give, `new` in all: the same for each, or what evens out the density."""
    if not even:
        return fertile.double() * (new / int(fertile.sum()))
    area, there = spacing.square() * fertile, 0 if regenerate else 1
    sample = area[:: len(area) // 100_000 + 1] if fertile.float().mean() > 0.01 else area
    wanted = new * len(sample) / len(area)
    density = (wanted + there * len(sample)) / sample.sum()
    for _ in range(12):  # Newton's method from above, on a convex function
        share = (density * sample - there).clamp_min(0)
        density = density - (share.sum() - wanted) / (sample * (share > 0)).sum()
    share = (density * area - there).clamp_min_(0)
    return share.mul_(new / share.sum())


def plan_regions(share: Tensor, new: int) -> list[Plan]:
    """Cuts points in spatial order into regions whose quotas follow `share` and sum to `new` exactly."""
    runs = spans(len(share), CPU_REGION if share.is_cpu else GPU_REGION)
    ends = torch.stack([share[rows].sum() for rows in runs]).cumsum(0)
    offsets = [0, *(ends * (new / ends[-1])).round().long().tolist()]
    return [
        Plan(rows, end - start, start)
        for rows, start, end in zip(runs, offsets, offsets[1:], strict=False)
        if end > start
    ]


def cut_region(whole: Surface, share: Tensor, plan: Plan, start: int) -> tuple[Region, Tensor]:
    """The region, and each of its points' row in `whole`."""
    core = torch.arange(plan.rows.start, plan.rows.stop, device=share.device)
    surface, rows = (whole, core) if len(core) == len(share) else whole.crop(core, HALO)
    return Region(surface, len(core), plan.quota, take(share, rows), start), rows
