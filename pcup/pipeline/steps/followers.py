"""Passing the judge's answers on. It sees only the links of leaders, and each is the model for those beside it."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel


def list_links(table: np.ndarray, leaders: np.ndarray, first: int) -> tuple[np.ndarray, ...]:
    """Of a table of ends for the rows from `first` on.

    Returns the links' starts and ends, the numbers of the links to judge, and for every link its model among those.
    """
    starts, slots = np.nonzero(table >= 0)
    judged, number = np.flatnonzero(leaders[starts] == starts), np.empty_like(table)
    number[starts[judged], slots[judged]] = np.arange(len(judged))
    return first + starts, table[starts, slots], judged, number[leaders[starts], slots]


def beside_models(
    points: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    judged: np.ndarray,
    models: np.ndarray,
    axes: Tensor,
    heights: Tensor,
) -> tuple[np.ndarray, Tensor, Tensor, Tensor]:
    """Every link's way, length, axes and heights, from the `axes` and `heights` of the judged ones.

    A follower gets its model's surface, so that the noise of its own ends is taken out as that of the model's was.
    """
    ways, lengths = np.empty((len(starts), 3)), np.empty(len(starts))
    own_axes, own_heights = axes.numpy().take(models, 0), heights.numpy().take(models, 0)
    _adapt(points, starts, ends, judged[models], ways, lengths, own_axes, own_heights)
    return ways, torch.from_numpy(lengths), torch.from_numpy(own_axes), torch.from_numpy(own_heights)


@kernel(fastmath=FAST_MATH)
def _adapt(
    points: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    models: np.ndarray,
    ways: np.ndarray,
    lengths: np.ndarray,
    axes: np.ndarray,
    heights: np.ndarray,
) -> None:
    """A link's model comes no later than it does."""
    for n, m in enumerate(models):
        square = at_start = at_end = 0.0
        for axis in range(3):
            ways[n, axis] = points[ends[n], axis] - points[starts[n], axis]
            square += ways[n, axis] * ways[n, axis]
            at_start += axes[n, 2, axis] * (points[starts[m], axis] - points[starts[n], axis])
            at_end += axes[n, 2, axis] * (points[ends[m], axis] - points[ends[n], axis])
        lengths[n] = np.sqrt(square)
        for axis in range(3):
            axes[n, 0, axis] = ways[n, axis] / lengths[n]
        for station in range(heights.shape[1]):
            above = at_start + (at_end - at_start) * (station + 1) / (2 * heights.shape[1])
            heights[n, station] = (heights[n, station] * lengths[m] + above) / lengths[n]
