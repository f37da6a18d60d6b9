"""Samples, rough normals and spacing, quick enough for a picture of any cloud."""

import numpy as np
from scipy.spatial import KDTree

SAMPLE = 20_000


def sample(points: np.ndarray, count: int = SAMPLE) -> np.ndarray:
    """At most `count` rows, the same each time. A stride would pick whole columns of a depth image."""
    if len(points) <= count:
        return points
    return points[np.sort(np.random.default_rng(0).choice(len(points), count, replace=False))]


def normals_at(points: np.ndarray) -> np.ndarray:
    """[N, 3] unoriented normals. In a large cloud, each point takes that of the nearest in a sample."""
    fitted = sample(points)
    tree = KDTree(fitted)
    around = fitted[tree.query(fitted, k=np.arange(min(10, len(fitted))) + 1, workers=-1)[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][..., 0]
    return normals if len(fitted) == len(points) else normals[tree.query(points, eps=1, workers=-1)[1]]


def spacing(points: np.ndarray) -> float:
    """The side of the square of surface that a typical point stands for."""
    some = np.unique(sample(points), axis=0)
    if len(some) < 2:
        return 0.0
    k = min(8, len(some) - 1)
    radius = np.median(KDTree(some).query(sample(some, 2000), k=[k + 1])[0])
    return float(radius * np.sqrt(np.pi / k * min(1, SAMPLE / len(points))))
