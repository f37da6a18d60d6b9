"""Meeting a region's quota exactly: midpoints where its candidates are too few, and FPS where they are too many."""

import torch
from torch import Tensor

from pcup.geometry.fps import farthest, follow_density
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.pipeline.options import Options
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.regions import Region

MIN_DEMAND_FOR_MIDPOINTS = 0.8  # for an even density
MIDPOINT_NEIGHBOURS = 6
TIE_BREAK = (1.0, 0.618034, 0.414214)  # a direction that orders points alike in every region


def resample(found: Candidates, region: Region, options: Options) -> Tensor:
    """The region's [quota, 3] new points."""
    if options.even and found.passes and not region.is_whole_cloud:
        wanting = (found.demand > MIN_DEMAND_FOR_MIDPOINTS) & found.matter_to(region)
        found = _with_midpoints(found, wanting.nonzero()[:, 0], Tree(found.points), region)
    while (short := found.shortfall(region)) > 0:
        found = _filled(found.all_settled(), short, region, options)
    if short < 0:
        found = _thinned(found, int(found.owned_by(region)[found.settled :].sum()) + short, region, options)
    return take(found.points[found.measured :], found.owned_by(region)[found.measured :].nonzero()[:, 0])


def _thinned(found: Candidates, count: int, region: Region, options: Options, tree: Tree | None = None) -> Candidates:
    """Keeps `count` of the region's own unsettled points, by FPS. Midpoints come with a `tree` of the rest."""
    points, source_rows, gaps = found.points[found.settled :], found.source_rows[found.settled :], None
    if found.settled:
        gaps = (tree or Tree(found.points[: found.settled])).nearest_in_order(points, 1)[1][:, 0]
    first, spacing = region.start % len(points), region.surface.spacing
    if options.even or tree:
        weights = None if options.even else take(spacing, source_rows) ** -2
        picks = farthest(points, count, gaps=gaps, weights=weights, counted=source_rows < region.owned, first=first)
    else:
        picks = follow_density(points, count, gaps, source_rows, spacing, region.share * region.is_owned, first)
    return found.keeping(torch.cat([torch.arange(found.settled), found.settled + picks.sort().values]))


def _filled(found: Candidates, short: int, region: Region, options: Options) -> Candidates:
    """Adds up to `short` midpoints, spread over the region. A round adds few enough that a line has room."""
    ends = (found.owned_by(region) & (take(region.share, found.source_rows) > 0)).nonzero()[:, 0]
    count, tree = min(short, max(1, len(ends) // 2)), Tree(found.points)
    found = _with_midpoints(found, ends[:: max(1, len(ends) // (2 * count))], tree, region)
    return _thinned(found, min(count, len(found.points) - found.settled), region, options, tree)


def _with_midpoints(found: Candidates, ends: Tensor, tree: Tree, region: Region) -> Candidates:
    """Adds the midpoints between the rows `ends` and their neighbours."""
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
    return found.adding((take(points, ends) + take(points, others)) / 2, ends)
