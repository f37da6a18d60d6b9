"""Sharing a quota of new points among the measured ones: alike, or by area for an even density."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pcup.pipeline.options import Options
from pcup.pipeline.steps.support import Support

LEAST_SHARE = 1e-9  # of a source where the cloud is dense enough already


def share_quota(quota: int, support: Support, owned: Tensor, options: Options) -> Tensor:
    """[N] new points that each point should give. Those of the `owned` points sum to `quota`."""
    claims = support.claims
    is_source = claims > 0
    if not options.is_even:
        return claims * (quota / claims[owned].sum())
    if options.wanted_density:
        share = lack_of_density(support, options).clamp_min_(LEAST_SHARE) * is_source
        return share * (quota / share[owned].sum())
    staying = torch.full_like(support.area, not options.denoise)
    return even_shares(support.area, staying, is_source & owned, quota) * is_source


def lack_of_density(support: Support, options: Options) -> Tensor:
    """[N] new points that each point's part of the surface needs, to have the wanted density."""
    assert options.wanted_density
    along = support.step * options.wanted_density**0.5  # points that its piece of a line needs
    wanted = torch.maximum(along, (support.area - support.step.square()) * options.wanted_density)
    if options.denoise:
        return wanted.clamp_min(1) * (support.claims > 0)
    # A crowded line does nothing for the gap beside it.
    counts_as = torch.where(support.is_sheet, 1, along.clamp_max(1))
    return (wanted - counts_as).clamp_min(0) * (support.claims > 0)


def even_shares(area: Tensor, staying: Tensor, counted: Tensor, quota: int) -> Tensor:
    """What each piece of surface lacks of one density, which is such that the `counted` pieces lack `quota` in all."""
    areas, there = area[counted], staying[counted]
    density = (quota + there.sum()) / areas.sum()
    for _ in range(8):  # Newton's method from above, on a convex function
        share = (density * areas - there).clamp_min_(0)
        density = density - (share.sum() - quota) / (areas * (share > 0)).sum()
    share = (density * area - staying).clamp_min_(LEAST_SHARE)
    return share.mul_(quota / share[counted].sum())


def whole_quotas(shares: Sequence[float], total: int) -> list[int]:
    """Whole numbers in proportion to the shares, which sum to `total` exactly."""
    ends = np.cumsum(shares)
    return list(np.diff(np.rint(ends / ends[-1] * total).astype(int), prepend=0).tolist())
