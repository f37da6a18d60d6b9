"""Each point's surroundings at five scales: its nearest in the cloud, and in ever thinner copies of it."""

from typing import NamedTuple

import numpy as np

from pcup.geometry import kdtree
from pcup.geometry.jit import inlined, kernel
from pcup.geometry.surface import NEIGHBOURS, Surface
from pcup.runtime.threads import parallel_map, spans

LEVELS, THINNING, GROUP = 4, 4, 12  # each copy has a quarter of the points before it, and shows twelve
COARSE = NEIGHBOURS + 2  # where the thinner copies start in a point's surroundings: the point itself fills two places
SEEN = COARSE + LEVELS * GROUP
FARTHEST = np.float32(1e6)  # so that float32 can square an offset twice


class Pyramid(NamedTuple):
    points: np.ndarray  # [N, 3]
    neighbours: np.ndarray  # [N, 30]
    spacing: np.ndarray  # [N]
    group_of: np.ndarray  # [N, LEVELS] the group around the nearest point of each copy
    groups: np.ndarray  # [M, GROUP] rows of points


def build_pyramid(surface: Surface) -> Pyramid:
    """Only the points of a copy search that copy, and the others borrow from the nearest of them."""
    points = finer = surface.points.numpy()
    nearest, group_of, groups = np.arange(len(points)), [], list[np.ndarray]()
    listed = surface.neighbours.numpy()
    for level in range(1, LEVELS + 1):
        copy = np.ascontiguousarray(finer[::THINNING])
        tree = kdtree.build(copy)
        nearest = _nearest_kept(listed, finer, tree)[nearest]
        listed = found = _nearest(tree, copy, min(GROUP, len(copy)))
        group_of.append(nearest + sum(map(len, groups)))
        groups.append(np.pad(found, ((0, 0), (0, GROUP - found.shape[1])), "edge") * THINNING**level)
        finer = copy
    tables = np.stack(group_of, 1, dtype=np.int32), np.concatenate(groups, dtype=np.int32)
    return Pyramid(points, surface.neighbours.numpy(), surface.spacing.numpy(), *tables)


def _nearest_kept(listed: np.ndarray, points: np.ndarray, tree: kdtree.KdTree) -> np.ndarray:
    """For each point, the nearest in the thinner copy that the `tree` holds. Its `listed` nearest seldom lack one."""
    nearest = np.empty(len(points), np.int64)
    _first_kept(listed, nearest)
    if len(lacking := np.flatnonzero(nearest < 0)):
        nearest[lacking] = _nearest(tree, points[lacking], 1)[:, 0]
    return nearest


@kernel
def _first_kept(listed: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(listed)):
        row, slot = i, 0
        while row % THINNING and slot < listed.shape[1]:
            row, slot = listed[i, slot], slot + 1
        out[i] = -1 if row % THINNING else row // THINNING


def _nearest(tree: kdtree.KdTree, queries: np.ndarray, k: int) -> np.ndarray:
    parts = parallel_map(lambda run: tree.order[tree.nearest(queries[run], k)[0]], spans(len(queries), 4096))
    return np.concatenate(parts, dtype=np.int32)


@inlined
def gather(pyramid: Pyramid, i: int, origin: int, unit: float, rows: np.ndarray, offsets: np.ndarray, at: int) -> None:
    """Puts the SEEN points around `i` into the columns from `at` on, as rows and as offsets from `origin`."""
    points = pyramid.points
    for j in range(NEIGHBOURS):
        rows[at + j] = pyramid.neighbours[i, j]
    rows[at + NEIGHBOURS] = rows[at + NEIGHBOURS + 1] = i
    for level in range(LEVELS):
        group = np.uint64(pyramid.group_of[i, level])
        for j in range(GROUP):
            rows[at + COARSE + level * GROUP + j] = pyramid.groups[group, j]
    x, y, z, scale = points[origin, 0], points[origin, 1], points[origin, 2], 1 / unit
    for j in range(np.uint64(at), np.uint64(at + SEEN)):
        row = np.uint64(rows[j])
        offsets[0, j], offsets[1, j] = (points[row, 0] - x) * scale, (points[row, 1] - y) * scale
        offsets[2, j] = (points[row, 2] - z) * scale
    for axis in range(3):
        for j in range(np.uint64(at), np.uint64(at + SEEN)):
            offsets[axis, j] = max(-FARTHEST, min(FARTHEST, offsets[axis, j]))
