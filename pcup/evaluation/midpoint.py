"""Plain midpoint interpolation: what a model has to beat."""

import numpy as np
import torch
from scipy.spatial import KDTree

from pcup.geometry.fps import farthest

NEIGHBOURS = 10
MOST_RATIO = 4  # of one pass; there are at least NEIGHBOURS / 2 midpoints for each point


def midpoints(points: np.ndarray, count: int) -> np.ndarray:
    """Distinct `points` [N, 3] followed by midpoints between neighbours, `count` in all.

    As in pcup's pipeline, FPS picks among the candidates and follows the local density, so that a comparison
    shows what the network adds.
    """
    while len(points) < count:
        k = min(NEIGHBOURS, len(points) - 1)
        tree = KDTree(points)
        reach, neighbours = tree.query(points, k=np.arange(k) + 2, workers=-1)
        own = np.arange(len(points))[:, None]
        a, b = np.divmod(
            np.unique(np.minimum(own, neighbours) * len(points) + np.maximum(own, neighbours)), len(points)
        )
        candidates = (points[a] + points[b]) / 2
        gaps = torch.from_numpy(tree.query(candidates, workers=-1)[0] ** 2)
        weights = torch.from_numpy((reach[a, -1] + reach[b, -1]) ** -2)
        wanted = min(count - len(points), (MOST_RATIO - 1) * len(points), len(candidates))
        picks = farthest(torch.from_numpy(candidates), wanted, gaps=gaps, weights=weights)
        points = np.concatenate([points, candidates[picks.numpy()]])
    return points
