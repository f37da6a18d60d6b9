"""Exact distances from one cloud to another, without torch. SciPy's tree crawls when the two clouds lie apart."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pcup.evaluation.cores import cores
from pcup.geometry import kdtree

BLOCK = 1 << 14  # queries that a thread takes at a time


class Tree:
    def __init__(self, points: np.ndarray):
        self.points, self._tree = points, kdtree.build(points)
        self.order = self._tree.order  # near points are near in it

    def distances(self, other: Tree, moved: np.ndarray | None = None) -> np.ndarray:
        """From each point of `other`, or from where it has `moved`, to the nearest one here."""
        queries = (other.points if moved is None else moved)[other.order]
        result = np.empty(len(queries))
        with ThreadPoolExecutor(cores()) as pool:
            blocks = pool.map(self._tree.nearest, np.split(queries, range(BLOCK, len(queries), BLOCK)))
            result[other.order] = np.concatenate([squares[:, 0] for _, squares in blocks])
        return np.sqrt(result)
