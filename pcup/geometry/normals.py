"""Normals that agree with their neighbours, and point out of a solid or towards the sensor."""

from typing import NamedTuple

import numpy as np
import torch

from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.geometry.vectors import dot, least_axis, plus, scaled, times
from pcup.runtime.threads import parallel_map, spans

PLANE_POINTS = 20
THINNING = 6  # from one scale to the next
COARSER_SCALES = 3  # the widest plane rests on about 4,000 points
FLATTER = 0.2  # than the narrower ones. Thinning flattens noise far more than that, and an edge less
TILT = 0.3  # scales how far noise tilts a narrow plane, by its roughness. A thin wall's rim turns further
FAR_FLATTER = 0.03  # from which the wider plane is taken all the same
ASKEW, MOST_ASKEW = 0.5, 0.05  # a cosine between narrow and wide planes, and the share that may be below it
LINKS = 10  # neighbours that a point passes its orientation to
LEVELS = 256  # of confidence in a link
CLOSED = 0.25  # length of a piece's mean normal below which it counts as a solid


class _Planes(NamedTuple):
    normals: torch.Tensor  # [N, 3] float32
    roughness: torch.Tensor  # [N] variance along the normal, over that along the plane's shorter axis
    is_noise: torch.Tensor  # [N] whether the known noise explains all of that
    neighbours: torch.Tensor  # [N, LINKS + 1] int32
    narrow: torch.Tensor  # [N, 3] the normals of the nearest points alone


def oriented_normals(xyz: np.ndarray, sensor: np.ndarray | None = None, noise: np.ndarray | None = None) -> np.ndarray:
    """[N, 3] float32 unit normals of finite points. `noise` is each one's [N] deviation, where that is known."""
    points = torch.from_numpy(xyz)
    first = torch.from_numpy(first_occurrences(xyz))
    tree = Tree(points[first])
    ordered = take(tree.points, tree.order)
    deviations = torch.from_numpy(np.zeros(len(xyz)) if noise is None else noise)[first]
    normals, *_, index, narrow = _fit_planes(tree, deviations, COARSER_SCALES)
    if sensor is None:
        # Narrow planes turn around a thin wall's rim, so they pass the orientation on, unless noise drowns them.
        is_drowned = ((narrow * normals).sum(1).abs() < ASKEW).float().mean() > MOST_ASKEW
        guide = normals if is_drowned else narrow
        pieces = torch.from_numpy(_propagate(ordered.numpy(), guide.numpy(), index.numpy()))
        normals *= torch.where((guide * normals).sum(1, keepdim=True) < 0, -1, 1)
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
        centres, normals, spreads = (
            points[rows].clone(),
            torch.empty(len(nearest), 3, dtype=torch.float),
            points.new_empty(len(nearest), 2),
        )
        _fit(points.numpy(), nearest.numpy(), squares.numpy(), centres.numpy(), normals.numpy(), spreads.numpy())
        return centres, normals, spreads[:, 0].float(), spreads[:, 1] < noise[rows], nearest[:, : LINKS + 1].clone()

    parts = parallel_map(fit, spans(len(points), 8192))
    centres, normals, roughness, is_noise, neighbours = map(torch.cat, zip(*parts, strict=True))
    planes = _Planes(normals, roughness, is_noise, neighbours, normals.clone())
    if not coarser_scales or len(points) < THINNING * 4 * PLANE_POINTS:
        return planes
    coarse_tree = Tree(centres[::THINNING].contiguous())
    coarse = _fit_planes(coarse_tree, noise[::THINNING], coarser_scales - 1)
    # The mean around each coarse point, since a few noisy or quantised points may be flat by chance.
    usual = take(take(planes.roughness[::THINNING], coarse_tree.order), coarse.neighbours).mean(1)
    is_flatter = (coarse.roughness < FLATTER * usual) | coarse.is_noise
    is_plane = (coarse.roughness < FAR_FLATTER * usual) | coarse.is_noise

    def widen(rows: slice) -> None:
        above = coarse_tree.nearest_in_order(points[rows], 1)[0][:, 0]
        rough, cosines = take(usual, above), (planes.normals[rows] * take(coarse.normals, above)).sum(1)
        is_rim = (1 - cosines.square()) * (1 - rough).square() > TILT * rough
        wide = take(is_flatter, above) & (take(is_plane, above) | ~is_rim)
        planes.normals[rows][wide] = take(coarse.normals, above[wide])
        planes.roughness[rows][wide] = take(coarse.roughness, above[wide])

    parallel_map(widen, spans(len(points), 8192))
    return planes


@kernel(fastmath=FAST_MATH)
def _fit(
    points: np.ndarray,
    nearest: np.ndarray,
    squares: np.ndarray,
    centres: np.ndarray,
    normals: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """Moves the `centres` to their neighbours' weighted means. `spreads` gets the roughness and the deviation."""
    for n in range(len(nearest)):
        here, reach = (centres[n, 0], centres[n, 1], centres[n, 2]), max(squares[n, -1], 1e-300)
        mass, mean, first, others = 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for slot, j in enumerate(nearest[n]):
            weight = np.exp(np.float32(-2 * squares[n, slot] / reach))
            x, y, z = way = scaled(plus((points[j, 0], points[j, 1], points[j, 2]), -1, here), 1 / np.sqrt(reach))
            mass, mean = mass + weight, plus(mean, weight, way)
            first, others = plus(first, weight * x, way), plus(others, weight, (y * y, y * z, z * z))
        x, y, z = mean = scaled(mean, 1 / mass)
        xx, xy, xz = first = plus(scaled(first, 1 / mass), -x, mean)
        yy, yz, zz = others = plus(scaled(others, 1 / mass), -1, (y * y, y * z, z * z))
        normals[n, 0], normals[n, 1], normals[n, 2] = normal = least_axis(first, others)
        centres[n, 0], centres[n, 1], centres[n, 2] = plus(here, np.sqrt(reach), mean)

        # The middle eigenvalue follows from the least, the trace and the sum of squares.
        least = max(dot(normal, times((first, (xy, yy, yz), (xz, yz, zz)), normal)), 0)
        total, square = xx + yy + zz - least, xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz) - least**2
        middle = max((total - np.sqrt(max(2 * square - total**2, 0))) / 2, 0)
        spreads[n, 0] = (least + 1e-6 * total) / (middle + 1e-6 * total)  # 1 on a straight line
        spreads[n, 1] = np.sqrt(least * reach)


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
