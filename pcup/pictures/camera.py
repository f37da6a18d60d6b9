"""Where to look from: an orthographic camera that suits objects, rooms, depth frames and terrain."""

import warnings
from dataclasses import dataclass

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupWarning
from pcup.io.crs import metric_frame
from pcup.pictures.surface import normals_at, sample

X, Y, Z = np.eye(3)


@dataclass(frozen=True)
class Camera:
    axes: np.ndarray  # [3, 3] rows: right, up, towards the eye
    centre: np.ndarray  # [3] the point in the middle of the picture
    scale: float  # pixels per unit
    size: tuple[int, int]  # width and height in pixels

    def project(self, points: np.ndarray) -> np.ndarray:
        """[3, N] column, row and depth (away from the eye), all in pixels."""
        flip = self.axes * self.scale * [[1], [-1], [-1]]
        return flip @ (points - self.centre).T + [[self.size[0] / 2], [self.size[1] / 2], [0]]


def undistorted(*clouds: Cloud) -> list[Cloud]:
    """In metres if the first has axes of different units. Degrees with heights would be drawn as a needle."""
    with warnings.catch_warnings(action="ignore", category=PcupWarning):  # a doubtful CRS is no matter for a picture
        metric = metric_frame(clouds[0])
    return [Cloud(metric.to_metric(cloud.xyz), cloud.fields) if metric else cloud for cloud in clouds]


def frame(points: np.ndarray, size: tuple[int, int]) -> Camera:
    """A camera that shows the bulk of `points`. A few far returns may fall outside the picture."""
    axes, points = choose_axes(points), sample(points)
    seen = (points - points[0]) @ axes.T
    low, high = np.percentile(seen, [4, 96], axis=0)
    slack = 0.22 * (high - low).max()
    low, high = np.maximum(low - slack, seen.min(axis=0)), np.minimum(high + slack, seen.max(axis=0))
    units_per_pixel = 1.08 * ((high - low)[:2] / size).max()
    return Camera(axes, points[0] + (low + high) / 2 @ axes, 1 / (units_per_pixel or 1.0), size)


def choose_axes(points: np.ndarray) -> np.ndarray:
    """[3, 3] rows: right, up and towards the eye. Files don't say which way is up, so the shape has to."""
    points = sample(points)
    low, high = np.percentile(points, [2, 98], axis=0)
    x, y, z = extent = high - low
    if _in_front_of_a_camera(points, low, high):
        forward = np.sign(low[2]) * Z  # OpenCV looks along +z with y down, and OpenGL along -z with y up
        return _orbit(-forward, -forward[2] * Y, turn=12, rise=10)
    if z < 0.5 * min(x, y):  # ground, from the air or from a vehicle
        return _orbit(-Y if x >= y else X, Z, turn=20, rise=45)
    if _stands_on_a_floor(points):
        return _orbit(-Y if x >= y else X, Z, turn=25, rise=25)
    thinnest = int(np.argmin(extent))
    if thinnest == 2:
        return _orbit(Z, Y, turn=20, rise=15)
    if thinnest == 1:
        return _orbit(-Y, Z, turn=25, rise=20)
    return _orbit(X, Y if y > 0.4 * z else Z, turn=25, rise=20)


def _in_front_of_a_camera(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the points fill a cone along the z axis, with its apex at the origin."""
    around_the_axis = (low[:2] < 0).all() and (high[:2] > 0).all()
    in_the_cone = np.abs(points[:, :2]).max(axis=1) < np.abs(points[:, 2])
    return bool(around_the_axis and low[2] * high[2] > 0 and in_the_cone.mean() > 0.99)


def _stands_on_a_floor(points: np.ndarray) -> bool:
    """Whether much of the surface is level, and most of that is low down."""
    points = sample(points, 3000)
    level = np.abs(normals_at(points)[:, 2]) > 0.95
    return bool(level.mean() > 0.12 and np.median(points[level, 2]) < np.percentile(points[:, 2], 35))


def _orbit(front: np.ndarray, up: np.ndarray, turn: float, rise: float) -> np.ndarray:
    """The axes of an eye that starts in `front`, goes `turn` degrees to the right and `rise` degrees up."""
    turn, rise = np.radians([turn, rise])
    level = np.cos(turn) * front + np.sin(turn) * np.cross(up, front)
    towards, right = np.cos(rise) * level + np.sin(rise) * up, np.cross(up, level)
    return np.array([right, np.cross(towards, right), towards])
