"""Where new points may not go: into holes, past open borders, or too far from every measured point."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.frames import least_axis
from pcup.geometry.moments import moments
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface, take
from pcup.pipeline.roles import PITCH

THICKEST = 0.02  # variance off the plane over all variance: only flat neighbourhoods have rims
FIRST_RADIUS, LAST_RADIUS = 2.0, 5.0  # of a ball, in pitches
STRIDES = (1.0, 1.0, 0.8, 0.4, 0.2)  # by which it rolls
WITNESSES = 64  # points around a ball that give the density there
FEWEST_MISSING = 14  # points that a ball would hold at that density. Random sampling rarely leaves such a void
STEEPEST = 0.3  # slope to a witness; beyond it the ball has rolled over an edge or a bend, not off a rim
BALLS = 8  # that a new point is checked against
MARGIN = 0.05  # of the last ball's radius, by which new points may enter
GAP_MARGIN = 0.99  # of the largest gap, so that rounding in the output file doesn't cross it


class Hollows(NamedTuple):
    """Empty balls that touch the rims of a surface and have their centres in its plane."""

    centres: Tree
    radii: Tensor
    near: Tensor  # [N] mask of the measured points whose children might reach one

    def hold_back(self, points: Tensor, measured: Tensor, ancestors: Tensor) -> Tensor:
        """Stops each point where the way from its measured ancestor first enters a ball."""
        rows = take(self.near, ancestors).nonzero()[:, 0]
        origins, ends = take(measured, take(ancestors, rows)), take(points, rows)
        balls = self.centres.nearest(ends, min(BALLS, len(self.radii)))[0]
        way, to_centre = ends - origins, take(self.centres.points, balls) - origins[:, None]
        a, b = way.square().sum(1, keepdim=True), (to_centre * way[:, None]).sum(-1)
        entry = (b - (b * b - a * (to_centre.square().sum(-1) - take(self.radii, balls).square())).sqrt()) / a
        share = torch.where(entry >= 0, entry, 1).amin(1, keepdim=True).clamp_max(1)
        return points.index_copy(0, rows, origins + share * way)


def find_hollows(surface: Surface, rim: Tensor) -> Hollows | None:
    """Rolls a ball away from each flat point of the mask `rim`, and keeps it if it finds room."""
    rows = rim.nonzero()[:, 0]
    if not len(rows):
        return None
    mean, covariance = (part[..., -1, :].movedim(-1, 0) for part in moments(surface, rows))
    normal = least_axis(covariance)
    thickness = (normal[:, :, None] * covariance * normal[:, None]).sum((1, 2))
    flat = thickness < THICKEST * covariance.diagonal(dim1=1, dim2=2).sum(1)
    rows, mean, normal = rows[flat], mean[flat].double(), normal[flat].double()
    if not len(rows):
        return None

    def in_plane(vectors: Tensor) -> Tensor:
        return vectors - (vectors * normal).sum(1, keepdim=True) * normal

    pitch = PITCH * take(surface.spacing, take(surface.index, rows)).kthvalue(10).values[:, None]
    centres = take(surface.points, rows) - FIRST_RADIUS * pitch * F.normalize(in_plane(mean), dim=1)
    tree, trail = Tree(surface.points), []
    for stride in STRIDES:
        nearest, squares = tree.nearest(centres, 4)
        distances = squares.sqrt() / pitch
        trail.append(torch.cat([centres, squares[:, :1].sqrt()], 1))
        away = F.normalize(centres[:, None] - take(surface.points, nearest), dim=-1, eps=1e-300)
        pull = (away * (-distances / stride).softmax(1)[..., None]).sum(1)
        centres = centres + pitch * stride * (distances[:, :1] < LAST_RADIUS) * F.normalize(in_plane(pull), dim=1)
    nearest, squares = tree.nearest(centres, min(WITNESSES, len(surface.points)))
    radii = squares[:, 0].sqrt()
    missing = squares.shape[1] * squares[:, 0] / (squares[:, -1] - squares[:, 0])  # at the density around the ball
    heights = ((take(surface.points, nearest) - centres[:, None]) * normal[:, None]).sum(-1)
    hollow = (missing > FEWEST_MISSING) & ((heights.square() / squares).amax(1) < STEEPEST**2)
    if not hollow.any():
        return None
    near = torch.zeros_like(rim)
    near[nearest[hollow, :16]] = True
    balls = torch.cat([step[hollow] for step in trail[::2]])  # the earlier, smaller ones reach into the corners
    margins = MARGIN * radii[hollow].repeat(len(trail[::2]))
    return Hollows(Tree(balls[:, :3].contiguous()), balls[:, 3] - margins, near)


def pull_within(points: Tensor, measured: Tensor, gap: float) -> Tensor:
    """Moves each point straight towards the nearest measured one, as far as it takes to be within `gap`."""
    nearest, squares = Tree(measured).nearest(points, 1)
    anchors = take(measured, nearest[:, 0])
    factor = GAP_MARGIN * gap / squares.sqrt()
    return torch.where(factor < 1, anchors + factor * (points - anchors), points)
