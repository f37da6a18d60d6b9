"""The method: one tile's new points, from its measured ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import CONFIDENCE, Cloud
from pcup.errors import PcupError
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.io.crs import Frame
from pcup.pipeline.fields import Treatment
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.steps.attributes import with_fields
from pcup.pipeline.steps.children import propose_children
from pcup.pipeline.steps.chords import propose_on_chords
from pcup.pipeline.steps.depth import without_depth_steps
from pcup.pipeline.steps.gap import keep_within_gap
from pcup.pipeline.steps.judgement import Judgement, judge_surface
from pcup.pipeline.steps.links import propose_on_links
from pcup.pipeline.steps.regions import Region, cut_regions
from pcup.pipeline.steps.resample import resample
from pcup.pipeline.steps.rounding import choose_rounding
from pcup.pipeline.steps.shares import share_quota
from pcup.pipeline.steps.support import find_support
from pcup.pipeline.tiles.store import NewPoints, columns_of, from_columns
from pcup.runtime.threads import parallel_map


class Tile(NamedTuple):
    cloud: Cloud  # its own points, and then a halo of its neighbours' points
    owned: int
    quota: int  # new points to make
    frame: Frame | None  # to metres, where the axes don't share a unit
    treatments: dict[str, Treatment]
    sensor: np.ndarray | None  # [3] where it is known, in the metric frame


def densify(tile: Tile, model: Model, options: Options, advance: Callable[[int], None]) -> NewPoints:
    """`advance` is told of new points as they are made."""
    options = options.in_metres(tile.frame)
    if options.denoise and tile.sensor is not None and not (tile.frame or options.max_gap):
        tile = tile._replace(cloud=without_depth_steps(tile.cloud, tile.sensor))
    surface, rows = build_surface(tile)
    judgement = judge_tile(tile, surface, model, options)
    support = find_support(surface, judgement)
    share = share_quota(tile.quota, support, rows < tile.owned, options)
    rounded = choose_rounding(surface, tile.quota, options)

    def fill(cut: Callable[[], Region]) -> Cloud:
        region = cut()
        found = propose_children(region, model, options)
        found = propose_on_links(found, region)
        found = propose_on_chords(found, region)
        new, confidence = resample(found, region, options)
        new = rounded(keep_within_gap(new, region.surface, options))
        advance(len(new))
        part = with_fields(new, region.surface, tile.cloud.select(region.rows.numpy()), tile.treatments)
        if CONFIDENCE in part.fields:
            part.fields[CONFIDENCE].T[:] = confidence.numpy()
        return part

    parts = parallel_map(fill, cut_regions(surface, rows, judgement, support, share, tile.owned, tile.quota, options))
    new = from_columns([np.concatenate(column) for column in zip(*map(columns_of, parts), strict=True)], tile.cloud)
    if tile.frame:
        new.xyz = tile.frame.from_metric(new.xyz)
    return NewPoints(new, int(((rows < tile.owned) & (share == 0)).sum()))


def build_surface(tile: Tile) -> tuple[Surface, Tensor]:
    """The tile's distinct points with their neighbours, in one unit, and each one's row in the tile."""
    xyz = tile.frame.to_metric(tile.cloud.xyz) if tile.frame else tile.cloud.xyz
    distinct = np.flatnonzero(first_occurrences(xyz))  # two files of a mosaic may have points in common
    if len(distinct) < 2:
        raise PcupError(f"upsampling needs at least 2 distinct valid points, and there are {len(distinct)}")
    surface, order = Surface.of(torch.from_numpy(xyz.take(distinct, 0)))
    return surface, take(torch.from_numpy(distinct), order)


def judge_tile(tile: Tile, surface: Surface, model: Model, options: Options) -> Judgement | None:
    """None where the points are too few to judge, and in the papers' pipeline, which has no judge."""
    if len(surface.points) <= NEIGHBOURS or (options.denoise and model.works_in_unit_balls):
        return None
    return judge_surface(surface, tile.sensor, model.judge, options)


def areas_of(tile: Tile, model: Model, options: Options) -> np.ndarray:
    """How much surface each of the tile's own points stands for; 0 where it gets no new points."""
    surface, rows = build_surface(tile)
    support, area = find_support(surface, judge_tile(tile, surface, model, options)), np.zeros(len(tile.cloud))
    area[rows] = support.area * (support.claims_among(rows < tile.owned) > 0)
    return area[: tile.owned]
