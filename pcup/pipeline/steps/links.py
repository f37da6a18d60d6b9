"""New points for scan lines and wires: candidates along their links, thinned by FPS."""

import torch
from torch import Tensor

from pcup.geometry.fps import farthest
from pcup.geometry.surface import take
from pcup.pipeline.options import Options
from pcup.pipeline.steps.regions import Region

CANDIDATES = 2.5  # for each new point
PLASTIC = 1.324717957244746  # its powers step through a square evenly (Roberts' R2 sequence)


def points_on_links(region: Region, options: Options) -> Tensor:
    """[quota, 3] points. Each measured point covers its own half of its links, so regions need not agree."""
    links = region.roles.links
    if links is None or not region.quota:
        return region.surface.points[:0]
    surplus = max(1.0, region.quota / float(region.share[: region.owned].sum()))
    parents = torch.repeat_interleave((CANDIDATES * surplus * region.share).ceil().long())
    steps = torch.arange(len(parents), dtype=torch.double) + region.start + 0.5
    across, along = (steps / PLASTIC).frac().float(), (steps / PLASTIC**2).frac().float()

    reach = links.vectors.norm(dim=-1) / 2
    directions = (links.vectors / (2 * reach[..., None]).clamp_min(1e-30)).flatten(0, 1)
    reach = take(reach if options.max_gap is None else reach.clamp_max(options.max_gap), parents)
    position = across * reach.sum(1) - reach[:, 0]  # negative on the first link, positive on the second
    offsets = take(directions, 2 * parents + (position > 0)) * position.abs()[:, None]
    offsets += take(links.slack, parents) * (along - 0.5)[:, None]

    candidates = take(region.surface.points, parents) + offsets.nan_to_num_(0, 0, 0)
    picks = farthest(
        candidates,
        region.quota,
        gaps=None if options.denoise else offsets.double().square().sum(1),
        weights=None if options.even else 1 / take(links.area, parents),
        counted=parents < region.owned,
    )
    return take(candidates, picks.sort().values)
