"""Normals that agree with their neighbours, and point out of a solid or towards the sensor."""

import numpy as np
import torch

from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.jit import kernel
from pcup.geometry.moments import least_axis
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.runtime.threads import parallel_map, spans

PLANE_POINTS = 20
LINKS = 10  # neighbours that a point passes its orientation to
LEVELS = 256  # of confidence in a link
CLOSED = 0.25  # length of a piece's mean normal below which it counts as a solid


def oriented_normals(xyz: np.ndarray) -> np.ndarray:
    """[N, 3] float32 unit normals of finite points."""
    points = torch.from_numpy(xyz)
    first = torch.from_numpy(first_occurrences(xyz))
    tree = Tree(points[first])
    ordered, k = take(tree.points, tree.order), min(PLANE_POINTS, len(tree.points))
    normals = torch.empty(len(ordered), 3, dtype=torch.float)
    index = torch.empty(len(ordered), min(LINKS + 1, k), dtype=torch.int32)

    def fit(rows: slice) -> None:
        nearest, squares = tree.nearest_in_order(ordered[rows], k)
        offsets = ((take(ordered, nearest) - ordered[rows, None]) / squares[:, -1:, None].sqrt()).float()
        weights = torch.exp(-2 * squares / squares[:, -1:]).float()[..., None]
        offsets -= (weights * offsets).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        normals[rows], index[rows] = least_axis((weights * offsets).mT @ offsets), nearest[:, : index.shape[1]]

    parallel_map(fit, spans(len(ordered), 8192))
    pieces = torch.from_numpy(_propagate(ordered.numpy(), normals.numpy(), index.numpy()))
    normals *= take(_piece_signs(ordered, normals, pieces), pieces)[:, None]

    result = normals.new_empty(len(points), 3)
    result[first.nonzero()[:, 0][tree.order]] = normals
    result[~first] = normals[tree.nearest_in_order(points[~first], 1)[0][:, 0]]
    return result.numpy()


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
