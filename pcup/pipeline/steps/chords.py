"""Candidates on the chords to a point's nearest neighbours. They are all that a wire or a bar can have."""

import torch
from torch import Tensor

from pcup.geometry.surface import Surface, take
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.regions import Region

LOOKED_AT = 8
OPPOSITE = -0.5  # cosine of the least angle between the two chords of a line
OTHERS = (1, 2, 3, 4)  # the neighbours that get chords besides
PLASTIC = 1.324717957244746  # its powers step through a square evenly (Roberts' R2 sequence)


def propose_on_chords(found: Candidates, region: Region) -> Candidates:
    """For the points that have no children, or doubted ones, and whose links leave them short of candidates."""
    is_wanting = found.is_doubted | ~region.support.is_sheet
    if region.judgement is None or not is_wanting.any():
        return found
    lack = region.share - found.counts(region) / 1.5
    sources = (region.matters() & is_wanting & (lack > 0)).nonzero()[:, 0]
    if not len(sources):
        return found
    ends = torch.cat([chord_ends(region.surface, sources), take(region.surface.neighbours, sources)[:, OTHERS]], 1)
    stations = (take(lack, sources)[:, None] * torch.tensor([0.6] * 2 + [0.2] * len(OTHERS), dtype=lack.dtype)).ceil()
    stations = (stations.long() * (ends != sources[:, None])).flatten()

    chord = torch.repeat_interleave(stations)
    number = (take(stations.cumsum(0), chord) - torch.arange(len(chord))).double()
    along = (number - 0.02 - 0.1 * evenly(len(chord), region.start, 1)) / (
        2 * take(stations, chord)
    )  # never the middle
    sources = take(sources, chord // ends.shape[1])
    points = take(region.surface.points, sources).lerp(
        take(region.surface.points, take(ends.flatten(), chord)), along[:, None]
    )
    confidence = region.confidence(points, sources)
    sure = region.is_sure(confidence).nonzero()[:, 0]
    return found.proposing(take(points, sure), take(sources, sure), take(confidence, sure))


def chord_ends(surface: Surface, rows: Tensor) -> Tensor:
    """[n, 2] the nearest point, and the nearest on the other side. The point itself stands in where there is none."""
    near = take(surface.neighbours, rows)[:, :LOOKED_AT].long()
    ways = take(surface.points, near) - take(surface.points, rows)[:, None]
    lengths = ways.norm(dim=2)
    is_opposite = (ways * ways[:, :1]).sum(2) < OPPOSITE * lengths * lengths[:, :1]
    opposite = near.gather(1, is_opposite.byte().argmax(1, keepdim=True))[:, 0]
    return torch.stack([near[:, 0], torch.where(is_opposite.any(1), opposite, rows)], 1)


def evenly(count: int, start: int, axis: int) -> Tensor:
    """Numbers between 0 and 1, of which any run is spread evenly. Axes 1 and 2 together spread over a square."""
    return ((torch.arange(count, dtype=torch.double) + start + 0.5) / PLASTIC**axis).frac()
