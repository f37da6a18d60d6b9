"""What is found out about a tile before any point is placed: its surface, and what the judge makes of it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.io.crs import Frame
from pcup.pipeline.beams import Beams
from pcup.pipeline.fields import Treatment
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.steps.depth import without_depth_steps
from pcup.pipeline.steps.judgement import Judgement, judge_surface
from pcup.pipeline.steps.support import Support, find_support


class Tile(NamedTuple):
    cloud: Cloud  # its own points, and then a halo of its neighbours' points
    owned: int
    frame: Frame | None  # to metres, where the axes don't share a unit
    treatments: dict[str, Treatment]
    sensor: np.ndarray | None  # [3] where it is known, in the metric frame
    beams: Beams | None = None  # where new ones are wanted


class Study(NamedTuple):
    tile: Tile
    options: Options  # in the surface's unit
    surface: Surface
    rows: Tensor  # of each of its points in the tile
    judgement: Judgement | None  # not where the points are too few to judge, nor in the papers' pipeline
    support: Support

    @property
    def is_owned(self) -> Tensor:
        return self.rows < self.tile.owned

    def by_own_row(self, values: Tensor) -> np.ndarray:
        """Values for the surface's points, as values for the tile's own rows."""
        ordered = np.zeros(len(self.tile.cloud))
        ordered[self.rows] = values
        return ordered[: self.tile.owned]


def study_tile(tile: Tile, model: Model, options: Options) -> Study:
    options = options.in_metres(tile.frame)
    if options.denoise and tile.sensor is not None and not (tile.frame or options.max_gap):
        tile = tile._replace(cloud=without_depth_steps(tile.cloud, tile.sensor))
    surface, rows = build_surface(tile.cloud.xyz, tile.frame)
    judgement = None
    if len(rows) > NEIGHBOURS and not (options.denoise and model.works_in_unit_balls):
        columns = tile.beams and tile.beams.column_ends(surface.points.numpy() - tile.sensor, tile.cloud, rows.numpy())
        judgement = judge_surface(surface, tile.sensor, model.judge, options, columns)
    return Study(tile, options, surface, rows, judgement, find_support(surface, judgement, rows < tile.owned, options))


def build_surface(xyz: np.ndarray, frame: Frame | None) -> tuple[Surface, Tensor]:
    """The distinct points with their neighbours, in one unit, and each one's row in `xyz`."""
    xyz = frame.to_metric(xyz) if frame else xyz
    distinct = np.flatnonzero(first_occurrences(xyz))  # two files of a mosaic may have points in common
    if len(distinct) < 2:
        raise PcupError(f"upsampling needs at least 2 distinct valid points, and there are {len(distinct)}")
    surface, order = Surface.of(torch.from_numpy(xyz.take(distinct, 0)))
    return surface, take(torch.from_numpy(distinct), order)
