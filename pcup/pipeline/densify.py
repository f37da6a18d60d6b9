"""The method: one tile's new points, from its measured ones."""

from collections.abc import Callable

from pcup.cloud import Cloud
from pcup.pipeline.model import Model
from pcup.pipeline.steps.attributes import with_confidence, with_fields
from pcup.pipeline.steps.children import propose_children
from pcup.pipeline.steps.chords import propose_on_chords
from pcup.pipeline.steps.gap import keep_within_gap
from pcup.pipeline.steps.links import propose_on_links
from pcup.pipeline.steps.rays import returns_on_rays
from pcup.pipeline.steps.regions import Region, cut_regions
from pcup.pipeline.steps.resample import resample
from pcup.pipeline.steps.rounding import choose_rounding
from pcup.pipeline.steps.shares import share_quota
from pcup.pipeline.study import Study
from pcup.pipeline.tiles.store import NewPoints, concatenated
from pcup.runtime.threads import parallel_map


def densify(study: Study, quota: int, model: Model, advance: Callable[[int], None]) -> NewPoints:
    """`quota` new points, or with new beams as many as return. `advance` is told of them as they are made."""
    tile, options = study.tile, study.options
    rounded = choose_rounding(study.surface, quota, options)

    def fill(cut: Callable[[], Region]) -> Cloud:
        region = cut()
        found = propose_children(region, model, options)
        found = propose_on_links(found, region)
        found = propose_on_chords(found, region)
        new, confidence = resample(found, region, options)
        new = rounded(keep_within_gap(new, region.surface, options))
        advance(len(new))
        measured = tile.cloud.select(region.rows.numpy())
        return with_confidence(with_fields(new, region.surface, measured, tile.treatments), confidence)

    if tile.beams:
        new, isolated = returns_on_rays(study, tile.beams, rounded), 0
    else:
        share = share_quota(quota, study.support, study.is_owned, options)
        new = concatenated(parallel_map(fill, cut_regions(study, share, quota)))
        isolated = int((study.is_owned & (share == 0)).sum())
    if tile.frame:
        new.xyz = tile.frame.from_metric(new.xyz)
    return NewPoints(new, isolated)
