"""Keeping new points within the largest gap that the user allows from a measured one."""

import torch
from torch import Tensor

from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface, take
from pcup.pipeline.options import Options

GAP_MARGIN = 0.99  # of the largest gap
ROUNDING_SHARE = 0.0015  # of it, along each axis. A new point rounded twice and a measured one once stay in the margin


def keep_within_gap(points: Tensor, surface: Surface, options: Options) -> Tensor:
    """Moves each point straight towards the nearest measured one, as far as it takes."""
    if options.max_gap is None:
        return points
    nearest = Tree(surface.points).nearest(points, 1)[0]
    anchors = take(surface.points, nearest[:, 0])
    factor = GAP_MARGIN * options.max_gap / (points - anchors).norm(dim=1, keepdim=True)
    return torch.where(factor < 1, anchors + factor * (points - anchors), points)
