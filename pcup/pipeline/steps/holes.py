"""Closing the holes of a surface with points as dense as those around them, on a spline through those."""

from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.areas import point_areas
from pcup.geometry.fps import farthest
from pcup.geometry.neighbours import Tree
from pcup.geometry.rims import Loop, find_loops, on_rims
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.models.local.features import fit_frames

STRIDES = (1, 4, 16)  # thinner copies have rims where scan lines or noise leave the cloud itself none
LONGEST = 8  # times the largest width: how far a hole may extend
LEAST_AGREEMENT = 0.6  # mean cosine between the rim's normals and the hole's. A bowl's edge has less: it is no hole
CLEARANCE = 0.8  # pitches between a new point and a measured one
MOST_POINTS = 1 << 20  # on one hole's lattice
MOST_SUPPORTS, SHORT_RIM = 1000, 24  # points
SMOOTHING = 1.0  # with lengths in pitches


def points_in_holes(surface: Surface, is_own: np.ndarray, width: float) -> Tensor:
    """For the holes whose rims have points of the mask `is_own`, and in which no wider circle fits."""
    tree, patches = Tree(surface.points), [surface.points[:0]]
    known = np.zeros(len(is_own), int)  # for each point, the number of a loop that passes beside it
    numbers = count(1)
    for stride in (stride for stride in STRIDES if len(is_own) > stride * (NEIGHBOURS + 1)):
        copy, rows = _thinned(surface, stride)
        frames, found = frames_of(copy), [surface.points[:0]]
        for loop in find_loops(copy, frames, on_rims(copy, frames, np.flatnonzero(is_own[rows]))):
            rim = rows[loop.rows]
            beside, counts = np.unique(known[rim], return_counts=True)
            if (counts[beside > 0] > len(rim) / 2).any():  # walked before, the other way round or in a denser copy
                continue
            known[rim] = next(numbers)
            if (axes := _hole_axes(surface.points.numpy()[rim], loop, width)) is not None:
                found.append(_patch(copy, stride, frames, torch.from_numpy(loop.rows), axes, tree, width))
        known[surface.neighbours.numpy()[known > 0]] = known[known > 0, None]  # a thinner copy's rim lies further in
        patches.append(_apart_from(torch.cat(found), torch.cat(patches), tree))
    return torch.cat(patches)


def _thinned(surface: Surface, stride: int) -> tuple[Surface, np.ndarray]:
    if stride == 1:
        return surface, np.arange(len(surface.points))
    copy, rows = Surface.of(surface.points[::stride].clone())
    return copy, stride * rows.numpy()


def frames_of(surface: Surface) -> np.ndarray:
    return fit_frames(surface.points, surface.neighbours)[1].numpy()


def _apart_from(points: Tensor, earlier: Tensor, measured: Tree) -> Tensor:
    """Those that are not within a patch that is there already."""
    if not (len(points) and len(earlier)):
        return points
    to_earlier, to_measured = (tree.nearest(points, 1)[1][:, 0] for tree in (Tree(earlier), measured))
    return points[to_earlier > to_measured]


def _hole_axes(rim: np.ndarray, loop: Loop, width: float) -> Tensor | None:
    """[3, 3] along it, across it and out of it; or None if the loop is an outer border, or too long."""
    rim = rim - rim.mean(0)
    turns = np.r_[rim[1:], rim[:1]].T @ rim
    area = (turns - turns.T)[[1, 2, 0], [2, 0, 1]]  # the sum of the cross products of each point's successor with it
    normal = area / (np.linalg.norm(area) + 1e-300)
    if (loop.normals @ normal).mean() < LEAST_AGREEMENT or np.ptp(rim, axis=0).max() > LONGEST * width:
        return None
    flat = rim - np.outer(rim @ normal, normal)
    along = np.linalg.eigh(flat.T @ flat)[1][:, 2]
    return torch.from_numpy(np.stack([along, np.cross(normal, along), normal]))


def _patch(
    surface: Surface, stride: int, frames: np.ndarray, rim: Tensor, axes: Tensor, tree: Tree, width: float
) -> Tensor:
    """The `surface` has one in `stride` of the points in the `tree`."""
    supports = _supports(surface, rim)
    pitch, centre = (float(point_areas(surface, supports).median()) / stride) ** 0.5, take(surface.points, rim).mean(0)

    def local(rows: Tensor) -> Tensor:
        return (take(surface.points, rows) - centre) @ axes.T / pitch

    outline = local(rim)
    places = _lattice_within(outline[:, :2])
    if not len(places):
        return centre.new_empty(0, 3)
    is_level = (torch.from_numpy(frames[supports, 2]).double() @ axes[2]).abs() > 0.5  # no wall beside the hole
    known = local(supports[is_level] if is_level.sum() > len(rim) else supports)
    points = centre + pitch * torch.cat([places, _spline(known, places)], 1) @ axes
    clearance = tree.nearest(points, 1)[1][:, 0].sqrt()
    # The true rim lies about half a pitch inside the points on it.
    return points[(clearance > CLEARANCE * pitch) & (2 * clearance.max() - 1.5 * pitch <= width)]


def _supports(surface: Surface, rim: Tensor) -> Tensor:
    """The rim, and the points behind it: two steps deep, or one if it is short."""
    rows = rim
    for _ in range(1 + (len(rim) > SHORT_RIM)):
        rows = torch.cat([rows, take(surface.neighbours, rows).flatten()]).unique()
    return rows


def _lattice_within(outline: Tensor) -> Tensor:
    """[n, 2] triangular, with one point to the unit of area unless that would be too many."""
    from matplotlib.path import Path

    low, high = outline.amin(0), outline.amax(0)
    step = (4 / 3) ** 0.25 * max(1, float((high - low).prod() / MOST_POINTS) ** 0.5)
    x, y = (torch.arange(int(n) + 1, dtype=torch.double) for n in (high - low) / step * low.new_tensor([1, 2 / 3**0.5]))
    column, row = torch.cartesian_prod(x, y).T
    places = low + step * torch.stack([column + row % 2 / 2, row * 3**0.5 / 2], 1)
    return places[Path(outline.numpy()).contains_points(places.numpy())]


def _spline(known: Tensor, places: Tensor) -> Tensor:
    """[n, 1] heights of a smoothing thin-plate spline. In PyTorch, whose sums don't depend on the number of threads."""
    if len(known) > MOST_SUPPORTS:
        known = take(known, farthest(known, MOST_SUPPORTS))

    def terms(xy: Tensor) -> Tensor:
        radii = torch.cdist(xy, known[:, :2], compute_mode="donot_use_mm_for_euclid_dist")
        return torch.cat([torch.xlogy(radii.square(), radii), torch.ones_like(xy[:, :1]), xy], 1)

    top = terms(known[:, :2])
    system = torch.cat([top, F.pad(top[:, -3:].T, (0, 3))])
    system.diagonal().add_(F.pad(top.new_full((len(known),), SMOOTHING), (0, 3), value=-1e-9))
    weights = torch.linalg.solve(system, F.pad(known[:, 2:], (0, 0, 0, 3)))
    return torch.cat([terms(some) @ weights for some in places.split(1024)])
