"""Asking the judge about a tile: which gaps hide a surface, and what each point is part of."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.links import find_links
from pcup.geometry.pyramid import Pyramid, build_pyramid
from pcup.geometry.surface import Surface, take
from pcup.models.judge import features
from pcup.models.judge.network import POINT_ANSWERS, STATIONS, Judge
from pcup.models.layers import padded
from pcup.models.local.features import fit_frames
from pcup.pipeline.options import Options
from pcup.pipeline.steps.consensus import agreed_odds
from pcup.pipeline.steps.followers import beside_models, list_links
from pcup.runtime.threads import parallel_map, spans

CHUNK = 4096  # points that a thread takes at a time
LARGE_TILE = 200_000  # points, from which larger pieces still leave work for many threads


class View(NamedTuple):
    """A surface as the judge looks at it."""

    pyramid: Pyramid
    frames: np.ndarray  # [N, 3, 3]
    sensor: np.ndarray  # [3], or empty where it is unknown

    @staticmethod
    def of(surface: Surface, sensor: np.ndarray | None) -> View:
        def axes(run: slice) -> Tensor:
            return fit_frames(surface.points, surface.neighbours[run], run.start)[1]

        frames = torch.cat(parallel_map(axes, spans(len(surface.points), 4 * CHUNK)))
        return View(build_pyramid(surface), frames.numpy(), np.array(() if sensor is None else sensor, np.float64))

    def link_ends(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        return find_links(self.pyramid, self.frames[rows], rows.start)

    def links(self, starts: np.ndarray, ends: np.ndarray) -> tuple[Tensor, Tensor]:
        """Their features, and their [3, 3] axes: along the link, along the line at its start, and up."""
        found, axes = (np.empty((len(starts), *shape), np.float32) for shape in ([features.LINK_FEATURES], [3, 3]))
        features.describe_links(self.pyramid, starts, ends, self.sensor, axes, found)
        return torch.from_numpy(found), torch.from_numpy(axes)

    def points(self, rows: slice, ends: np.ndarray) -> Tensor:
        found = np.empty((len(ends), features.POINT_FEATURES), np.float32)
        features.describe_points(self.pyramid, self.frames[rows], rows.start, ends, self.sensor, found)
        return torch.from_numpy(found)

    def candidates(self, points: Tensor, sources: Tensor) -> Tensor:
        found = np.empty((len(points), features.CANDIDATE_FEATURES), np.float32)
        arrays = points.contiguous().numpy(), sources.long().contiguous().numpy()
        features.describe_candidates(self.pyramid, self.frames, *arrays, found)
        return torch.from_numpy(found)


class Links(NamedTuple):
    """Those on which the judge is sure of a surface, in the order of their starts."""

    starts: Tensor  # [L]
    ends: Tensor  # [L]
    lengths: Tensor  # [L]
    axes: Tensor  # [L, 3, 3]
    heights: Tensor  # [L, STATIONS] of the surface above the link, in its lengths
    confidence: Tensor  # [L, STATIONS]; 1 beyond its reach
    reach: Tensor  # [L] the share of the link's length, up to a half, that the surface is sure to cover

    def from_points(self, rows: Tensor) -> tuple[Links, Tensor]:
        """Those that start at the points `rows`, and the place in `rows` of each one's start."""
        first, last = (torch.from_numpy(self.starts.numpy().searchsorted(rows.numpy() + n)) for n in (0, 1))
        counts = last - first
        which = torch.repeat_interleave(counts)
        chosen = torch.arange(len(which)) + take(first + counts - counts.cumsum(0), which)
        return self.select(chosen), which

    def select(self, rows: Tensor) -> Links:
        return Links(*(take(part, rows) for part in self))

    def offsets_at(self, along: Tensor) -> Tensor:
        """[L, 3] from each one's start to the surface above it, at the share `along` of its length."""
        along, station = along.float()[:, None], _station(along)
        heights = torch.nn.functional.pad(self.heights, (1, 0))
        height = heights.gather(1, station).lerp(heights.gather(1, station + 1), along * (2 * STATIONS) - station)
        return (along * self.axes[:, 0] + height * self.axes[:, 2]).double() * self.lengths[:, None]

    def confidence_at(self, along: Tensor) -> Tensor:
        return self.confidence.gather(1, _station(along))[:, 0]


def _station(along: Tensor) -> Tensor:
    return (along * (2 * STATIONS)).long().clamp_max_(STATIONS - 1)[:, None]


class Judgement(NamedTuple):
    judge: Judge
    view: View
    context: Tensor  # [N, C] what the judge makes of each point
    links: Links
    least: float  # confidence that a new point needs

    def confidence(self, points: Tensor, sources: Tensor) -> Tensor:
        """The chance that each of the points, which lie near those `sources`, is on a true surface."""
        parts = [
            padded(self.judge.candidates, take(self.context, some), self.view.candidates(near, some))
            for near, some in zip(points.split(2 * CHUNK), sources.split(2 * CHUNK), strict=True)
        ]
        return torch.cat(parts).sigmoid().nan_to_num_(0)


def judge_surface(
    surface: Surface, sensor: np.ndarray | None, judge: Judge, options: Options, columns: np.ndarray | None = None
) -> Judgement:
    """The links are the [N, 2] `columns` of a sweep if those are given, and otherwise those that the gaps call for."""
    view, chunk = View.of(surface, sensor), 4 * CHUNK if len(surface.points) > LARGE_TILE else CHUNK

    def examine(rows: slice) -> tuple[Tensor, ...]:
        ends, leaders = view.link_ends(rows) if columns is None else (columns[rows], np.arange(rows.stop - rows.start))
        links = _sure_links(view, rows, ends, leaders, judge, options)
        if columns is not None:  # new beams need only the links
            return torch.zeros(len(ends), POINT_ANSWERS), *links
        return padded(judge.points, view.points(rows, ends)), *links

    context, *links = map(torch.cat, zip(*parallel_map(examine, spans(len(view.frames), chunk)), strict=True))
    return Judgement(judge, view, context, Links(*links), options.min_confidence)


def _sure_links(
    view: View, run: slice, table: np.ndarray, leaders: np.ndarray, judge: Judge, options: Options
) -> Links:
    """Of the ends in the `table`. A link counts from its start up to the first station that the judge doubts."""
    starts, ends, judged, models = list_links(table, leaders, run.start)
    described, axes = view.links(starts[judged], ends[judged])
    heights, odds = padded(judge.links, described).chunk(2, 1)
    ways, lengths, axes, heights = beside_models(view.pyramid.points, starts, ends, judged, models, axes, heights)
    odds = take(odds, torch.from_numpy(models))
    confidence = agreed_odds(odds, starts, ways, lengths, view.pyramid.neighbours, run).sigmoid()
    is_sure = (confidence >= options.min_confidence).cumprod(1)
    reach = is_sure.sum(1).double() / (2 * STATIONS)
    if options.max_gap:
        reach = reach.minimum(options.max_gap / lengths)
    rows = torch.from_numpy(starts), torch.from_numpy(ends)
    return Links(*rows, lengths, axes, heights, confidence.where(is_sure > 0, 1), reach).select(reach.nonzero()[:, 0])
