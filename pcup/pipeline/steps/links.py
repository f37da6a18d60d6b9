"""Candidates across the gaps where the judge is sure of a surface, such as those between scan lines.

Each measured point covers its own half of its links, so regions need not agree. From one point of a line to the next,
the places on the links shift by the golden ratio. That spreads them evenly, so that FPS needs few to choose from.
"""

import numpy as np
import torch

from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.lines import chord_ends, steps_along
from pcup.geometry.links import square_to
from pcup.geometry.surface import take
from pcup.models.judge.network import STATIONS
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.regions import Region

CANDIDATES = 2.0  # for each new point
GOLDEN, SILVER = (5**0.5 - 1) / 2, 1 + 2**0.5
CLEARANCE = 0.8  # between a measured point and the candidates, in the distances between those


def propose_on_links(found: Candidates, region: Region) -> Candidates:
    if region.judgement is None or not len(region.judgement.links.starts):
        return found
    surface, sources = region.surface, region.matters.nonzero()[:, 0]
    links, which = region.judgement.links.from_points(take(region.judged_rows, sources))
    if not len(which):
        return found
    ends = chord_ends(surface, sources)
    steps = steps_along(sources.numpy(), ends.numpy(), len(surface.points))
    phases = (steps[which.numpy()] + region.start) * GOLDEN % 1

    sources, covered = take(sources, which), links.reach * links.lengths
    total = torch.zeros_like(region.share).index_add_(0, sources, covered)
    part = covered / take(total.maximum(surface.spacing * region.support.is_sheet), sources)
    wanted = (CANDIDATES * take(region.share, sources) * part).clamp_min_(1).numpy()
    link = torch.repeat_interleave(torch.from_numpy(np.ceil(wanted - phases).astype(int)))

    points, confidence = torch.empty(len(link), 3, dtype=torch.double), torch.empty(len(link), dtype=torch.float)
    shapes = links.lengths, links.axes, links.heights, links.confidence, links.reach
    tables = surface.points, sources, take(ends, which), *shapes, points, confidence
    _place(link.numpy(), wanted, phases, *(table.contiguous().numpy() for table in tables))
    return found.proposing(region.flattened(points), take(sources, link), confidence)


@kernel(fastmath=FAST_MATH)
def _place(
    link: np.ndarray,
    wanted: np.ndarray,
    phases: np.ndarray,
    points: np.ndarray,
    sources: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    axes: np.ndarray,
    heights: np.ndarray,
    sureness: np.ndarray,
    reach: np.ndarray,
    out: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Each point is shifted by up to half a step along its source's own line, so that links become strips."""
    number, step, other = 0, 0.0, 0.0
    for n, k in enumerate(link):
        i, number = sources[k], number + 1 if n and link[n - 1] == k else 0
        if not number:
            step, other = _distance(points, i, ends[k, 0]), _distance(points, i, ends[k, 1])
        strip = reach[k] * lengths[k]
        pitch = np.sqrt(step * strip / (wanted[k] + 0.5))
        clearance = min(0.5, np.sqrt(max(0.0, (CLEARANCE * pitch) ** 2 - step * other / 4)) / strip)
        along = reach[k] * (clearance + (1 - clearance) * (number + phases[k]) / wanted[k])
        height, station = _height_at(heights, k, along)
        shift = (number * GOLDEN + 2 * phases[k] * SILVER) % 1 - 0.5
        end, shift = (ends[k, 1], shift * min(1.0, 4 * step / (other + 1e-300))) if shift > 0 else (ends[k, 0], -shift)
        for axis in range(3):
            across = (along * axes[k, 0, axis] + height * axes[k, 2, axis]) * lengths[k]
            out[n, axis] = points[i, axis] + across + shift * (points[end, axis] - points[i, axis])
        confidence[n] = sureness[k, station]


@inlined
def _height_at(heights: np.ndarray, k: int, along: float) -> tuple[float, int]:
    place = along * 2 * STATIONS
    station = min(int(place), STATIONS - 1)
    before = heights[k, station - 1] if station else 0.0
    return before + (place - station) * (heights[k, station] - before), station


@inlined
def _distance(points: np.ndarray, i: int, j: int) -> float:
    return np.sqrt(square_to(points, j, points[i, 0], points[i, 1], points[i, 2]))
