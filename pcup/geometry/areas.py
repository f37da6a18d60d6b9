"""How much of a surface each of its points stands for."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import Surface


def point_areas(surface: Surface, rows: Tensor) -> Tensor:
    """From the ellipse that has a neighbourhood's covariance. Unlike the spacing, that is right on a rim too."""
    areas = np.empty(len(rows))
    _areas(surface.points.numpy(), surface.neighbours.numpy(), surface.spacing.numpy(), rows.long().numpy(), areas)
    return torch.from_numpy(areas)


@kernel(fastmath=FAST_MATH)
def _areas(points: np.ndarray, neighbours: np.ndarray, spacing: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    count = neighbours.shape[1] + 1
    for n, i in enumerate(rows):
        sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
        for j in neighbours[i]:
            x, y = (points[j, 0] - points[i, 0]) / spacing[i], (points[j, 1] - points[i, 1]) / spacing[i]
            z = (points[j, 2] - points[i, 2]) / spacing[i]
            sx, sy, sz, xx, yy, zz = sx + x, sy + y, sz + z, xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
        xx, yy, zz = xx - sx * sx / count, yy - sy * sy / count, zz - sz * sz / count
        xy, xz, yz = xy - sx * sy / count, xz - sx * sz / count, yz - sy * sz / count
        minors = xx * yy - xy * xy + xx * zz - xz * xz + yy * zz - yz * yz  # on a plane, its two eigenvalues' product
        out[n] = 4 * np.pi * np.sqrt(max(minors, 1e-12)) / (count * (count - 1)) * spacing[i] ** 2
