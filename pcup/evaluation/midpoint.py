"""Plain midpoint interpolation: what a model has to beat."""

import numpy as np
import torch
from scipy.spatial import KDTree

from pcup.errors import PcupError
from pcup.evaluation.cores import cores
from pcup.geometry.fps import farthest

NEIGHBOURS = 10
MOST_RATIO = 4  # of one pass


def midpoints(points: np.ndarray, count: int) -> np.ndarray:
    """Distinct `points` [N, 3] followed by midpoints between neighbours, `count` in all.

    As in pcup's pipeline, FPS picks among the candidates and follows the local density, so that a comparison
    shows what the network adds.
    """
    spacing = None  # of the input: measured anew in each pass, dense spots would feed on themselves
    while len(points) < count:
        k = min(NEIGHBOURS, len(points) - 1)
        tree = KDTree(points)
        reach, neighbours = tree.query(points, k=np.arange(k) + 2, workers=cores())
        spacing = reach[:, -1] if spacing is None else spacing
        own = np.arange(len(points))[:, None]
        a, b = np.divmod(
            np.unique(np.minimum(own, neighbours) * len(points) + np.maximum(own, neighbours)), len(points)
        )
        candidates, first = np.unique((points[a] + points[b]) / 2, axis=0, return_index=True)  # on a grid, many meet
        gaps = tree.query(candidates, workers=cores())[0] ** 2
        between = (spacing[a] + spacing[b])[first] / 2
        wanted = min(count - len(points), (MOST_RATIO - 1) * len(points), int(np.count_nonzero(gaps)))
        if not wanted:
            raise PcupError("the points are too close together to have midpoints")
        weights = torch.from_numpy(between**-2)
        picks = farthest(torch.from_numpy(candidates), wanted, gaps=torch.from_numpy(gaps), weights=weights).numpy()
        points, spacing = np.concatenate([points, candidates[picks]]), np.concatenate([spacing, between[picks]])
    return points
