"""Pooling the judge's answers. It sees each link alone and now and then slips, but real gaps come in runs."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.links import LINKS
from pcup.geometry.surface import take

BESIDE = 6  # nearest points whose links are compared
ALIKE = 0.3  # of a link's length: how far from parallel and equal another may be
# Times the gap on a point's other side:
USUAL = 2  # up to which a gap is one of many between lines, and may be trusted more for their sake
WIDEST = 5  # from which it is where the scan ends, such as under the sensor
NEARBY = 1024  # points, in spatial order, whose links share one prior
MOST_TRUST = 0.7  # that it adds to their log-odds. Lowering them has no limit, since a gap costs less than a ghost


def agreed_odds(
    odds: Tensor, starts: np.ndarray, ways: np.ndarray, lengths: Tensor, neighbours: np.ndarray, run: slice
) -> Tensor:
    """The [L, stations] log-odds of links that run along the [L, 3] `ways` from rising `starts` in a `run` of rows."""
    pooled = torch.empty_like(odds)
    first = np.searchsorted(starts, np.arange(run.start, run.stop + 1))
    _pool(odds.contiguous().numpy(), starts, ways, neighbours, run.start, first, pooled.numpy())
    prior = _local_prior(torch.from_numpy(starts), pooled)
    beside = torch.empty_like(lengths)
    _shortest_other(starts, lengths.numpy(), (pooled + prior[:, None] > 0).all(1).numpy(), beside.numpy())
    is_usual = (lengths < USUAL * beside) & beside.isfinite()
    pooled += prior.minimum(is_usual * prior.new_tensor(MOST_TRUST))[:, None]
    return pooled.masked_fill_((lengths > WIDEST * beside)[:, None], -torch.inf)


@kernel(fastmath=FAST_MATH)
def _pool(
    odds: np.ndarray,
    starts: np.ndarray,
    ways: np.ndarray,
    neighbours: np.ndarray,
    low: int,
    first: np.ndarray,
    out: np.ndarray,
) -> None:
    """The mean over each link and the like links beside it. A neighbour without one counts as undecided.

    `first` has the first link of each row from `low` on.
    """
    for n in range(len(starts)):
        x, y, z, count = ways[n, 0], ways[n, 1], ways[n, 2], 1
        for station in range(odds.shape[1]):
            out[n, station] = odds[n, station]
        for row in neighbours[starts[n], :BESIDE]:
            if 0 <= row - low < len(first) - 1:
                count += 1
                for m in range(first[row - low], first[row - low + 1]):
                    apart = (ways[m, 0] - x) ** 2 + (ways[m, 1] - y) ** 2 + (ways[m, 2] - z) ** 2
                    if apart < ALIKE**2 * (x * x + y * y + z * z):
                        for station in range(odds.shape[1]):
                            out[n, station] += odds[m, station]
                        break
        for station in range(odds.shape[1]):
            out[n, station] /= count


@kernel
def _shortest_other(starts: np.ndarray, lengths: np.ndarray, is_real: np.ndarray, out: np.ndarray) -> None:
    """For each link, the length of the shortest other one from its start that is likely to be real all along."""
    for n in range(len(starts)):
        out[n] = np.inf
        for m in range(max(0, n - LINKS + 1), min(len(starts), n + LINKS)):
            if m != n and starts[m] == starts[n] and is_real[m]:
                out[n] = min(out[n], lengths[m])


def _local_prior(starts: Tensor, odds: Tensor) -> Tensor:
    """What to add to the log-odds where more or fewer links are real than half, as about were in training."""
    _, cell, counts = (starts // NEARBY).unique_consecutive(return_inverse=True, return_counts=True)
    shift = torch.zeros(len(counts), dtype=odds.dtype)
    for _ in range(2):  # of expectation maximisation (Saerens et al. 2002)
        chances = (odds + take(shift, cell)[:, None]).sigmoid().mean(1).nan_to_num_(0)
        shift = (torch.zeros_like(shift).index_add_(0, cell, chances) / counts).logit(1e-6).clamp_max_(MOST_TRUST)
    return take(shift, cell)
