"""The shape of each point's neighbourhood at four sizes: its mean and covariance."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import NEIGHBOURS, Surface

SIZES = (4, 8, 16, NEIGHBOURS)


def moments(surface: Surface, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Means [3, size, n] and covariances [3, 3, size, n] of the points `rows`, each with its 4, 8, 16 or 30 nearest.

    They are relative to the point and in units of its spacing. Points come last so that sums over the axes are quick.
    """
    # The 16 spare columns keep the rows out of each other's cache sets.
    sums = torch.empty(12, len(SIZES), len(rows) + 16, dtype=torch.float)
    _sums(*(tensor.contiguous().numpy() for tensor in (*surface, rows.long())), sums.numpy())
    first, second = sums[:3, :, : len(rows)], sums[3:, :, : len(rows)].unflatten(0, (3, 3))
    return first, second - first[:, None] * first


def spread(covariance: Tensor) -> Tensor:
    """Variance across a neighbourhood's main axis over that along it, while this is small: 0 on a line."""
    trace = covariance[0, 0] + covariance[1, 1] + covariance[2, 2]
    return (1 - covariance.square().sum((0, 1)) / trace.square()) / 2


def main_axis(covariance: Tensor) -> Tensor:
    """[3, 3, n] covariances of nearly straight neighbourhoods -> [n, 3] unit directions."""
    longest = covariance.diagonal().argmax(1)
    axis = covariance.take_along_dim(longest[None, None], 0)[0]
    for _ in range(2):
        axis = (covariance * axis).sum(1)
        axis = axis / axis.square().sum(0).sqrt()
    return axis.T.contiguous()


def least_axis(covariance: Tensor) -> Tensor:
    """Eigenvector of the smallest eigenvalue of [N, 3, 3] matrices, by power iteration on the adjugate."""

    def unit_trace(matrix: Tensor) -> Tensor:
        return matrix / (matrix.diagonal(dim1=1, dim2=2).sum(-1)[:, None, None] + 1e-20)

    damped = unit_trace(covariance) + 1e-4 * torch.eye(3, dtype=covariance.dtype, device=covariance.device)
    power = torch.linalg.cross(damped.roll(-1, 1), damped.roll(1, 1))
    for _ in range(5):
        power = unit_trace(power)
        power = (power[:, :, None] * power[:, None]).sum(-1)  # elementwise, so that autocast leaves it in float32
    column = power.diagonal(dim1=1, dim2=2).argmax(-1)
    return F.normalize(power[torch.arange(len(power), device=power.device), column], dim=-1)


@kernel(fastmath=FAST_MATH)
def _sums(points: np.ndarray, index: np.ndarray, spacing: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(rows)):
        i = np.uint64(rows[n])
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        start = 0
        for size in range(len(SIZES)):
            for j in range(start, SIZES[size]):
                other = np.uint64(index[i, np.uint64(j)])
                x, y = points[other, 0] - points[i, 0], points[other, 1] - points[i, 1]
                z = points[other, 2] - points[i, 2]
                sx, sy, sz, xx, yy, zz = sx + x, sy + y, sz + z, xx + x * x, yy + y * y, zz + z * z
                xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
            start = SIZES[size]
            one = 1 / (spacing[i] * (start + 1))
            two = one / spacing[i]
            out[0, size, n], out[1, size, n], out[2, size, n] = sx * one, sy * one, sz * one
            out[3, size, n], out[7, size, n], out[11, size, n] = xx * two, yy * two, zz * two
            out[4, size, n] = out[6, size, n] = xy * two
            out[5, size, n] = out[9, size, n] = xz * two
            out[8, size, n] = out[10, size, n] = yz * two
