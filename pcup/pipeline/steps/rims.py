"""Where the network's children may not go: into holes, past open borders, or far from a thin limb."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.moments import least_axis, moments
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface, take
from pcup.pipeline.steps.gap import pull_towards
from pcup.pipeline.steps.regions import Region
from pcup.pipeline.steps.roles import LIMB, PITCH, RIM

THICKEST = 0.02  # variance off the plane over all variance: only flat neighbourhoods have rims
FIRST_RADIUS, LAST_RADIUS = 2.0, 5.0  # of a ball, in pitches
ROLLS = ((0.7, 1.0), (0.9, 1.0), (1.3, 0.8), (1.5, 0.4), (1.7, 0.2))  # least radius to go on with, and stride
WITNESSES = 64  # points around a ball that give the density there
FEWEST_MISSING = 14  # points that a ball would hold at that density. Random sampling rarely leaves such a void
STEEPEST = 0.3  # slope to a witness; beyond it the ball has rolled over an edge or a bend, not off a rim
BALLS = 8  # that a new point is checked against
MARGIN = 0.05  # of the last ball's radius, by which new points may enter
LIMB_REACH = 0.45  # spacings from its parent: along a line, the 16 nearest are much farther than the next one


def find_limits(region: Region) -> Callable[[Tensor, Tensor], Tensor]:
    """A function from new points, and the rows of their sources, to the nearest places where they may be."""
    surface, kind = region.surface, region.roles.kind
    balls = _find_empty_balls(surface, (kind == RIM) & (region.share > 0))

    def limit(points: Tensor, source_rows: Tensor) -> Tensor:
        if len(rows := take(kind == LIMB, source_rows).nonzero()[:, 0]):
            anchors, spacing = take(surface.points, source_rows[rows]), take(surface.spacing, source_rows[rows])
            points[rows] = pull_towards(points[rows], anchors, LIMB_REACH * spacing[:, None])
        return balls.hold_back(points, surface.points, source_rows) if balls else points

    return limit


class EmptyBalls(NamedTuple):
    """Empty balls that touch the rims of a surface and have their centres in its plane."""

    centres: Tree
    radii: Tensor
    near: Tensor  # [N] mask of the measured points whose children might reach one

    def hold_back(self, points: Tensor, measured: Tensor, source_rows: Tensor) -> Tensor:
        """Stops each point where the way from its source first enters a ball."""
        rows = take(self.near, source_rows).nonzero()[:, 0]
        origins, ends = take(measured, take(source_rows, rows)), take(points, rows)
        balls = self.centres.nearest(ends, min(BALLS, len(self.radii)))[0]
        way, to_centre = ends - origins, take(self.centres.points, balls) - origins[:, None]
        a, b = way.square().sum(1, keepdim=True), (to_centre * way[:, None]).sum(-1)
        entry = (b - (b * b - a * (to_centre.square().sum(-1) - take(self.radii, balls).square())).sqrt()) / a
        share = torch.where(entry >= 0, entry, 1).amin(1, keepdim=True).clamp_max(1)
        return points.index_copy(0, rows, origins + share * way)


def _find_empty_balls(surface: Surface, rim: Tensor) -> EmptyBalls | None:
    """Rolls a ball away from each flat point of the mask `rim`, and keeps it if it finds room."""
    rows = rim.nonzero()[:, 0]
    if not len(rows):
        return None
    mean, covariance = (part[..., -1, :].movedim(-1, 0) for part in moments(surface, rows))
    tree = Tree(surface.points)
    pitch = PITCH * take(surface.spacing, take(surface.neighbours, rows)[:, ::3]).kthvalue(4).values[:, None]
    centres = take(surface.points, rows) - FIRST_RADIUS * pitch * F.normalize(mean, dim=1)
    roomy = tree.nearest_in_order(centres, 1)[1][:, 0].sqrt() > ROLLS[0][0] * pitch[:, 0]
    rows, mean, covariance, pitch = rows[roomy], mean[roomy], covariance[roomy], pitch[roomy]

    normal = least_axis(covariance)
    thickness = (normal[:, :, None] * covariance * normal[:, None]).sum((1, 2))
    flat = thickness < THICKEST * covariance.diagonal(dim1=1, dim2=2).sum(1)
    centres = take(surface.points, rows) - FIRST_RADIUS * pitch * _direction_in_plane(mean, normal)
    centres, normal, pitch = centres[flat], normal[flat], pitch[flat]

    trail = centres.new_empty(len(centres), 0, 4)  # centre and radius after each roll
    for least, stride in ROLLS:
        nearest, squares = tree.nearest(centres, 4)
        trail = torch.cat([trail, torch.cat([centres, squares[:, :1].sqrt()], 1)[:, None]], 1)
        distances = squares.sqrt() / pitch
        away = (centres[:, None] - take(surface.points, nearest)) / squares.sqrt()[..., None]
        pull = (away * (-distances / stride).softmax(1)[..., None]).sum(1)
        centres = centres + pitch * stride * (distances[:, :1] < LAST_RADIUS) * _direction_in_plane(pull, normal)
        going = (distances[:, 0] > least).nonzero()[:, 0]
        if not len(going):
            return None
        centres, normal, pitch, trail = (take(part, going) for part in (centres, normal, pitch, trail))

    nearest, squares = tree.nearest(centres, min(WITNESSES, len(surface.points)))
    missing = squares.shape[1] * squares[:, 0] / (squares[:, -1] - squares[:, 0])  # at the density around the ball
    heights = ((take(surface.points, nearest) - centres[:, None]) @ normal.double()[..., None])[..., 0]
    empty = (missing > FEWEST_MISSING) & ((heights.square() / squares).amax(1) < STEEPEST**2)
    if not empty.any():
        return None
    near = torch.zeros_like(rim)
    near[nearest[empty, :16]] = True
    balls = trail[empty, ::2]  # the earlier, smaller ones reach into the corners
    radii = balls[..., 3] - MARGIN * squares[empty, :1].sqrt()
    return EmptyBalls(Tree(balls[..., :3].reshape(-1, 3)), radii.flatten(), near)


def _direction_in_plane(vectors: Tensor, normal: Tensor) -> Tensor:
    return F.normalize(vectors - (vectors * normal).sum(1, keepdim=True) * normal, dim=1)
