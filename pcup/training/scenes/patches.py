"""Patches of simulated scans, each with the true surface that the scanner would have seen with many more rays."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import torch

from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface
from pcup.models.network import RATIO_PER_PASS
from pcup.training.patches import NEIGHBOUR_DISTANCE, Patch
from pcup.training.scenes.mix import random_laser_scan
from pcup.training.scenes.places import random_place
from pcup.training.scenes.scene import Mesh, Scan, unit
from pcup.training.scenes.sensors import depth_frame

SCANS_A_PLACE, PATCHES_A_SCAN = 4, 8
DEPTH_FRAMES = 0.25  # share of the scans
RAYS = 10  # for each input point
AROUND = 12  # nearest points, between which a point's rays are aimed
REACH = 0.9  # in a point's spacings, of the hits that count
WIDEST = 2.5  # times the spacing at a patch's centre. Points with more are strays, which the judge gives no children
# In a patch's pitches. Beyond these, its loss would drown that of all others:
NOISIEST, FARTHEST = 0.6, 2.5  # the deviation of its noise, and any input point's distance from the true surface


def scene_patches(size: int, random: np.random.Generator, pick_mesh: Callable[[], Mesh]) -> Iterator[Patch]:
    """Without end."""
    for number in count():
        if number % SCANS_A_PLACE == 0:
            scene = random_place(random, pick_mesh)
        scan = depth_frame(scene, random) if random.random() < DEPTH_FRAMES else random_laser_scan(scene, random)
        if len(scan.points) < 2 * size:
            continue
        surface, order = Surface.of(torch.from_numpy(scan.points))
        scan, spacing = scan.select(order.numpy()), surface.spacing.numpy()
        for seed in random.integers(len(scan.points), size=PATCHES_A_SCAN):
            centre, is_stray = scan.points[seed], spacing > WIDEST * spacing[seed]
            rows = np.argpartition(np.where(is_stray, np.inf, np.square(scan.points - centre).sum(1)), size)[:size]
            pitch = np.quantile(spacing[rows], 0.8) / NEIGHBOUR_DISTANCE
            if scan.noise[rows].mean() > NOISIEST * pitch:
                continue
            around = scan.points[surface.neighbours.numpy()[rows, :AROUND]]
            truth = torch.from_numpy(_true_surface(scan.select(rows), around, spacing[rows], centre, random))
            truth[:, :3] /= pitch
            measured = torch.from_numpy((scan.points[rows] - centre) / pitch)
            has_target = len(truth) >= RATIO_PER_PASS * size
            if has_target and Tree(truth[:, :3]).nearest(measured, 1)[1].max() < FARTHEST**2:
                yield Patch(truth.float(), measured.float(), is_scanned=True)


def _true_surface(
    patch: Scan, around: np.ndarray, spacing: np.ndarray, centre: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """[M, 6] positions relative to the centre, and normals, in random order.

    No ray passes outside the measured points, or the network would learn to grow past borders and to widen wires.
    """
    assert patch.origins is not None
    rows = random.integers(len(spacing), size=RAYS * len(spacing))
    points, origins, spacing = patch.points[rows], patch.origins[rows], spacing[rows]
    others = around[rows[:, None], random.integers(AROUND, size=(len(rows), 2))] - points[:, None]
    directions = unit(points + (random.dirichlet([1, 1, 1], len(rows))[:, :2, None] * others).sum(1) - origins)
    ranges, faces = patch.scene.cast(origins, directions)
    hits = origins + np.minimum(ranges, 1e6)[:, None] * directions
    is_near = np.linalg.norm(hits - points, axis=1) < REACH * spacing + 2 * patch.noise[rows]
    is_inside = np.linalg.norm(hits - centre, axis=1) < np.linalg.norm(patch.points - centre, axis=1).max()
    counts = is_near & is_inside & (patch.scene.loss[faces] < 1)
    return np.c_[hits[counts] - centre, patch.scene.normals(faces[counts])]
