"""The scans that the networks learn from: every kind of sensor and cloud, in fixed shares."""

from collections.abc import Callable, Iterator

import numpy as np

from pcup.training.scenes import sensors
from pcup.training.scenes.places import GROUND_TRIANGLES, random_place
from pcup.training.scenes.samples import from_photographs, ground_with_bars, sampled_object, slats
from pcup.training.scenes.scene import Mesh, Scan, Scene

LASERS = {
    sensors.spinning: 0.6,
    sensors.aerial: 0.17,
    sensors.terrestrial: 0.11,
    sensors.dome: 0.07,
    sensors.solid_state: 0.05,
}
THINNED = 0.2  # share of the scans of which only some random points are left
BY_CLASS = 0.3  # share of which only the ground, or all but the ground, is left


def random_laser_scan(scene: Scene, random: np.random.Generator) -> Scan:
    rays = list(LASERS)[random.choice(len(LASERS), p=list(LASERS.values()))]
    return _in_part(sensors.measure(scene, random, *rays(random))._replace(is_sparse=rays is sensors.dome), random)


def _in_part(scan: Scan, random: np.random.Generator) -> Scan:
    """As it is, or now and then thinned or cut down to some classes."""
    if random.random() < THINNED:
        scan = scan.select(random.random(len(scan.points)) < random.uniform(0.05, 0.5))._replace(is_sparse=True)
        scan = scan if random.random() < 0.5 else scan._replace(sensor=None)
    if random.random() < BY_CLASS:
        scan = scan.select((scan.faces < GROUND_TRIANGLES) == (random.random() < 0.6))
    return scan


def random_scans(random: np.random.Generator, pick_mesh: Callable[[], Mesh]) -> Iterator[Scan]:
    """A few scans of one place, and a few clouds without a sensor."""
    scene = random_place(random, pick_mesh)
    yield from (random_laser_scan(scene, random) for _ in range(3))
    if random.random() < 0.4:
        yield _in_part(sensors.depth_frame(scene, random), random)
    yield from (ground_with_bars(random) for _ in range(6))
    yield from (sampled_object(random, pick_mesh()) for _ in range(4))
    yield from_photographs(random, pick_mesh())
    yield from (sampled_object(random, slats(random)) for _ in range(2))
