"""Normals that agree with their neighbours, and point out of a solid or towards the sensor."""

from typing import NamedTuple

import numpy as np
import torch

from pcup.geometry.axes import least_axis
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.jit import kernel
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.runtime.threads import parallel_map, spans

PLANE_POINTS = 20
THINNING = 6  # from one scale to the next
COARSER_SCALES = 3  # the widest plane rests on about 4,000 points
FLATTER = 0.5  # than the narrower ones. Thinning alone takes a little off an edge's roughness
LINKS = 10  # neighbours that a point passes its orientation to
LEVELS = 256  # of confidence in a link
CLOSED = 0.25  # length of a piece's mean normal below which it counts as a solid


class _Planes(NamedTuple):
    normals: torch.Tensor  # [N, 3] float32
    roughness: torch.Tensor  # [N] variance along the normal, over that along the plane's shorter axis
    is_noise: torch.Tensor  # [N] whether the known noise explains all of that
    neighbours: torch.Tensor  # [N, LINKS + 1] int32


def oriented_normals(xyz: np.ndarray, sensor: np.ndarray | None = None, noise: np.ndarray | None = None) -> np.ndarray:
    """[N, 3] float32 unit normals of finite points. `noise` is each one's [N] deviation, where that is known."""
    points = torch.from_numpy(xyz)
    first = torch.from_numpy(first_occurrences(xyz))
    tree = Tree(points[first])
    ordered = take(tree.points, tree.order)
    deviations = torch.from_numpy(np.zeros(len(xyz)) if noise is None else noise)[first]
    normals, *_, index = _fit_planes(tree, deviations, COARSER_SCALES)
    if sensor is None:
        pieces = torch.from_numpy(_propagate(ordered.numpy(), normals.numpy(), index.numpy()))
        normals *= take(_piece_signs(ordered, normals, pieces), pieces)[:, None]
    else:
        normals *= torch.where(((torch.from_numpy(sensor) - ordered) * normals).sum(1, keepdim=True) < 0, -1, 1)

    result = normals.new_empty(len(points), 3)
    result[first.nonzero()[:, 0][tree.order]] = normals
    result[~first] = normals[tree.nearest_in_order(points[~first], 1)[0][:, 0]]
    return result.numpy()


def _fit_planes(tree: Tree, noise: torch.Tensor, coarser_scales: int) -> _Planes:
    """In the tree's order. A point takes the plane of a wider neighbourhood where that is much flatter than its own.

    Noise flattens out as a neighbourhood grows, while a curve gets rougher and an edge stays as it is.
    """
    points, k = take(tree.points, tree.order), min(PLANE_POINTS, len(tree.points))
    noise = take(noise, tree.order)

    def fit(rows: slice) -> tuple[torch.Tensor, ...]:
        nearest, squares = tree.nearest_in_order(points[rows], k)
        radius = squares[:, -1:].sqrt()
        offsets = ((take(points, nearest) - points[rows, None]) / radius[..., None]).float().nan_to_num_(0, 0, 0)
        weights = torch.exp(-2 * squares / squares[:, -1:]).float().nan_to_num_(1)[..., None]
        mean = (weights * offsets).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        covariance = (weights * (offsets - mean)).mT @ (offsets - mean) / weights.sum(1, keepdim=True)
        normals = least_axis(covariance)
        least = (normals[:, :, None] * covariance * normals[:, None]).sum((1, 2)).clamp_min(0)
        centres, is_noise = points[rows] + mean[:, 0] * radius, least.sqrt() * radius[:, 0] < noise[rows]
        return centres, normals, _roughness(covariance, least), is_noise, nearest[:, : LINKS + 1].clone()

    centres, *found = map(torch.cat, zip(*parallel_map(fit, spans(len(points), 8192)), strict=True))
    planes = _Planes(*found)
    if not coarser_scales or len(points) < THINNING * 4 * PLANE_POINTS:
        return planes
    coarse_tree = Tree(centres[::THINNING].contiguous())
    coarse = _fit_planes(coarse_tree, noise[::THINNING], coarser_scales - 1)
    # The mean around each coarse point, since a few noisy or quantised points may be flat by chance.
    usual = take(take(planes.roughness[::THINNING], coarse_tree.order), coarse.neighbours).mean(1)
    is_flatter = (coarse.roughness < FLATTER * usual) | coarse.is_noise

    def widen(rows: slice) -> None:
        above = coarse_tree.nearest_in_order(points[rows], 1)[0][:, 0]
        wide = take(is_flatter, above)
        planes.normals[rows][wide] = take(coarse.normals, above[wide])
        planes.roughness[rows][wide] = take(coarse.roughness, above[wide])

    parallel_map(widen, spans(len(points), 8192))
    return planes


def _roughness(covariance: torch.Tensor, least: torch.Tensor) -> torch.Tensor:
    """The `least` eigenvalue over the middle one, which the trace and the sum of squares give."""
    total, squares = covariance.diagonal(dim1=1, dim2=2).sum(1) - least, covariance.square().sum((1, 2)) - least**2
    middle = (total - (2 * squares - total**2).clamp_min(0).sqrt()) / 2
    return (least + 1e-6 * total) / (middle.clamp_min(0) + 1e-6 * total)  # 1 on a straight line


def _piece_signs(points: torch.Tensor, normals: torch.Tensor, pieces: torch.Tensor) -> torch.Tensor:
    """+1 or -1 for each connected piece. An open one faces the likely sensor; a solid faces outwards."""
    sizes = torch.bincount(pieces)[:, None]

    def mean(values: torch.Tensor) -> torch.Tensor:
        return (
            torch.zeros(len(sizes), values.shape[1], dtype=torch.double).index_add_(0, pieces, values.double()) / sizes
        )

    centres, facing = mean(points), mean(normals)
    offsets = points - take(centres, pieces)
    bulge = mean((offsets * normals).sum(1, keepdim=True))[:, 0]
    size = mean(offsets.norm(dim=1, keepdim=True))[:, 0]
    centre = points.mean(0)
    if centre.norm() < 20 * (points - centre).norm(dim=1).mean():  # a sensor's own frame
        towards = -mean((points * normals).sum(1, keepdim=True))[:, 0]
    else:  # map coordinates, seen from above
        towards = facing[:, 2]
    solid = (facing.norm(dim=1) < CLOSED) | ((bulge.abs() > size / 2) & (sizes[:, 0] > len(points) / 2))
    return torch.where(torch.where(solid, bulge, towards) < 0, -1, 1)


@kernel
def _propagate(points: np.ndarray, normals: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Flips normals to agree along the surest links first, and returns each point's piece.

    A normal is mirrored in the plane halfway to its neighbour before the two are compared (Xie et al. 2003), so
    that it turns rightly around an edge and between the sides of a thin wall.
    """
    n, k = index.shape
    pieces = np.full(n, -1, np.int64)
    heads = np.full(LEVELS, -1, np.int64)  # a stack of links for each level of confidence
    following = np.empty(n * k, np.int64)
    flips = np.empty(n * k, np.bool_)
    count = 0
    for seed in range(n):
        if pieces[seed] >= 0:
            continue
        i, level, piece, flip = seed, 0, count, False
        for j in range(1, k):  # a point that no link leads to follows its nearest settled neighbour
            other = index[seed, j]
            if pieces[other] >= 0:
                agreement = 0.0
                for axis in range(3):
                    agreement += normals[seed, axis] * normals[other, axis]
                piece, flip = pieces[other], agreement < 0
                break
        count += piece == count
        while i >= 0:
            pieces[i] = piece
            for axis in range(3):
                normals[i, axis] *= -1 if flip else 1
            for j in range(1, k):
                other = index[i, j]
                if pieces[other] >= 0:
                    continue
                both = mine = theirs = square = 0.0
                for axis in range(3):
                    step = points[other, axis] - points[i, axis]
                    both += normals[i, axis] * normals[other, axis]
                    mine, theirs = mine + normals[i, axis] * step, theirs + normals[other, axis] * step
                    square += step * step
                agreement = both - 2 * mine * theirs / square
                sureness = min(abs(agreement), abs(both), 1.0) * (1 - abs(mine * theirs) / square)
                level_here = int((LEVELS - 1) * sureness) if sureness > 0 else 0  # NaN must not become an index
                link = i * k + j
                flips[link], following[link], heads[level_here] = agreement < 0, heads[level_here], link
                level = max(level, level_here)
            i = -1
            while i < 0 and level >= 0:
                link = heads[level]
                if link < 0:
                    level -= 1
                    continue
                heads[level] = following[link]
                if pieces[index[link // k, link % k]] < 0:
                    i, flip = index[link // k, link % k], flips[link]
    return pieces
