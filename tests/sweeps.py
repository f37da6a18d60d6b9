"""A spinning LiDAR in a square yard, whose every return is known."""

import numpy as np

import pcup

HEIGHT, WALL, TOP = 1.8, 12.0, 1.5  # of the sensor above the ground; the walls' distance, and their top above it
STEP = 0.5  # degrees of azimuth


def ranges(rays):
    """To the ground or a wall, or NaN in the sky."""
    with np.errstate(divide="ignore"):
        found = np.minimum(
            np.where(rays[..., 2] < 0, -HEIGHT / rays[..., 2], np.inf), WALL / np.abs(rays[..., :2]).max(-1)
        )
    return np.where(found * rays[..., 2] < TOP, found, np.nan)


def image(elevations, noise=0.0):
    """[beams, columns, 3]"""
    up, around = np.meshgrid(np.radians(elevations), np.radians(np.arange(-180, 180, STEP) + 0.1), indexing="ij")
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    return rays * (ranges(rays) + np.random.default_rng(0).normal(0, noise, up.shape))[..., None]


def sweep(elevations=tuple(range(-25, 7, 2)), noise=0.003):
    """Its returns, with their ring and an intensity that grows along x and with the height."""
    points = image(elevations, noise)
    rings = np.indices(points.shape[:2])[0].ravel().astype(np.uint16)
    xyz = points.reshape(-1, 3).astype(np.float32).astype(float)
    return pcup.Cloud(xyz, {"intensity": intensity(xyz), "ring": rings}).select(np.isfinite(xyz[:, 0]))


def intensity(xyz):
    return (100 + 5 * xyz[:, 0] + 10 * xyz[:, 2]).astype(np.float32)


def off_yard(xyz):
    return np.minimum(np.abs(xyz[:, 2] + HEIGHT), np.abs(np.abs(xyz[:, :2]).max(1) - WALL))


def angles(xyz):
    """Elevation and azimuth, in degrees."""
    x, y, z = xyz.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
