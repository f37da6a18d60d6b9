"""The scanner simulator: sparse, noisy inputs from dense patches, on any device."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.surface import NEIGHBOURS
from pcup.models.grouping import farthest_rows, nearest_rows, take
from pcup.models.network import RATIO_PER_PASS
from pcup.training.random import Random
from pcup.training.recipe import Recipe

EVEN, RANDOM, LINES, RASTER = range(4)
CANDIDATES = 8  # for each input point, at most
LINE_DENSITY = 12  # a sparser patch has too few points on any thin line
OUTLIER_SHARE, OUTLIER_FACTOR = 0.01, 6.0


class Pool(NamedTuple):
    surface: Tensor  # [B, M, 6] positions and normals; a patch with fewer points repeats them
    distinct: Tensor  # [B] points
    given: Tensor  # [B, size, 3] an input that came with the patch, or NaN
    is_scanned: Tensor  # [B] whether that input is to be taken as it is


class Batch(NamedTuple):
    sparse: Tensor  # [B, size, 3]
    neighbours: Tensor  # [B, size, 30] rows of the patch
    keep: Tensor  # [B] 1 where the measured points are to stay
    is_even: Tensor  # [B] whether the input was sampled evenly
    zoom: Tensor  # [B] factor on the patch's unit ball
    surface: Tensor  # [B, M, 6]
    target: Tensor  # [B, 4 size, 3] an even sampling, of which each prefix is even too; empty unless asked for


def scan(patches: Pool, recipe: Recipe, random: Random, with_target: bool) -> Batch:
    settings, size, batch = recipe.scanner, recipe.patch_size, len(patches.distinct)
    turn = random.rotations(batch)
    surface, given = (_turned(t, turn) for t in (patches.surface, patches.given))
    points, normals = surface.split(3, -1)

    shares = torch.tensor([settings.even, settings.random, settings.lines, settings.raster], device=turn.device)
    kind = (random.uniform(0, 1, batch, 1) >= shares.cumsum(0)[:-1] / shares.sum()).sum(1)
    kind = kind.masked_fill((kind >= LINES) & (patches.distinct < LINE_DENSITY * size), RANDOM)
    chosen = _sample(points, patches.distinct, kind, size, random)
    sparse = torch.where((kind == EVEN)[:, None, None] & given.isfinite(), given, take(points, chosen))

    sigma = random.chance(settings.noise, batch, 1, 1) * random.log_uniform(
        settings.least_noise, settings.most_noise, batch, 1, 1
    )
    noise = random.normal(batch, size, 3)
    sight = F.normalize(take(normals, chosen) + 0.5 * random.normal(batch, 1, 3), dim=-1)
    noise = torch.where(random.chance(settings.ranging, batch, 1, 1), noise[..., :1] * sight, noise)
    outlier = random.chance(settings.outliers, batch, 1, 1) & random.chance(OUTLIER_SHARE, batch, size, 1)
    sparse = sparse + sigma * noise * torch.where(outlier, OUTLIER_FACTOR, 1.0).float()
    sparse = torch.where(patches.is_scanned[:, None, None], given, sparse)

    target = points[:, :0]
    if with_target:
        some = points[:, : 3 * RATIO_PER_PASS * size]
        target = take(some, farthest_rows(some, RATIO_PER_PASS * size, patches.distinct))
    index = nearest_rows(sparse, sparse, NEIGHBOURS + 1)[..., 1:]
    keep, zoom = random.chance(settings.keep, batch), random.uniform(1 - recipe.scaling, 1 + recipe.scaling, batch)
    return Batch(sparse, index, keep.float(), (kind == EVEN) & ~patches.is_scanned, zoom, surface, target)


def _turned(vectors: Tensor, turn: Tensor) -> Tensor:
    """In float64, which no setting for faster matrix products rounds."""
    return (vectors.view(len(turn), -1, 3).double() @ turn.double()).float().view_as(vectors)


def _sample(points: Tensor, count: Tensor, kind: Tensor, size: int, random: Random) -> Tensor:
    """[B, size] rows. The kind ranks the points; FPS then picks among the best, the more of them the more evenly."""
    batch, total, _ = points.shape
    pitch = torch.where(kind == RASTER, random.log_uniform(1, 1.8, batch), random.log_uniform(1, 3.3, batch))[:, None]
    across = (points[..., 0] / pitch % 1 - 0.5).abs() * pitch  # from the nearest line; lines are `pitch` apart
    along = (points[..., 1] * pitch % 1 - 0.5).abs() / pitch
    rank = torch.where(kind[:, None] == RASTER, across.hypot(along), across)
    rank = torch.where(kind[:, None] >= LINES, rank, random.uniform(0, 1, batch, total))
    rank = rank.masked_fill(torch.arange(total, device=rank.device) >= count[:, None], torch.inf)
    candidates = rank.topk(min(total, CANDIDATES * size), largest=False).indices
    excess = torch.where(
        kind == EVEN, random.uniform(2, CANDIDATES, batch), random.uniform(0.4, 1.4, batch).clamp_min(1)
    )
    excess = torch.where(kind >= LINES, random.uniform(1.5, 2.5, batch), excess)
    return candidates.gather(1, farthest_rows(take(points, candidates), size, count.minimum((size * excess).long())))
