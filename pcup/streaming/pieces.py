"""The tasks that run the pipeline: on a piece of a tile with its halo, into a file that outlives the run."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pcup.atomic import replacing
from pcup.cloud import Cloud
from pcup.io.spool import stored
from pcup.pipeline import devices
from pcup.pipeline.assembly import metric_job, restore_units
from pcup.pipeline.job import Job, Table, run
from pcup.streaming import budget, tables
from pcup.streaming.halo import with_halo
from pcup.streaming.request import Request
from pcup.streaming.tiles import Tile
from pcup.streaming.workers import about, threads_within

_COUNT = np.empty(0, np.int64)


class Piece(NamedTuple):
    tile: int
    start: int  # rows of the tile
    stop: int
    quota: int


@dataclass(frozen=True)
class Survey:
    """What every task must know."""

    tiles: list[Tile]
    measurements: set[str]
    results: Path  # the folder of finished work

    def path(self, piece: Piece) -> Path:
        return self.results / "-".join(map(str, piece))

    def point_bytes(self, piece: Piece) -> int:
        return piece.quota * tables.row_bytes(self.tiles[piece.tile].origin.like)

    def is_finished(self, piece: Piece) -> bool:
        return _has_size(self.path(piece), self.point_bytes(piece) + _COUNT.itemsize)

    def held(self, piece: Piece) -> int:
        row = tables.row_bytes(self.tiles[piece.tile].origin.like)
        return budget.held_by_tile(row, piece.stop - piece.start, piece.quota)

    def new_points(self, piece: Piece) -> Cloud:
        return tables.load(self.path(piece), piece.quota, self.tiles[piece.tile].origin.like)

    def isolated(self, piece: Piece) -> int:
        return int(stored(self.path(piece), 1, _COUNT, self.point_bytes(piece))[:1][0])


def grow(request: Request, survey: Survey, piece: Piece) -> None:
    """Makes a piece's new points, and saves them and then its number of isolated points."""
    origin = survey.tiles[piece.tile].origin
    with about(origin.source), threads_within(request, survey.held(piece)):
        job = _job(request, survey, piece)
        run([job], request.upsampler.runner)
        restore_units(job, origin.frame)
    with replacing(survey.path(piece)) as file:
        tables.save(file, [job.new.points.cpu().numpy(), *job.new.fields.values(), np.array([job.isolated], np.int64)])


def areas(request: Request, survey: Survey, number: int) -> np.ndarray:
    """[N] the surface that each point of a tile stands for; 0 where it breeds nothing. Measured once."""
    tile = survey.tiles[number]
    piece, path, found = Piece(number, 0, tile.points, 0), survey.results / f"{number}-areas", np.zeros(tile.points)
    if _has_size(path, found.nbytes):
        return np.asarray(stored(path, tile.points, found)[: tile.points])
    with about(tile.origin.source), threads_within(request, survey.held(piece)):
        job = _job(request, survey, piece)
        area = job.roles.area(job.surface) * job.roles.fertile
        found[job.sources[job.owned].cpu().numpy()] = area[job.owned].cpu().numpy()
    with replacing(path) as file:
        tables.save(file, [found])
    return found


def _job(request: Request, survey: Survey, piece: Piece) -> Job:
    runner, frame = request.upsampler.runner, survey.tiles[piece.tile].origin.frame
    cloud = with_halo(survey.tiles, piece.tile, slice(piece.start, piece.stop))
    points = torch.from_numpy(cloud.xyz).to(devices.geometry_device(runner.device))
    fields = {name: np.empty((piece.quota, *values.shape[1:]), values.dtype) for name, values in cloud.fields.items()}
    measured, new = Table(points, cloud.fields), Table(points.new_empty(piece.quota, 3), fields)
    return metric_job(measured, new, survey.measurements, frame, request.options, runner, piece.stop - piece.start)


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size
