"""Clouds without one sensor's pattern, as merged scans and photogrammetry give: objects, and ground with bars."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pcup.geometry.fps import farthest
from pcup.geometry.mesh import sample_random, triangle_areas
from pcup.training.scenes.scene import (
    BOX_CORNERS,
    BOX_TRIANGLES,
    Mesh,
    Part,
    Scan,
    Scene,
    grid_triangles,
    log_uniform,
    yaw,
)

SIDE, CELLS = 50, 151  # of the ground, in steps between its points, and of its mesh
OBJECT_LEEWAY = 0.7  # wide, since even a rough point on a thin part is better than none
SEGMENTS = 16  # of a bar


def sampled_object(random: np.random.Generator, mesh: Mesh) -> Scan:
    count = int(log_uniform(random, 120, 4000))
    points, faces = sample_random(*mesh, count * int(random.choice([1, 1, 2, 6, 6])), random)
    rows = farthest(torch.from_numpy(points), count).numpy()
    pitch = np.sqrt(triangle_areas(*mesh).sum() / count)
    noise = np.full(count, random.choice([0, 0, log_uniform(random, 0.02, 0.7)]) * pitch)
    return _disturbed(
        random, Scan(Scene.of([Part(*mesh)]), points[rows], faces[rows], noise, leeway=OBJECT_LEEWAY), pitch
    )


def from_photographs(random: np.random.Generator, mesh: Mesh) -> Scan:
    """What structure from motion gives: points where there is texture, in a haze of false matches."""
    vertices, triangles = mesh
    vertices = (vertices - vertices.mean(0)) / np.ptp(vertices, axis=0).max()
    room = BOX_CORNERS * log_uniform(random, 1, 4) + [0, 0, vertices[:, 2].min()]
    walls = BOX_TRIANGLES[np.tile(random.random(6) < 0.4, 2)]
    scene, count = Scene.of([Part(vertices, triangles), Part(room, walls)]), int(log_uniform(random, 2000, 8000))
    points, faces = sample_random(scene.vertices, scene.triangles, 6 * count, random)
    pitch = np.sqrt(triangle_areas(scene.vertices, scene.triangles).sum() / count)
    waves = random.normal(size=(3, 12)) / (pitch * log_uniform(random, 3, 15))
    texture = np.exp(random.uniform(0.1, 0.7) * np.sin(points @ waves + random.uniform(0, 7, 12)).sum(1))
    rows = random.choice(len(points), count, replace=False, p=texture / texture.sum())
    points, noise = points[rows], np.full(count, pitch * log_uniform(random, 0.02, 0.25))

    false = points[: int(count * log_uniform(random, 0.03, 0.3))]
    match random.integers(3):
        case 0:
            false[:] = random.uniform(-1, 1, false.shape) * np.abs(room).max() * random.uniform(1, 3)
        case 1:
            false += random.normal(size=false.shape) * pitch * log_uniform(random, 3, 20)
        case _:  # at a wrong depth
            camera = 2 * random.normal(size=3)
            false[:] = camera + (false - camera) * np.exp(random.normal(0, 0.4, (len(false), 1)))
    return Scan(scene, points + noise[:, None] * random.normal(size=points.shape), faces[rows], noise, leeway=0.4)


def slats(random: np.random.Generator) -> Mesh:
    """Boards or beams side by side, as in a chair's back, a pallet or a picket fence, some on crossbars."""
    width, gap, count = log_uniform(random, 0.01, 0.3), log_uniform(random, 0.04, 0.4), random.integers(2, 8)
    depth, span = min(width, log_uniform(random, 0.002, 0.1)), count * (width + gap)
    boxes = [BOX_CORNERS * [1, width * random.uniform(0.7, 1), depth] + [0, n * (width + gap), 0] for n in range(count)]
    for x in random.permutation([-0.5, 0.5, 0])[: random.integers(4)]:
        boxes.append(BOX_CORNERS * [log_uniform(random, 0.02, 0.15), span, 2 * depth] + [x, (span - gap) / 2, 0])
    triangles = np.concatenate([BOX_TRIANGLES + number * len(BOX_CORNERS) for number in range(len(boxes))])
    return np.concatenate(boxes) @ yaw(random.uniform(0, 7)), triangles


def ground_with_bars(random: np.random.Generator) -> Scan:
    wave, slope = log_uniform(random, 4, 30), random.choice([0, log_uniform(random, 0.05, 0.6)])

    def lifted(xy: np.ndarray) -> np.ndarray:
        return np.c_[xy, slope * wave * np.sin(xy / wave).sum(1)]

    axis = np.linspace(-SIDE / 2, SIDE / 2, CELLS)
    vertices, triangles = (
        lifted(np.stack(np.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2)),
        grid_triangles(CELLS),
    )
    is_random = random.random() < 0.4  # such sampling has voids of its own, and a small hole looks just like one
    is_solid, middles = np.full(len(triangles), random.random() < 0.8), vertices[triangles, :2].mean(1)
    for _ in range(random.integers(0, 12)):
        offsets = middles - SIDE * (random.random(2) - 0.5)
        distances = np.linalg.norm(offsets, float(random.choice([2, np.inf])), axis=1)
        is_solid &= distances > log_uniform(random, 2.2 + is_random, 7)

    xy = np.stack(np.meshgrid(*[np.arange(SIDE) - (SIDE - 1) / 2] * 2), -1).reshape(-1, 2)
    xy = xy + random.uniform(-1, 1, xy.shape) * random.choice([0, 0.15, 0.3, 0.49])
    xy = SIDE * (random.random(xy.shape) - 0.5) if is_random else xy
    cell = ((xy / SIDE + 0.5) * (CELLS - 1)).astype(int) @ [CELLS - 1, 1]
    on_ground = is_solid[cell]
    parts, points, faces = (
        [Part(vertices, triangles[is_solid])],
        [lifted(xy[on_ground])],
        [is_solid.cumsum()[cell[on_ground]] - 1],
    )
    noise = [np.full(on_ground.sum(), random.choice([0, log_uniform(random, 0.005, 0.15)]))]

    for _ in range(random.integers(1, 5)):
        step = log_uniform(random, float(random.choice([0.05, 0.25])), 1)
        scatter = random.choice([0, 0.1, 0.1, 0.3]) * random.random()
        is_aligned, phase = random.random() < 0.5, random.random()
        for path in _bundle(random, step, lifted(random.uniform(-15, 15, (1, 2)))[0]):
            length, jitter = np.linalg.norm(path[-1] - path[0]), random.choice([0, 0, 0.3])
            places = np.arange((phase if is_aligned else random.random()) * step, length, step)
            places = (
                (places + jitter * step * random.uniform(-1, 1, len(places))).clip(0, 0.9999 * length)
                / length
                * SEGMENTS
            )
            segment = places.astype(int)
            points.append(path[segment] + (places - segment)[:, None] * np.diff(path, axis=0)[segment])
            faces.append(sum(len(part.triangles) for part in parts) + segment)
            noise.append(np.full(len(places), scatter * step))
            slivers = np.arange(SEGMENTS)[:, None] + [0, 1, SEGMENTS + 1]
            parts.append(Part(np.r_[path, path + 0.01 * step], slivers))
    scan = Scan(Scene.of(parts), np.concatenate(points), np.concatenate(faces), np.concatenate(noise))
    return _disturbed(random, scan, 1.0)


def _bundle(random: np.random.Generator, step: float, foot: np.ndarray) -> Iterator[np.ndarray]:
    """The [SEGMENTS + 1, 3] paths of some wires, rails, fence bars, balusters or poles."""
    kind = str(random.choice(["wires", "wires", "wires", "rails", "fence", "balusters", "poles", "mesh"]))
    gap, length, count = (
        step * log_uniform(random, 3, 16),
        step * log_uniform(random, 50, 250),
        int(random.integers(1, 9)),
    )
    ways: list[tuple[Any, Any]] = []  # starts and directions
    if kind in ("balusters", "poles", "mesh"):
        height, rows = gap * random.uniform(3, 10), random.integers(2, 6) if kind == "poles" else 1
        columns = int(min(3 * count, 1500 * step / height) // rows + 1)
        ways += [([i * gap, j * gap, 0], [0, 0, height]) for i in range(columns) for j in range(rows)]
        rails = {"poles": 0, "balusters": int(random.integers(2)), "mesh": count}[kind]
        levels = np.linspace(1, 0.2, rails)
        ways += [([-gap, 0, level * height], [(columns + 1) * gap, 0, 0]) for level in levels]
    else:
        lift = {"rails": 0.2, "fence": gap, "wires": log_uniform(random, 3, 25)}[kind]
        is_stacked = kind == "fence" or (kind == "wires" and random.random() < 0.3)
        offset = np.array([0, 0, gap] if is_stacked else [0, gap, 0])
        ways += [(number * offset + [-length / 2, 0, lift], [length, 0, 0]) for number in range(count)]
    along, turn = np.linspace(0, 1, SEGMENTS + 1)[:, None], yaw(random.uniform(0, 7))
    sag = random.uniform(0, 0.3) * length * (kind == "wires") * (along - 0.5) ** 2 * [0, 0, 1]
    return ((start + along * way + sag) @ turn + foot for start, way in ways)


def _disturbed(random: np.random.Generator, scan: Scan, pitch: float) -> Scan:
    """With its noise, and now and then with outliers."""
    shifts = scan.noise[:, None] * random.normal(size=scan.points.shape)
    outliers = random.random(len(shifts)) < random.choice([0, 0, 0.01])
    shifts[outliers] = (
        pitch * random.normal(size=(outliers.sum(), 3)) * np.exp(random.uniform(0, 4, (outliers.sum(), 1)))
    )
    return scan._replace(points=scan.points + shifts)
