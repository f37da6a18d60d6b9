"""Point sets whose surfaces are known."""

import numpy as np
from scipy.spatial import KDTree


def sphere(count):
    """Evenly spread on the unit sphere, with a little jitter along it so that no distances tie."""
    step = np.arange(count)
    z, turn = 1 - (2 * step + 1) / count, step * np.pi * (3 - 5**0.5)
    xyz = np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]
    xyz += np.random.default_rng(count).normal(0, 0.3 / count**0.5, xyz.shape)
    return xyz / np.linalg.norm(xyz, axis=1, keepdims=True)


def grid(columns, rows, height=0.0):
    """A jittered sheet with unit spacing."""
    xy = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).reshape(-1, 2) + 1.0
    return np.c_[xy + np.random.default_rng(0).uniform(-0.1, 0.1, xy.shape), np.full(len(xy), height)]


def hills(xy, amplitude=4):
    """The heights of gentle terrain."""
    return amplitude * np.sin(xy[:, 0] / 14) * np.cos(xy[:, 1] / 17)


def off_sphere(xyz):
    return np.abs(np.linalg.norm(xyz, axis=1) - 1)


def distances(points, to):
    return KDTree(to).query(points)[0]


def gaps(xyz):
    return KDTree(xyz).query(xyz, 2)[0][:, 1]


def plain_fps(points, count, gaps=None, weights=1.0, counted=None, first=0):
    picks, gaps = [], np.full(len(points), np.inf) if gaps is None else gaps.copy()
    row = first if np.isinf(gaps).all() else np.argmax(gaps * weights)
    while len(picks) < count:
        picks += [row] if counted is None or counted[row] else []
        gaps = np.minimum(gaps, ((points - points[row]) ** 2).sum(1))
        gaps[row] = -1
        row = np.argmax(gaps * weights)
    return np.array(picks)
