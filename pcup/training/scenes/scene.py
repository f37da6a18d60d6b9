"""Triangles with materials, and the rays that hit them."""

from typing import NamedTuple

import numpy as np
from igl.embree import EmbreeIntersector
from trimesh.triangles import closest_point

type Mesh = tuple[np.ndarray, np.ndarray]

BOX_CORNERS = np.array(
    [[x, y, z] for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (0, 1.0)]
)  # standing on the origin
_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [1, 5, 7, 3], [0, 2, 6, 4]])
BOX_TRIANGLES = np.r_[_SIDES[:, :3], _SIDES[:, [0, 2, 3]]]


class Part(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    roughness: float = 0.0  # in the scene's units, as of grass
    loss: float = 0.0  # chance of no return: 1 for water and glass


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def yaw(angle: float) -> np.ndarray:
    """Turns rows about z."""
    c, s = np.cos(angle), np.sin(angle)
    return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])


def grid_triangles(side: int) -> np.ndarray:
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    return np.r_[np.c_[corner, corner + side, corner + 1], np.c_[corner + 1, corner + side, corner + side + 1]]


class Scene(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    roughness: np.ndarray  # of each triangle
    loss: np.ndarray
    tracer: EmbreeIntersector

    @staticmethod
    def of(parts: list[Part]) -> Scene:
        starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        vertices = np.concatenate([part.vertices for part in parts])
        triangles = np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)])
        materials = np.repeat([part[2:] for part in parts], [len(part.triangles) for part in parts], axis=0)
        tracer = EmbreeIntersector()
        tracer.init(vertices.astype(np.float32), triangles.astype(np.int32))
        return Scene(vertices, triangles, materials[:, 0], materials[:, 1], tracer)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For [N, 3] unit rays, each one's range and triangle; infinity and 0 where it hits nothing."""
        rays = (np.array(part, np.float32, order="C") for part in np.broadcast_arrays(origins, directions))
        hits = np.array(list(map(self.tracer.intersectRay_first, *rays, strict=True))).reshape(-1, 4)
        return np.where(hits[:, 0] >= 0, hits[:, 1], np.inf), hits[:, 0].clip(0).astype(int)

    def normals(self, faces: np.ndarray) -> np.ndarray:
        a, b, c = self.vertices[self.triangles[faces].T]
        return unit(np.cross(b - a, c - a))

    def distances(self, places: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """From each of [N, 3] places to the nearest of its [N, K] triangles that gives returns."""
        repeated = places.repeat(faces.shape[1], 0)
        with np.errstate(all="ignore"):  # a triangle without area is just not the nearest
            feet = closest_point(self.vertices[self.triangles[faces.ravel()]], repeated)
        found = np.nan_to_num(np.linalg.norm(feet - repeated, axis=1), nan=np.inf).reshape(faces.shape)
        return np.asarray(np.where(self.loss[faces] < 1, found, np.inf).min(1))


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300))


class Scan(NamedTuple):
    """Measured points, with what is true of each."""

    scene: Scene
    points: np.ndarray
    faces: np.ndarray  # the triangle that each was measured on
    noise: np.ndarray  # the deviation of each
    origins: np.ndarray | None = None  # of each one's ray
    sensor: np.ndarray | None = None  # as the user would know it
    leeway: float = 0.2  # how far from a surface a new point may lie, in steps between neighbouring points
    is_sparse: bool = False  # thinned or coarse on purpose, so that its users can't expect the sensor's own accuracy

    def select(self, rows: np.ndarray) -> Scan:
        origins = None if self.origins is None else self.origins[rows]
        return self._replace(points=self.points[rows], faces=self.faces[rows], noise=self.noise[rows], origins=origins)
