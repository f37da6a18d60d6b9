"""A sparse, coloured scan that pcup makes up, to try things on."""

import numpy as np

from pcup.cloud import COLOUR, Cloud

TUBE = 0.42  # radius


def example_cloud(count: int = 3000, seed: int = 0) -> Cloud:
    """Points on a tube around a trefoil knot, as a scanner might leave them: roughly even, never regular."""
    random = np.random.default_rng(seed)
    fine = np.linspace(0, 2 * np.pi, 4096)
    travelled = np.r_[0, np.linalg.norm(np.diff(_knot(fine), axis=0), axis=1).cumsum()]
    spacing = np.sqrt(travelled[-1] * 2 * np.pi * TUBE / count)
    steps, jitter = np.arange(count), random.normal(0, 0.2 * spacing, (2, count))
    t = np.interp((steps / count * travelled[-1] + jitter[0]) % travelled[-1], travelled, fine)
    turn = (steps * np.pi * (3 - np.sqrt(5)) + jitter[1] / TUBE)[:, None]  # the golden angle

    tangent = _unit(_knot(t + 1e-4) - _knot(t))
    side = _unit(np.cross(tangent, [0, 0, 1]))
    xyz = _knot(t) + TUBE * (np.cos(turn) * side + np.sin(turn) * np.cross(tangent, side))
    colour = np.rint(150 + 90 * np.cos(t + np.array([[0], [2.1], [4.2]]))).astype(np.uint8)
    return Cloud(xyz.astype(np.float32), dict(zip(COLOUR, colour, strict=True)))


def _knot(t: np.ndarray) -> np.ndarray:
    return np.stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)], 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
