"""Candidates on the chords to a point's nearest neighbours. They are all that a wire or a bar can have."""

import torch

from pcup.geometry.lines import chord_ends
from pcup.geometry.surface import take
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.links import GOLDEN
from pcup.pipeline.steps.regions import Region

OTHERS = (1, 2, 3, 4)  # the neighbours that get chords besides the two of a line
ON_LINE, ON_OTHERS = 0.6, 0.2  # candidates on each chord, for each new point that its source lacks
CHOICE = 1.5  # candidates that a source should have for each new point
SHORT_OF_MIDDLE, JITTER = 0.02, 0.1  # in the steps between candidates: the two ends of a chord must not meet


def propose_on_chords(found: Candidates, region: Region) -> Candidates:
    """For the points that have no children, or doubted ones, and whose links leave them short of candidates."""
    is_wanting = found.is_doubted | ~region.support.is_sheet
    if region.judgement is None or not is_wanting.any():
        return found
    lack = region.share - found.counts(region) / CHOICE
    sources = (region.matters & is_wanting & (lack > 0)).nonzero()[:, 0]
    if not len(sources):
        return found
    ends = torch.cat([chord_ends(region.surface, sources), take(region.surface.neighbours, sources)[:, OTHERS]], 1)
    parts = lack.new_tensor([ON_LINE] * 2 + [ON_OTHERS] * len(OTHERS))
    counts = ((take(lack, sources)[:, None] * parts).ceil().long() * (ends != sources[:, None])).flatten()

    chord = torch.repeat_interleave(counts)
    rank = torch.arange(len(chord), dtype=torch.double)
    steps = take(counts.cumsum(0), chord) - rank - SHORT_OF_MIDDLE - JITTER * ((rank + region.start) * GOLDEN).frac()
    sources, points = take(sources, chord // ends.shape[1]), region.surface.points
    along = steps / (2 * take(counts, chord))
    points = take(points, sources).lerp(take(points, take(ends.flatten(), chord)), along[:, None])
    confidence = region.confidence(points, sources)
    sure = region.is_sure(confidence).nonzero()[:, 0]
    return found.proposing(take(points, sure), take(sources, sure), take(confidence, sure))
