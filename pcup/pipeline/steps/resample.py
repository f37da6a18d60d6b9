"""Meeting a region's quota exactly: midpoints where its candidates are too few, and FPS where they are too many."""

import math

import torch
from torch import Tensor

from pcup.geometry.fps import farthest, follow_density
from pcup.geometry.nearby import NEARBY, squares_to_nearby
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.pipeline.options import Options
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.regions import Region
from pcup.pipeline.steps.support import PITCH

MIN_DEMAND_FOR_MIDPOINTS = 1.25  # for an even density
MOST_EXTRA = 1.3  # times its share that a source may give, where others have too few candidates
ROUNDING = 1e-9
MIDPOINT_NEIGHBOURS = 6
TIE_BREAK = (1.0, 0.618034, 0.414214)  # a direction that orders points alike in every region


def resample(found: Candidates, region: Region, options: Options) -> tuple[Tensor, Tensor]:
    """The region's [quota, 3] new points, and their confidence."""
    if not options.is_even:
        found = _within_shares(found, region)
    elif found.passes and not region.is_whole_cloud:
        wanting = (found.demand > MIN_DEMAND_FOR_MIDPOINTS) & found.matter_to(region)
        if len(ends := wanting.nonzero()[:, 0]):
            found = _with_midpoints(found, ends, _tree_around(found, ends, region), region, 0)
    while (short := found.shortfall(region)) > 0:
        found = _filled(found.all_settled(), short, region, options)
    if short < 0:
        found = _thinned(found, int(found.owned_by(region)[found.settled :].sum()) + short, region, options)
    rows = found.measured + found.owned_by(region)[found.measured :].nonzero()[:, 0]
    return take(found.points, rows), take(found.confidence, rows)


def _within_shares(found: Candidates, region: Region) -> Candidates:
    """FPS among the candidates of the sources that have more than their share. The others keep all of theirs."""
    is_spare = found.demand[found.settled :] < 1 - ROUNDING
    is_contested = torch.zeros_like(found.is_doubted).index_fill_(0, found.source_rows[found.settled :][is_spare], True)
    is_contested &= found.counts(region) > region.share + ROUNDING
    if not is_contested.any():
        return found
    settled = found.settling(~take(is_contested, found.source_rows[found.settled :]))
    if int(settled.owned_by(region)[settled.measured : settled.settled].sum()) <= region.quota:
        found = settled
    else:  # the quota was rounded down
        is_contested = region.share > 0
    lack = (region.share - found.counts(region, found.settled)).clamp_min(ROUNDING) * (is_contested & region.is_owned)
    offered = int(found.owned_by(region)[found.settled :].sum())
    count = min(offered, offered + found.shortfall(region), math.ceil(MOST_EXTRA * lack.sum()))
    if not offered or count < 0:
        return found
    points, sources = found.points[found.settled :], found.source_rows[found.settled :]
    spacing = torch.maximum(region.surface.spacing, region.support.area.sqrt() / PITCH)
    return _picked(
        found, follow_density(points, count, _gaps(found, region), sources, spacing, lack, region.start % len(points))
    )


def _thinned(found: Candidates, count: int, region: Region, options: Options, tree: Tree | None = None) -> Candidates:
    """Keeps `count` of the region's own unsettled points, by FPS. `tree` holds the settled ones near them."""
    points, sources = found.points[found.settled :], found.source_rows[found.settled :]
    weights = None if options.is_even else take(region.surface.spacing, sources) ** -2
    if options.wanted_density and options.denoise:  # parts that are denser than that stay so
        weights = take(region.share / region.support.area, sources)
    gaps, first = _gaps(found, region, tree), region.start % len(points)
    return _picked(
        found, farthest(points, count, gaps=gaps, weights=weights, counted=sources < region.owned, first=first)
    )


def _gaps(found: Candidates, region: Region, tree: Tree | None = None) -> Tensor | None:
    """Squared distances from the unsettled points to the settled ones.

    The nearest measured point is all but always a candidate's source, or one beside that. So only candidates near
    settled new points need a search.
    """
    if not found.settled:
        return None
    points, sources = found.points[found.settled :], found.source_rows[found.settled :]
    if tree or found.measured < len(region.share):
        return (tree or Tree(found.points[: found.settled])).nearest_in_order(points, 1)[1][:, 0]
    gaps = squares_to_nearby(points, sources, region.surface)
    has_settled = found.counts(region, found.settled) > 0
    is_near = has_settled | take(has_settled, region.surface.neighbours[:, :NEARBY]).any(1)
    if len(rows := take(is_near, sources).nonzero()[:, 0]):
        new = Tree(found.points[found.measured : found.settled]).nearest_in_order(take(points, rows), 1)[1][:, 0]
        gaps[rows] = take(gaps, rows).minimum(new)
    return gaps


def _picked(found: Candidates, picks: Tensor) -> Candidates:
    is_kept = torch.arange(len(found.points)) < found.settled
    return found.keeping(is_kept.index_fill_(0, found.settled + picks, True).nonzero()[:, 0])


def _filled(found: Candidates, short: int, region: Region, options: Options) -> Candidates:
    """Adds up to `short` midpoints, spread over the region. A round adds few enough that a line has room."""
    ends = (found.owned_by(region) & (take(region.share, found.source_rows) > 0)).nonzero()[:, 0]
    count = min(short, max(1, len(ends) // 2))
    ends = ends[:: max(1, len(ends) // (2 * count + 32))]
    found = _with_midpoints(found, ends, tree := _tree_around(found, ends, region), region, 2 * count)
    return _thinned(found, min(count, len(found.points) - found.settled), region, options, tree)


def _tree_around(found: Candidates, ends: Tensor, region: Region) -> Tree:
    return Tree(found.points, found.around(ends, region, MIDPOINT_NEIGHBOURS + 1))


def _with_midpoints(found: Candidates, ends: Tensor, tree: Tree, region: Region, fewest: int) -> Candidates:
    """Adds the midpoints between the rows `ends` and their neighbours: the sure ones, or else the `fewest` best."""
    points, owned = found.points, found.owned_by(region)
    k = min(MIDPOINT_NEIGHBOURS + 1, len(points))
    others, squares = (part[:, 1:] for part in tree.nearest(take(points, ends), k))
    spacing = take(region.surface.spacing, found.source_rows)
    usable = squares <= take(spacing, others).square() * 4  # not across to a far denser surface
    rank = points @ points.new_tensor(TIE_BREAK)
    shared = take(owned.logical_not().index_fill_(0, ends, True), others)  # the other end offers this pair too
    usable &= ~shared | (take(rank, others) > take(rank, ends)[:, None])
    if not (usable & take(owned, ends)[:, None]).any():
        usable[:, 0] = True
    row, column = usable.nonzero().T
    ends, others = take(ends, row), take(others.flatten(), row * others.shape[1] + column)
    middles = (take(points, ends) + take(points, others)) / 2
    confidence = region.confidence_in_children(middles, take(found.source_rows, ends))
    is_taken = region.is_sure(confidence)
    is_taken[confidence.topk(min(fewest, len(confidence))).indices] = True
    return found.adding(middles[is_taken], ends[is_taken], confidence[is_taken])
