"""The shape of each point's neighbourhood at four sizes: its mean and covariance."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.frames import NEIGHBOURS, use_kernels
from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import Surface

SIZES = (4, 8, 16, NEIGHBOURS)


def moments(surface: Surface, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Means [3, size, n] and covariances [3, 3, size, n] of the points `rows`, each with its 4, 8, 16 or 30 nearest.

    They are relative to the point and in units of its spacing. Points come last so that sums over the axes are quick.
    """
    if use_kernels(surface.points):
        sums = torch.empty(12, len(SIZES), len(rows) + 16)  # the 16 keep the rows out of each other's cache sets
        _sums(*(tensor.contiguous().numpy() for tensor in (*surface, rows.long())), sums.numpy())
        first, second = sums[:3, :, : len(rows)], sums[3:, :, : len(rows)].unflatten(0, (3, 3))
    else:
        delta = surface.points[surface.neighbours[rows]] - surface.points[rows, None]
        delta = (delta / surface.spacing[rows, None, None]).float().permute(2, 1, 0)
        first = torch.stack([delta[:, :size].sum(1) / (size + 1) for size in SIZES], 1)
        second = torch.stack([(delta[:, None, :size] * delta[:, :size]).sum(2) / (size + 1) for size in SIZES], 2)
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
