"""The scans that the judge learns from: every kind of sensor and cloud, in fixed shares."""

from collections.abc import Callable, Iterator

import numpy as np

from pcup.training.scenes import sensors
from pcup.training.scenes.places import GROUND_TRIANGLES, random_place
from pcup.training.scenes.samples import ground_with_bars, sampled_object, slats
from pcup.training.scenes.scene import Mesh, Scan

LASERS = {sensors.spinning: 0.62, sensors.aerial: 0.17, sensors.terrestrial: 0.15, sensors.solid_state: 0.06}
THINNED = 0.2  # share of the scans of which only some random points are left
BY_CLASS = 0.3  # share of which only the ground, or all but the ground, is left


def random_scans(random: np.random.Generator, pick_mesh: Callable[[], Mesh]) -> Iterator[Scan]:
    """A few scans of one place, and a few clouds without a sensor."""
    scene = random_place(random, pick_mesh)
    lasers = [list(LASERS)[kind] for kind in random.choice(len(LASERS), 3, p=list(LASERS.values()))]
    scans = [sensors.measure(scene, random, *rays(random)) for rays in lasers]
    for scan in scans + [sensors.depth_frame(scene, random) for _ in range(random.random() < 0.4)]:
        if random.random() < THINNED:
            scan = scan.select(random.random(len(scan.points)) < random.uniform(0.05, 0.5))
            scan = scan if random.random() < 0.5 else scan._replace(sensor=None)
        if random.random() < BY_CLASS:
            scan = scan.select((scan.faces < GROUND_TRIANGLES) == (random.random() < 0.6))
        yield scan
    yield from (ground_with_bars(random) for _ in range(3))
    yield from (sampled_object(random, pick_mesh()) for _ in range(3))
    yield from (sampled_object(random, slats(random)) for _ in range(2))
