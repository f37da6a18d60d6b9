"""Returns of new beams: where their rays meet the sure links along the columns of a sweep."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.geometry.surface import take
from pcup.pipeline.beams import Beams
from pcup.pipeline.steps.attributes import with_confidence, with_fields_between
from pcup.pipeline.steps.gap import GAP_MARGIN
from pcup.pipeline.steps.judgement import Links
from pcup.pipeline.study import Study

ROUNDS = 2  # of sliding along a link until the surface is on the ray
SLIDE = 0.25  # of the link's length, at most


def returns_on_rays(study: Study, beams: Beams, rounded: Callable[[Tensor], Tensor]) -> Cloud:
    """Each ray is answered for by the nearer end of its link, and has that end's azimuth."""
    measured, options = study.tile.cloud.select(study.rows.numpy()), study.options
    if study.judgement is None:
        return measured.select(slice(0))
    apex, axes = torch.from_numpy(np.array(study.tile.sensor)), torch.from_numpy(beams.axes)
    local, rings = (study.surface.points - apex) @ axes.T, torch.from_numpy(measured.fields[beams.field].astype(int))
    links, new_rings, share = _crossings(study.judgement.links, rings)
    start, end = take(local, links.starts), take(local, links.ends)
    low, high, near, far = _elevations(start), _elevations(end), start.norm(dim=1), end.norm(dim=1)
    elevation, on_chord = low.lerp(high, share), share * near / (share * near + (1 - share) * far)

    def surface_at(along: Tensor) -> Tensor:
        return start + links.offsets_at(along) @ axes.T

    along = on_chord
    for _ in range(ROUNDS):
        place = surface_at(along)
        slope = (high - low) * near * far / place.square().sum(1)
        along = along + ((elevation - _elevations(place)) / slope).nan_to_num_(0)
        along = along.clamp(on_chord - SLIDE, on_chord + SLIDE).clamp_min(0)
    flat = torch.nn.functional.normalize(start[:, :2], dim=1, eps=1e-300)
    rays = torch.cat([flat * elevation.cos()[:, None], elevation.sin()[:, None]], 1)
    points = rays * surface_at(along).norm(dim=1, keepdim=True)

    is_nearer = (on_chord < 0.5) | ((on_chord == 0.5) & (links.starts < links.ends))
    returns = is_nearer & (on_chord <= links.reach)
    if options.max_gap:
        returns &= (points - start).norm(dim=1) <= GAP_MARGIN * options.max_gap
    rows = returns.nonzero()[:, 0]
    points, pairs = rounded(apex + take(points, rows) @ axes), take(torch.stack([links.starts, links.ends], 1), rows)
    new = with_fields_between(points, study.surface, pairs, take(on_chord, rows), measured, study.tile.treatments)
    new.fields[beams.field][:] = take(new_rings, rows).numpy()
    return with_confidence(new, take(links.confidence_at(on_chord), rows))


def _crossings(links: Links, rings: Tensor) -> tuple[Links, Tensor, Tensor]:
    """Each link once for every beam between its ends, that beam's number, and its share of the angle between them."""
    first, steps = take(rings, links.starts), take(rings, links.ends) - take(rings, links.starts)
    counts = steps.abs() - 1
    link = torch.repeat_interleave(counts)
    number = torch.arange(len(link)) - take(counts.cumsum(0) - counts, link) + 1
    steps = take(steps, link)
    return links.select(link), take(first, link) + number * steps.sign(), number.double() / steps.abs()


def _elevations(local: Tensor) -> Tensor:
    return torch.atan2(local[:, 2], local[:, :2].norm(dim=1))
