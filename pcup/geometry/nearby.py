"""Distances to a surface's points without a search, for places whose nearest is known to be beside a given one."""

import numpy as np
import torch
from torch import Tensor

from pcup.geometry.jit import FAST_MATH, kernel
from pcup.geometry.surface import Surface

NEARBY = 10  # neighbours of the given point that are looked at


def squares_to_nearby(places: Tensor, rows: Tensor, surface: Surface) -> Tensor:
    """The squared distance from each place to the nearest among the point of its row and that one's neighbours."""
    out = np.empty(len(places))
    _least_squares(*(part.contiguous().numpy() for part in (places, rows, surface.points, surface.neighbours)), out)
    return torch.from_numpy(out)


@kernel(fastmath=FAST_MATH)
def _least_squares(
    places: np.ndarray, rows: np.ndarray, points: np.ndarray, neighbours: np.ndarray, out: np.ndarray
) -> None:
    for n, i in enumerate(rows):
        out[n] = np.inf
        for slot in range(-1, min(NEARBY, neighbours.shape[1])):
            j = np.uint64(neighbours[i, slot] if slot >= 0 else i)
            x, y, z = points[j, 0] - places[n, 0], points[j, 1] - places[n, 1], points[j, 2] - places[n, 2]
            out[n] = min(out[n], x * x + y * y + z * z)
