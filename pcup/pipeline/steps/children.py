"""The network proposes children around each point, in as many passes as the region's quota needs."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.models.network import RATIO_PER_PASS
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.patches import predict
from pcup.pipeline.steps.regions import Region

# A further pass costs four times all before it. Where fewer points than this are wanted for each one there is,
# midpoints between the network's points make up the rest.
MIN_DEMAND_FOR_PASS = 1.25
MIN_DEMAND_FOR_EVEN_PASS = 3.0
MIN_DEMAND_IN_SMALL_CLOUD = 0.4  # where a pass takes a moment, FPS for an even density gets only the network's points
MIN_EVEN_SHARE = 1e-6  # new points for each, for the first pass
FLAT = 1e-5  # thickness over length below which points lie on a line or a plane

Limit = Callable[[Tensor, Tensor], Tensor]  # new points and their source rows -> where they may be


def predict_children(region: Region, model: Model, options: Options, limit: Limit) -> Candidates:
    points = region.surface.points
    demand = region.share + (0 if options.denoise else 1)
    found = Candidates(points, torch.arange(len(points)), demand, len(points), len(points))
    axes, centre = _spanned_axes(points)
    suits_network = len(points) > NEIGHBOURS and len(axes) > 1  # otherwise, midpoints do it all

    while suits_network and (is_parent := _next_parents(found, region, options)).any():
        keep = bool(found.passes) or not options.denoise
        surface, rows = _around(found, is_parent, region) if found.passes else (region.surface, found.source_rows)
        children, parents = predict(model, surface, take(is_parent, rows), keep, region.start, options.patch_size)
        parents = take(rows, parents)
        children = limit(children, take(found.source_rows, parents))
        if len(axes) == 2:  # a plane stays a plane
            children = centre + (children - centre) @ axes.T @ axes
        if not (finite := children.isfinite().all(1)).all():
            children, parents = children[finite], parents[finite]

        demand = torch.where(is_parent, found.demand / RATIO_PER_PASS, found.demand)
        found = replace(found if options.even else found.all_settled(), demand=demand, passes=found.passes + 1)
        found = found.adding(children, parents)
        if not keep:
            found = _without(found, is_parent) if len(children) else _standing_in(found, region)
    return _standing_in(found, region) if options.denoise and not found.passes else found


def _next_parents(found: Candidates, region: Region, options: Options) -> Tensor:
    """Mask of the points that the next pass gives children. It is empty once no pass is needed."""
    owned, short = found.owned_by(region), found.shortfall(region)
    if not found.passes:
        is_parent = region.share > (MIN_EVEN_SHARE if options.even and not region.is_whole_cloud else 0)
    elif options.even:
        least = MIN_DEMAND_IN_SMALL_CLOUD if region.is_whole_cloud else MIN_DEMAND_FOR_EVEN_PASS
        is_parent = (found.demand > least) & found.matter_to(region)
    else:
        is_parent = (found.demand > MIN_DEMAND_FOR_PASS) & found.matter_to(region)
    if not (is_parent & owned).any() or (short <= 0 and not options.even):
        return torch.zeros_like(is_parent)
    short -= (RATIO_PER_PASS - (bool(found.passes) or not options.denoise)) * int((is_parent & owned).sum())
    is_last_word = not options.even and 0 <= short <= 0.01 * region.quota  # no FPS follows, so the halo needs none
    return is_parent & owned if is_last_word else is_parent


def _around(found: Candidates, is_parent: Tensor, region: Region) -> tuple[Surface, Tensor]:
    """The surface of the points that come from the same neighbourhoods as the parents, and their rows."""
    near = torch.zeros_like(region.share, dtype=torch.bool).index_fill_(0, found.source_rows[is_parent], True)
    near[region.surface.neighbours[near]] = True
    rows = take(near, found.source_rows).nonzero()[:, 0]
    if len(rows) <= NEIGHBOURS:
        rows = torch.arange(len(found.points))
    surface, order = Surface.of(take(found.points, rows))
    return surface, take(rows, order)


def _without(found: Candidates, is_replaced: Tensor) -> Candidates:
    """Without the measured points of the mask, whose children take their place."""
    return found.keeping(torch.cat([(~is_replaced).nonzero()[:, 0], torch.arange(found.measured, len(found.points))]))


def _standing_in(found: Candidates, region: Region) -> Candidates:
    """Where no network regenerates the measured points, they stand for themselves."""
    rows = (region.share > 0).nonzero()[:, 0]
    return _without(found.adding(take(found.points, rows), rows), region.share > 0)


def _spanned_axes(points: Tensor) -> tuple[Tensor, Tensor]:
    """The [1 to 3, 3] directions in which the points extend, and their centre."""
    centre = points.mean(0)
    centred = points - centre
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.T
    along = (centred @ axes.T).abs()
    probes = centred[:: len(points) // 64 + 1]
    length = probes.diff(dim=0).norm(dim=1).median()  # of the bulk: a far outlier makes no line of the rest
    return axes[along.amax(0) > FLAT * length], centre
