"""Generated inputs of any size for the speed benchmarks."""

import numpy as np
import scene

from pcup.cloud import COLOUR, Cloud
from pcup.example import example_cloud


def terrain(count, seed=0):
    """Rolling, noisy ground around a scanner: random points whose density falls a thousandfold with distance."""
    random = np.random.default_rng(seed)
    distance, bearing = 2 * 31.6 ** random.random(count), random.uniform(0, 2 * np.pi, count)
    x, y = distance * np.cos(bearing), distance * np.sin(bearing)
    z = np.sin(x / 3) * np.cos(y / 4) + 0.1 * np.sin(2 * x + y) + random.normal(0, 0.3, count) * distance / count**0.5
    colour = (128 + 100 * np.sin([x, y, 3 * z])).astype(np.uint8)
    return Cloud(np.stack([x, y, z - 2], 1).astype(np.float32), dict(zip(COLOUR, colour, strict=True)))


def sweep(count):
    """A spinning LiDAR's rings on that ground, with twenty times more points along them than across."""
    rings = max(4, int((count / 36) ** 0.5))
    step = np.arange(count)
    distance, bearing = 2 * 31.6 ** (step % rings / rings), step // rings * (2 * np.pi * rings / count)
    x, y = distance * np.cos(bearing), distance * np.sin(bearing)
    return Cloud(np.stack([x, y, 0.3 * np.sin(x / 3) * np.cos(y / 4) - 2], 1).astype(np.float32))


def clusters(count):
    """Fifty tight balls far apart, among outliers that are much farther still."""
    random = np.random.default_rng(0)
    balls = random.normal(size=(count, 3))
    xyz = (
        1e-3 * balls / np.linalg.norm(balls, axis=1, keepdims=True) + random.normal(size=(50, 3))[np.arange(count) % 50]
    )
    xyz[: count // 100] = 1e4 * random.normal(size=(count // 100, 3))
    return Cloud(xyz)


def near_duplicates(count):
    """An object whose every point was measured ten times, with all but no noise."""
    xyz = example_cloud(count // 10).xyz.repeat(10, 0)
    return Cloud(xyz + np.random.default_rng(0).normal(0, 1e-7, xyz.shape))


def street(count):
    """One turn of a 32-beam LiDAR, or of more beams where that gives too few points."""
    beams = 32 if count < 100_000 else 128
    return Cloud((scene.spinning(beams, -25, 8, int(1.25 * count / beams)).xyz - [0, 0, 1.8]).astype(np.float32))


INPUTS = {"object": example_cloud, "scan": terrain, "rings": sweep}
INPUTS |= {make.__name__: make for make in (clusters, near_duplicates, street)}
