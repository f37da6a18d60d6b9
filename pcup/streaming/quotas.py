"""Sharing the new points among tiles, and cutting those that get many into pieces."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch

from pcup.geometry.kdtree import LEAF
from pcup.pipeline.regions import shares
from pcup.streaming import budget
from pcup.streaming.pieces import Piece, Survey, areas
from pcup.streaming.request import Request
from pcup.streaming.workers import Workers

AREA_GROUPS = 1 << 20  # from which the even density is found

Claim = tuple[Piece, float]  # a piece without a quota yet, and the new points that it should give


def plan_pieces(request: Request, survey: Survey, numbers: Sequence[int], new: int, workers: Workers) -> list[Piece]:
    """Pieces of the tiles `numbers`, whose quotas sum to `new` exactly."""
    points = sum(survey.tiles[number].points for number in numbers)
    if request.options.even:
        density = _even_density(request, survey, numbers, new, points // AREA_GROUPS + 1, workers)
        found = workers.map(_even_claims, request, (survey, density), numbers)
        claims = [claim for outcome in found for claim in outcome.result()]
    else:
        alike = ((number, np.full(survey.tiles[number].points, new / points)) for number in numbers)
        claims = [claim for number, share in alike for claim in _claims(request, number, share)]
    ends = np.cumsum([wanted for _, wanted in claims])
    offsets = [0, *np.rint(ends[:-1] * (new / ends[-1])).astype(int).tolist(), new]
    quotas = (stop - start for start, stop in pairwise(offsets))
    return [piece._replace(quota=quota) for (piece, _), quota in zip(claims, quotas, strict=True) if quota]


def _claims(request: Request, number: int, share: np.ndarray) -> list[Claim]:
    leaves = np.add.reduceat(share, np.arange(0, len(share), LEAF))

    def halved(first: int, last: int) -> Iterator[Claim]:
        """As the tile's tree halves its leaves."""
        wanted = float(leaves[first:last].sum())
        if wanted <= budget.TILE_YIELD * request.tile_points or last - first == 1:
            yield Piece(number, first * LEAF, min(last * LEAF, len(share)), 0), wanted
        else:
            yield from halved(first, (first + last) // 2)
            yield from halved((first + last) // 2, last)

    return list(halved(0, len(leaves)))


def _even_density(
    request: Request, survey: Survey, numbers: Sequence[int], new: int, group: int, workers: Workers
) -> float:
    """Points for each unit of area. A random sample would miss the few sparse points that take most of the new ones."""
    found = workers.map(_grouped_areas, request, (survey, group), numbers)
    area = torch.from_numpy(np.concatenate([outcome.result() for outcome in found]))
    everyone = torch.ones(len(area), dtype=torch.bool)
    share = shares(area, everyone, everyone, max(1, new // group), request.options.denoise)
    return (float(share.max()) + _staying(request)) / float(area.max())


def _grouped_areas(request: Request, shared: tuple[Survey, int], number: int) -> np.ndarray:
    """The mean area of each group of so many like points."""
    survey, group = shared
    area = areas(request, survey, number)
    area = np.sort(area[area > 0])[::-1]
    return np.add.reduceat(area, np.arange(0, len(area), group)) / group


def _even_claims(request: Request, shared: tuple[Survey, float], number: int) -> list[Claim]:
    survey, density = shared
    return _claims(request, number, (density * areas(request, survey, number) - _staying(request)).clip(0))


def _staying(request: Request) -> int:
    return 0 if request.options.denoise else 1
