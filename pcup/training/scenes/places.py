"""Random streets, yards and rooms, in metres, around a sensor at the origin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from pcup.training.scenes.scene import BOX_CORNERS, BOX_TRIANGLES, Mesh, Part, Scene, grid_triangles, log_uniform, yaw

SIDE, CORE, REACH = 161, 6.0, 3.5  # the terrain's grid has a coordinate of CORE x sinh(t), for t up to REACH
GROUND_TRIANGLES = 2 * (SIDE - 1) ** 2  # they come first in a place


def random_place(random: np.random.Generator, pick_mesh: Callable[[], Mesh]) -> Scene:
    size = float(random.choice([0.5, 0.7, 1.0], p=[0.2, 0.2, 0.6]))  # small ones stand for yards and rooms
    site = _Site(random, size, random.uniform(0, np.pi), _heights(random))
    clutter, green = log_uniform(random, 0.3, 2), random.choice([0, 0.4, 2.0])
    parts = list(site.ground())
    for count, make in (
        (10 * clutter, site.building),
        (12 * clutter, site.furniture),
        (3, site.bars),
        (40 * green, site.plant),
    ):
        parts += [part for _ in range(random.poisson(count)) for part in make()]
    parts += [site.thing(*pick_mesh()) for _ in range(random.poisson(35 * clutter))]
    if size == 0.5 and random.random() < 0.7:
        parts.append(Part(BOX_CORNERS * [60, 60, 0.2] + [0, 0, random.uniform(2.6, 5)], BOX_TRIANGLES))
    if random.random() < 0.35:  # the vehicle that carries the sensor
        parts.append(
            Part(BOX_CORNERS * [*random.uniform(1, [5, 2.2]), 0.72] @ yaw(site.street), BOX_TRIANGLES, loss=0.3)
        )
    return Scene.of(parts)


def _smooth_noise(random: np.random.Generator, width: float) -> np.ndarray:
    noise = gaussian_filter(random.normal(size=(SIDE, SIDE)), width)
    return np.asarray(noise / noise.std())


def _heights(random: np.random.Generator) -> np.ndarray:
    octaves = (18, 0.02, 1.5), (4, 0.003, 0.12), (1, 0.001, 0.03)
    heights = np.sum([log_uniform(random, *sizes) * _smooth_noise(random, width) for width, *sizes in octaves], 0)
    return np.asarray(heights - heights[SIDE // 2, SIDE // 2])


@dataclass
class _Site:
    random: np.random.Generator
    size: float
    street: float  # its bearing
    heights: np.ndarray

    def ground(self) -> Iterator[Part]:
        """Paving, grass and water."""
        random, axis = self.random, CORE * np.sinh(np.linspace(-REACH, REACH, SIDE))
        vertices = np.stack([*np.meshgrid(axis, axis, indexing="ij"), self.heights], -1).reshape(-1, 3)
        triangles = grid_triangles(SIDE)
        cover = _smooth_noise(random, 8).ravel()[triangles[:, 0]]
        grass, water = cover > random.uniform(-1.5, 2.5), cover < random.uniform(-3.5, -1.5)
        yield Part(vertices, triangles[grass], roughness=log_uniform(random, 0.005, 0.06))
        yield Part(vertices, triangles[water], loss=1)
        yield Part(vertices, triangles[~grass & ~water])

    def spot(self, clearance: float, is_aligned: bool = False) -> Callable[[np.ndarray], np.ndarray]:
        """A function that stands vertices on the ground, at least `clearance` from the origin."""
        random = self.random
        at = np.array([log_uniform(random, clearance, 70) * self.size, 0, 0]) @ yaw(random.uniform(0, 7))
        cell = (np.arcsinh(at[:2, None] / CORE) / REACH + 1) * (SIDE // 2)
        at[2] = map_coordinates(self.heights, cell, order=1, mode="nearest")[0] - 0.03
        turn = yaw(self.street + np.pi / 2 * (random.random() < 0.3) if is_aligned else random.uniform(0, 7))
        return lambda vertices: np.asarray(vertices @ turn + at)

    def thing(self, vertices: np.ndarray, triangles: np.ndarray) -> Part:
        vertices = vertices[:, self.random.permutation(3)]
        vertices = (vertices - vertices.min(0)) / np.ptp(vertices, axis=0).max() - [0.5, 0.5, 0]
        vertices = self.spot(4)(vertices * log_uniform(self.random, 0.7, 6) * self.size)
        return Part(vertices, triangles, loss=float(self.random.choice([0, 0, 0, 0.3])))

    def furniture(self) -> Iterator[Part]:
        """A car, a kerb or low wall, and a pole."""
        random = self.random
        car = BOX_CORNERS * [4.2, 1.8, random.uniform(0.8, 2)] * self.size
        yield Part(self.spot(5, True)(car), BOX_TRIANGLES, loss=float(random.choice([0, 0, 0.4])))
        wall = [random.uniform(3, 30), log_uniform(random, 0.1, 6), log_uniform(random, 0.08, 1.5)]
        yield Part(self.spot(17, True)(BOX_CORNERS * wall), BOX_TRIANGLES)
        width = log_uniform(random, 0.05, 0.5)
        yield Part(self.spot(3)(BOX_CORNERS * [width, width, random.uniform(1, 9)]), BOX_TRIANGLES)

    def building(self) -> Iterator[Part]:
        """With dark windows, ledges and balconies."""
        random, stand = self.random, self.spot(17, True)
        extent = np.array([random.uniform(5, 30), random.uniform(4, 14), log_uniform(random, 2.5, 20)]) * self.size
        yield Part(stand(BOX_CORNERS * extent - [0, 0, 0.5]), BOX_TRIANGLES)
        for is_window in random.random(random.poisson(6)) < 0.6:
            at = extent * [random.uniform(-0.4, 0.4), random.choice([-0.5, 0.5]), random.uniform(0, 0.7)]
            box = [random.uniform(0.8, 3), 0.02 if is_window else log_uniform(random, 0.1, 2), random.uniform(0.5, 2)]
            yield Part(stand(BOX_CORNERS * box + at), BOX_TRIANGLES, loss=float(is_window))

    def bars(self) -> Iterator[Part]:
        """Power lines, or the rails of a fence."""
        random, stand = self.random, self.spot(3)
        gap, width = log_uniform(random, 0.15, 2), log_uniform(random, 0.015, 0.08)
        first = BOX_CORNERS * [60, width, width] + [0, 0, log_uniform(random, 0.5, 12)]
        step = np.array([0, gap, 0] if random.random() < 0.5 else [0, 0, gap])
        return (Part(stand(first + number * step), BOX_TRIANGLES) for number in range(random.integers(1, 9)))

    def plant(self) -> Iterator[Part]:
        random, stand = self.random, self.spot(4)
        radius, count = log_uniform(random, 0.4, 4), int(log_uniform(random, 300, 4000))
        lift = random.choice([0.4 * radius, radius + random.uniform(1, 4)])
        centres = random.normal(size=(count, 1, 3))
        centres *= (
            random.random((count, 1, 1)) ** log_uniform(random, 0.1, 0.5) / np.linalg.norm(centres, axis=2)[..., None]
        )
        leaves = radius * (centres * random.uniform(0.7, 1.3, 3) + random.normal(0, 0.05, (count, 3, 3)))
        yield Part(stand(BOX_CORNERS * [0.1 * radius, 0.1 * radius, lift]), BOX_TRIANGLES)
        yield Part(stand(leaves.reshape(-1, 3) + np.array([0, 0, lift])), np.arange(3 * count).reshape(-1, 3))
