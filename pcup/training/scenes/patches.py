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
SCATTER, REACH = 0.4, 0.9  # in a point's spacings: of the rays' aims around it, and of the hits that count
CHORDS = 4  # nearest points, towards which a ray is aimed if it would pass outside the scan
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
            around = scan.points[surface.neighbours.numpy()[rows]]
            truth = torch.from_numpy(_true_surface(scan.select(rows), around, spacing[rows], centre, random))
            truth[:, :3] /= pitch
            measured = torch.from_numpy((scan.points[rows] - centre) / pitch)
            has_target = len(truth) >= RATIO_PER_PASS * size
            if has_target and Tree(truth[:, :3]).nearest(measured, 1)[1].max() < FARTHEST**2:
                yield Patch(truth.float(), measured.float(), is_scanned=True)


def _true_surface(
    patch: Scan, around: np.ndarray, spacing: np.ndarray, centre: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """[M, 6] positions relative to the centre, and normals, in random order."""
    assert patch.origins is not None
    rows = random.integers(len(spacing), size=RAYS * len(spacing))
    points, origins, spacing = patch.points[rows], patch.origins[rows], spacing[rows]
    directions = _rays_among(points - origins, around[rows] - origins[:, None], spacing, random)
    ranges, faces = patch.scene.cast(origins, directions)
    hits = origins + np.minimum(ranges, 1e6)[:, None] * directions
    is_near = np.linalg.norm(hits - points, axis=1) < REACH * spacing + 2 * patch.noise[rows]
    is_inside = np.linalg.norm(hits - centre, axis=1) < np.linalg.norm(patch.points - centre, axis=1).max()
    counts = is_near & is_inside & (patch.scene.loss[faces] < 1)
    return np.c_[hits[counts] - centre, patch.scene.normals(faces[counts])]


def _rays_among(own: np.ndarray, around: np.ndarray, spacing: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Unit rays that pass near [M, 3] points, which have the [M, K, 3] neighbours. Both are relative to the sensor.

    No ray passes outside the neighbours, or the network would learn to grow past borders and to widen wires.
    """
    rays = unit(own + SCATTER * spacing[:, None] * random.normal(size=own.shape))
    across = unit(np.cross(rays, random.normal(size=rays.shape)))
    bearings = np.sort(np.arctan2(*np.einsum("mkc,amc->amk", around, np.stack([across, np.cross(rays, across)]))))
    is_surrounded = np.diff(bearings, append=bearings[:, :1] + 2 * np.pi).max(1) < np.pi
    chords = around[np.arange(len(own)), random.integers(CHORDS, size=len(own))] - own
    return np.where(is_surrounded[:, None], rays, unit(own + chords * random.uniform(0, 0.5, (len(own), 1))))
