"""The network proposes children around each point, in as many passes as the region's quota needs."""

from dataclasses import replace

import torch
from torch import Tensor

from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.models.network import RATIO_PER_PASS
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.steps.candidates import Candidates
from pcup.pipeline.steps.patches import predict
from pcup.pipeline.steps.regions import HALO, Region

# A further pass costs four times all before it. Where fewer points than this are wanted for each one there is,
# midpoints between the network's points make up the rest.
MIN_DEMAND_FOR_PASS = 1.25
MIN_DEMAND_FOR_EVEN_PASS = 3.0
MIN_DEMAND_IN_SMALL_CLOUD = 0.4  # where a pass takes a moment, FPS for an even density gets only the network's points
FULL_REACH = 0.95  # a child with less confidence is drawn towards its parent, in proportion
MIN_EVEN_SHARE = 1e-6  # new points for each, for the first pass


def propose_children(region: Region, model: Model, options: Options) -> Candidates:
    """Only the children that the judge is sure of."""
    found = Candidates.of(region, region.share + (0 if options.denoise else 1))
    suits_network = len(region.share) > NEIGHBOURS and len(region.axes) > 1  # otherwise, midpoints do it all
    is_among_lines = region.support.is_linked.sum() > len(region.share) / 2

    while suits_network and (is_parent := _next_parents(found, region, options)).any():
        keep = bool(found.passes) or not options.denoise
        surface, rows = _around(found, is_parent, region) if found.passes else (region.surface, found.source_rows)
        is_light = keep and (found.passes or is_among_lines)  # more would cost much there, and change little
        network, halo = (model.for_light_work, HALO[:1]) if is_light else (model, HALO)
        is_wanted = take(is_parent, rows)
        children, parents = predict(network, surface, is_wanted, keep, region.start, options.patch_size, halo)
        children, parents = region.flattened(children), take(rows, parents)
        sources = take(found.source_rows, parents)
        confidence = region.confidence_in_children(children, sources)
        if keep:
            doubt = (1 - confidence.double() / FULL_REACH).nan_to_num_(0).clamp_min_(0)
            children = children.lerp(take(found.points, parents), doubt[:, None])
        is_sure = region.is_sure(confidence) & children.isfinite().all(1)

        demand = torch.where(is_parent, found.demand / RATIO_PER_PASS, found.demand)
        is_doubted = found.is_doubted.index_fill(0, sources[~is_sure], True)
        found = found if options.is_even else found.all_settled()
        found = replace(found, demand=demand, is_doubted=is_doubted, passes=found.passes + 1)
        sure = is_sure.nonzero()[:, 0]
        found = found.adding(take(children, sure), take(parents, sure), take(confidence, sure))
        if not keep:
            found = _replacing_sources(found, region, is_parent)
    if options.denoise and not found.passes:
        return _replacing_sources(found, region, torch.zeros_like(found.is_doubted))
    return found


def _next_parents(found: Candidates, region: Region, options: Options) -> Tensor:
    """Mask of the points that the next pass gives children. It is empty once no pass is needed."""
    owned, short = found.owned_by(region), found.shortfall(region)
    if not found.passes:
        is_parent = region.share > (MIN_EVEN_SHARE if options.is_even and not region.is_whole_cloud else 0)
    elif options.is_even:
        least = MIN_DEMAND_IN_SMALL_CLOUD if region.is_whole_cloud else MIN_DEMAND_FOR_EVEN_PASS
        is_parent = (found.demand > least) & found.matter_to(region)
    else:
        is_parent = (found.demand > MIN_DEMAND_FOR_PASS) & found.matter_to(region)
    is_parent &= take(region.support.is_sheet, found.source_rows)
    if not (is_parent & owned).any() or (short <= 0 and not options.is_even):
        return torch.zeros_like(is_parent)
    short -= (RATIO_PER_PASS - (bool(found.passes) or not options.denoise)) * int((is_parent & owned).sum())
    is_last_word = not options.is_even and 0 <= short <= 0.01 * region.quota  # no FPS follows, so the halo needs none
    return is_parent & owned if is_last_word else is_parent


def _around(found: Candidates, is_parent: Tensor, region: Region) -> tuple[Surface, Tensor]:
    """The surface of the points that come from the same neighbourhoods as the parents, and their rows."""
    rows = found.around(is_parent, region, NEIGHBOURS + 1)
    surface, order = Surface.of(take(found.points, rows))
    return surface, take(rows, order)


def _replacing_sources(found: Candidates, region: Region, is_parent: Tensor) -> Candidates:
    """Without the measured sources. Parents give way to their children, and the others stand for themselves."""
    is_source, has_children = region.share > 0, found.owned_by(region)[found.measured :].any()
    rows = (is_source & ~(is_parent & has_children)).nonzero()[:, 0]
    found = found.adding(take(found.points, rows), rows, take(found.confidence, rows))
    return found.keeping(torch.cat([(~is_source).nonzero()[:, 0], torch.arange(found.measured, len(found.points))]))
