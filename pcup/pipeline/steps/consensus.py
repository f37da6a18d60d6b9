"""Pooling the judge's answers. It sees each link alone and now and then slips, but real gaps come in runs."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import take

BESIDE = 6  # nearest points whose links are compared
ALIKE = 0.3  # of a link's length: how far from parallel and equal another may be
WIDEST = 5  # times the gap on a point's other side. A wider one is where the scan ends, such as under the sensor
NEARBY = 1024  # points, in spatial order, whose links share one prior


def agreed_odds(odds: Tensor, starts: np.ndarray, ways: np.ndarray, neighbours: np.ndarray) -> Tensor:
    """The [L, stations] log-odds of links that run along the [L, 3] `ways` from the rising rows `starts`."""
    pooled = torch.empty_like(odds)
    _pool(odds.contiguous().numpy(), starts, ways, neighbours, pooled.numpy())
    rows, lengths = torch.from_numpy(starts), torch.from_numpy(ways).norm(dim=1)
    pooled += _local_prior(rows, pooled)[:, None]
    return pooled.masked_fill_((lengths > WIDEST * _shortest_real(rows, lengths, pooled))[:, None], -torch.inf)


@kernel(fastmath=FAST_MATH)
def _pool(odds: np.ndarray, starts: np.ndarray, ways: np.ndarray, neighbours: np.ndarray, out: np.ndarray) -> None:
    """The mean over each link and the like links beside it. A neighbour without one counts as undecided."""
    if not len(starts):
        return
    low, high = starts[0], starts[-1]
    first = np.searchsorted(starts, np.arange(low, high + 2))
    for n in range(len(starts)):
        x, y, z, count = ways[n, 0], ways[n, 1], ways[n, 2], 1
        for station in range(odds.shape[1]):
            out[n, station] = odds[n, station]
        for row in neighbours[starts[n], :BESIDE]:
            if low <= row <= high:
                count += 1
                for m in range(first[row - low], first[row - low + 1]):
                    apart = (ways[m, 0] - x) ** 2 + (ways[m, 1] - y) ** 2 + (ways[m, 2] - z) ** 2
                    if apart < ALIKE**2 * (x * x + y * y + z * z):
                        for station in range(odds.shape[1]):
                            out[n, station] += odds[m, station]
                        break
        for station in range(odds.shape[1]):
            out[n, station] /= count


def _shortest_real(starts: Tensor, lengths: Tensor, odds: Tensor) -> Tensor:
    """For each link, the length of the shortest one from its start that is likely to be real all along."""
    points, point = starts.unique_consecutive(return_inverse=True)
    real = lengths.where((odds > 0).all(1), torch.inf)
    return take(lengths.new_full(points.shape, torch.inf).scatter_reduce_(0, point, real, "amin"), point)


def _local_prior(starts: Tensor, odds: Tensor) -> Tensor:
    """What to add to the log-odds where under half of the links are real, which is about the share in training."""
    _, cell, counts = (starts // NEARBY).unique_consecutive(return_inverse=True, return_counts=True)
    shift = torch.zeros(len(counts), dtype=odds.dtype)
    for _ in range(2):  # of expectation maximisation (Saerens et al. 2002)
        chances = (odds + take(shift, cell)[:, None]).sigmoid().mean(1).nan_to_num_(0)
        shift = (torch.zeros_like(shift).index_add_(0, cell, chances) / counts).logit(1e-6).clamp_max_(0)
    return take(shift, cell)
