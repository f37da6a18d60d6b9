"""A street corner whose every surface is known, and sensors that scan it. Lengths are in metres."""

from dataclasses import dataclass

import numpy as np

OTHER, GROUND, VEGETATION, BUILDING, WIRE = 1, 2, 5, 6, 14  # LAS classes


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass
class Plate:
    """A rectangle from corner to corner, flat along one axis."""

    low: tuple
    high: tuple
    label: int

    def hit(self, origins, rays, pitch):
        low, high = np.array(self.low), np.array(self.high)
        axis = int(np.argmin(high - low))
        t = (low[axis] - origins[:, axis]) / rays[:, axis]
        at = origins + t[:, None] * rays
        inside = ((at >= low - 1e-9) & (at <= high + 1e-9)).all(1)
        return np.where(inside & (t > 0), t, np.inf), at, np.broadcast_to(np.eye(3)[axis], at.shape)

    def distance(self, points):
        return np.linalg.norm(points - np.clip(points, self.low, self.high), axis=1)


@dataclass
class Rod:
    """A cylinder. One of radius 0 is a wire: it returns the beams that pass within 0.4 of their spacing."""

    start: tuple
    end: tuple
    radius: float
    label: int

    def foot(self, points):
        start, along = np.array(self.start), np.subtract(self.end, self.start)
        share = (points - start) @ along / (along @ along)
        return start + np.clip(share, 0, 1)[:, None] * along, (share >= 0) & (share <= 1)

    def hit(self, origins, rays, pitch):
        axis = unit(np.subtract(self.end, self.start))
        o, d = np.cross(origins - self.start, axis), np.cross(rays, axis)
        a = (d * d).sum(1)
        closest = -(o * d).sum(1) / a
        inside = (self.radius or 0.4 * pitch * closest) ** 2 - ((o + closest[:, None] * d) ** 2).sum(1)
        t = closest - np.sqrt(inside / a) * (self.radius > 0)
        at = origins + t[:, None] * rays
        foot, within = self.foot(at)
        t = np.where(within & (t > 0), t, np.inf)
        return (t, at, unit(at - foot)) if self.radius else (t, foot, rays)

    def distance(self, points):
        return np.abs(np.linalg.norm(points - self.foot(points)[0], axis=1) - self.radius)


@dataclass
class Crown:
    """A sphere of foliage that lets half of the beams through."""

    centre: tuple
    radius: float
    label: int = VEGETATION

    def hit(self, origins, rays, pitch):
        o = origins - self.centre
        closest = -(o * rays).sum(1)
        t = closest - np.sqrt(self.radius**2 - (o * o).sum(1) + closest**2)
        at = origins + t[:, None] * rays
        stopped = np.random.default_rng(0).random(len(t)) < 0.5
        return np.where(stopped & (t > 0), t, np.inf), at, unit(at - self.centre)

    def distance(self, points):
        return np.abs(np.linalg.norm(points - self.centre, axis=1) - self.radius)


def box(low, high, label):
    sides = [(axis, corner[axis]) for axis in range(3) for corner in (low, high)]
    return [Plate(*(tuple(np.where(np.arange(3) == a, at, c)) for c in (low, high)), label) for a, at in sides]


WINDOW = np.array([9.0, 0.0, 2.5]), 1.5  # centre and half width, in the wall at x = 9
SKYLIGHT = np.array([-14.0, 0.0, 5.0]), 1.5  # the same in a roof
CABLE = Rod((7, -6, 3.2), (6, 7, 5.2), 0, WIRE)
SURFACES = [
    Plate((-20, -20, 0), (20, 20, 0), GROUND),
    Plate((9, -10, 0), (9, 10, 1), BUILDING),
    Plate((9, -10, 4), (9, 10, 7), BUILDING),
    Plate((9, -10, 1), (9, -1.5, 4), BUILDING),
    Plate((9, 1.5, 1), (9, 10, 4), BUILDING),
    Plate((-10, 12, 0), (9, 12, 7), BUILDING),
    Plate((-19, -6, 5), (-9, -1.5, 5), BUILDING),
    Plate((-19, 1.5, 5), (-9, 6, 5), BUILDING),
    Plate((-19, -1.5, 5), (-15.5, 1.5, 5), BUILDING),
    Plate((-12.5, -1.5, 5), (-9, 1.5, 5), BUILDING),
    *box((3.5, -4.5, 0.2), (7.5, -2.7, 1.5), OTHER),
    Rod((7, -6, 0), (7, -6, 6), 0.12, OTHER),
    Rod((6, 7, 0), (6, 7, 6), 0.12, OTHER),
    Rod((5, 2.5, 0), (5, 2.5, 3), 0.08, OTHER),
    CABLE,
    Crown((-3, -10, 4.5), 3),
    Crown((-2, 7, 0.6), 1.4),
]


@dataclass
class Scan:
    xyz: np.ndarray
    labels: np.ndarray
    spacing: np.ndarray  # on the surface, to the next beam or the next line, whichever is farther
    beam_spacing: np.ndarray  # the same, square to the beam


def cast(origins, rays, noise, seed=0):
    """Scans with an [H, W, 3] grid of rays. `noise` is the ranging error's deviation."""
    origins = np.broadcast_to(origins, rays.shape)
    steps = [[np.gradient(grid, axis=axis).reshape(-1, 3) for grid in (origins, rays)] for axis in (0, 1)]
    origins, rays = origins.reshape(-1, 3), rays.reshape(-1, 3)
    pitch = np.minimum(*(np.linalg.norm(turn + shift / 500, axis=1) for shift, turn in steps))
    with np.errstate(invalid="ignore", divide="ignore"):
        ranges, places, normals = map(np.array, zip(*(s.hit(origins, rays, pitch) for s in SURFACES), strict=True))
    rows = np.flatnonzero(np.isfinite(ranges.min(0)))
    first = ranges.argmin(0)[rows]
    t, xyz, normal, ray = ranges[first, rows, None], places[first, rows], normals[first, rows], rays[rows]
    square = np.array([shift[rows] + t * turn[rows] for shift, turn in steps])
    flat = np.array([isinstance(surface, Plate) for surface in SURFACES])[first, None]
    slanted = square - flat * ray * ((square * normal).sum(-1) / (ray * normal).sum(-1))[..., None]
    labels = np.array([surface.label for surface in SURFACES], np.uint8)[first]
    error = np.random.default_rng(seed).normal(0, noise, t.shape) * (labels != WIRE)[:, None]
    return Scan(xyz + error * ray, labels, *(np.linalg.norm(v, axis=-1).max(0) for v in (slanted, square)))


def spinning(beams, lowest, highest, columns):
    up, around = np.meshgrid(np.radians(np.linspace(lowest, highest, beams)), np.arange(columns) * 2 * np.pi / columns)
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    return cast(np.array([0, 0, 1.8]), rays, noise=0.01)


def depth_camera(width):
    side, up = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-0.75, 0.75, width * 3 // 4))
    rays = unit(np.stack([np.ones_like(side), side, up], -1))
    return cast(np.array([0, 0, 1.8]), rays, noise=2 / width)


def aircraft(spacing):
    along, across = np.meshgrid(np.arange(-20, 20, 1.3 * spacing), np.arange(-20, 20, spacing / 1.3))
    across = across + np.random.default_rng(0).uniform(0, spacing, len(along[0]))  # each sweep has its own phase
    origins = np.stack([along, np.full_like(along, -100), np.full_like(along, 490)], -1)
    return cast(origins, unit(np.stack([along, across, 0 * along], -1) - origins), noise=0.01)


def sensors(small=False):
    return {
        "16 beams": lambda: spinning(16, -15, 15, 900 if small else 1800),
        "32 beams": lambda: spinning(32, -30, 10, 540 if small else 2160),
        "64 beams": lambda: spinning(64, -24.8, 2, 500 if small else 2000),
        "depth camera": lambda: depth_camera(128 if small else 400),
        "aircraft": lambda: aircraft(0.35 if small else 0.15),
    }
