"""Candidates across the gaps where the judge is sure of a surface, such as those between scan lines."""

import torch
from torch import Tensor

from pcup.geometry.surface import take
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.chords import chord_ends, evenly
from pcup.pipeline.steps.regions import Region

CANDIDATES = 2.5  # for each new point


def propose_on_links(found: Candidates, region: Region) -> Candidates:
    """Each measured point covers its own half of its links, so regions need not agree."""
    if region.judgement is None or not len(region.judgement.links.starts):
        return found
    sources = region.matters().nonzero()[:, 0]
    links, which = region.judgement.links.from_points(take(region.judged_rows, sources))
    if not len(which):
        return found
    sources, covered = take(sources, which), links.reach * links.lengths
    total = torch.zeros_like(region.share).index_add_(0, sources, covered)
    part = covered / take(total.maximum(region.surface.spacing * region.support.is_sheet), sources)
    counts = (CANDIDATES * take(region.share, sources) * part).ceil().long().clamp_min_(1)

    link = torch.repeat_interleave(counts)
    number = torch.arange(len(link)) - take(counts.cumsum(0) - counts, link)
    along = ((number + evenly(len(link), region.start, 1)) / take(counts, link) * take(links.reach, link)).float()
    links = links.select(link)
    offsets, confidence = links.offsets_at(along) + _sideways(region, sources, link), links.confidence_at(along)
    sources = take(sources, link)
    return found.proposing(region.flattened(take(region.surface.points, sources) + offsets), sources, confidence)


def _sideways(region: Region, sources: Tensor, link: Tensor) -> Tensor:
    """A shift of up to half a step along the source's own line, so that links become strips."""
    points = region.surface.points
    chords = take(points, chord_ends(region.surface, sources)) - take(points, sources)[:, None]
    lengths = chords.norm(dim=2, keepdim=True)
    chords *= (2 * lengths[:, :1] / lengths).nan_to_num_(0).clamp_max_(1)
    shift = evenly(len(link), region.start, 2) - 0.5
    return take(chords.flatten(0, 1), 2 * link + (shift > 0)) * shift.abs()[:, None]
