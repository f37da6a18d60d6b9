"""Does pcup_confidence mean what it says? Upsamples simulated scans that the judge has not seen, and checks each point.

python benchmarks/confidence.py [PLACES]
"""

import sys
from itertools import pairwise

import igl
import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree

import pcup
from pcup.models.checkpoint import load_model
from pcup.training.judge.examples import GROUND_LINK_LEEWAY, NOISE_LEEWAY, examples_of
from pcup.training.scenes import sensors
from pcup.training.scenes.mix import random_scans
from pcup.training.scenes.places import random_place

BANDS = (0, 0.25, 0.5, 0.75, 0.85, 0.95, 0.99, 1.001)
SHAPES = [
    trimesh.creation.capsule(),
    trimesh.creation.torus(1, 0.3),
    trimesh.creation.cone(1, 2),
]  # not in its training


def mesh_picker(random):
    return lambda: [(np.array(mesh.vertices), np.array(mesh.faces)) for mesh in SHAPES][random.integers(len(SHAPES))]


def new_points_of_a_sweep(seed):
    """Each new point's confidence, and whether it lies within 4.5 cm, plus twice the noise, of the true scene."""
    random = np.random.default_rng(seed)
    scene = random_place(random, mesh_picker(random))
    scan = sensors.measure(scene, random, *sensors.spinning(random))
    new = pcup.upsample(scan.points, confidence=True, sensor=scan.origins[0])[len(scan.points) :]
    off = igl.point_mesh_squared_distance(new[:, :3].copy(), scene.vertices, scene.triangles)[0] ** 0.5
    noise = scan.noise[KDTree(scan.points).query(new[:, :3])[1]]
    return new[:, 3], off < GROUND_LINK_LEEWAY + NOISE_LEEWAY * noise


@torch.no_grad()
def answers_at_a_place(seed):
    """The same for all that is proposed, kept or not, in every kind of scan: on links, and beside measured points."""
    random, judge = np.random.default_rng(seed), load_model("judge")
    for links, points in examples_of(random_scans(random, mesh_picker(random)), load_model("pugcn"), random):
        heights, odds = judge.links(links.features.float()).chunk(2, 1)
        context = judge.points(points.features.float()).repeat_interleave(points.candidates.shape[1], 0)
        beside = judge.candidates(context, points.candidates.flatten(0, 1).float())
        yield (
            (odds.sigmoid().flatten(), ((heights - links.heights).abs() < links.tolerance).flatten()),
            (beside.sigmoid(), points.are_right.flatten()),
        )


def by_band(pairs):
    """For each band: the share of the points in it, their mean confidence, and the share that is right."""
    confidence, is_right = map(np.concatenate, zip(*pairs, strict=True))
    bands = [(low <= confidence) & (confidence < high) for low, high in pairwise(BANDS)]
    return [(band.mean(), confidence[band].mean(), is_right[band].mean()) if band.any() else None for band in bands]


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    links, beside = zip(*(pair for seed in seeds for pair in answers_at_a_place(seed)), strict=True)
    columns = by_band(links), by_band(beside), by_band(map(new_points_of_a_sweep, seeds))
    print("| Confidence | On links | Beside points | New points of sweeps |\n| --- | --- | --- | --- |")
    for (low, high), *cells in zip(pairwise(BANDS), *columns, strict=True):
        said = ["{1:.1%} said, {2:.1%} right ({0:.1%} of all)".format(*cell) if cell else "" for cell in cells]
        print(f"| {low:g} to {min(high, 1):g} | {' | '.join(said)} |")
