from itertools import islice

import igl
import numpy as np
import pytest
import torch
import trimesh
from confidence import mesh_picker
from safetensors.torch import load_file
from scipy.spatial import ConvexHull, KDTree
from shapes import grid, sphere

import pcup
from pcup.training.api import Observer
from pcup.training.judge.examples import Truth, link_examples
from pcup.training.patches import lattice_patch
from pcup.training.random import Random
from pcup.training.scenes import sensors
from pcup.training.scenes.patches import scene_patches
from pcup.training.scenes.places import random_place
from pcup.training.scenes.scene import BOX_CORNERS, BOX_TRIANGLES, Part, Scan, Scene

TINY = {"arch": "judge", "steps": 30, "batch_size": 1, "pool_size": 1, "validation_patches": 1, "validations": 1}


@pytest.mark.parametrize("rays", [sensors.spinning, sensors.terrestrial, sensors.solid_state, sensors.aerial, None])
def test_simulated_returns_lie_on_the_scene_within_their_noise(rays):
    random = np.random.default_rng(3)
    scene = random_place(random, mesh_picker(random))
    scan = sensors.measure(scene, random, *rays(random)) if rays else sensors.depth_frame(scene, random)
    off = igl.point_mesh_squared_distance(scan.points, scene.vertices, scene.triangles)[0] ** 0.5
    assert len(off) > 1000 and np.mean(off < 4 * scan.noise) > 0.9


def test_links_over_the_ground_are_real_and_those_behind_a_wall_are_not():
    ground, wall = BOX_CORNERS * [80, 80, 1] - [0, 0, 1], BOX_CORNERS * [0.1, 80, 0.8] + [4, 0, 0]
    real = []
    for parts in [ground], [ground, wall, wall - [8, 0, 0]]:
        random, scene = np.random.default_rng(1), Scene.of([Part(part, BOX_TRIANGLES) for part in parts])
        heights = link_examples(Truth.of(sensors.measure(scene, random, *sensors.spinning(random))), random).heights
        assert heights.abs().nanmedian() < 0.05
        real.append(heights.isfinite().float().mean())
    assert real[0] > 0.9 and real[1] < real[0] - 0.03


def test_a_judge_learns_resumes_and_is_used(tmp_path):
    class Stop(Observer):
        def proceed(self, record):
            return record.step < 11

    for name, mesh in ("a", trimesh.creation.box()), ("b", trimesh.creation.icosphere(1)):
        mesh.export(tmp_path / f"{name}.off")
    settings = TINY | {"from_scratch": True, "warmup_steps": 3}
    record = pcup.train(tmp_path, tmp_path / ".whole", **settings)
    assert record.after["loss"] < 0.8 * record.before["loss"]
    assert not pcup.train(tmp_path, tmp_path / ".cut", observer=Stop(), **settings).finished
    pcup.train(output=tmp_path / ".cut", resume=True)
    whole, cut = (load_file(tmp_path / run / "best.safetensors") for run in (".whole", ".cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)
    own = pcup.upsample(sphere(200), judge=tmp_path / ".cut/best.safetensors", confidence=True)
    assert len(own) == 800 and not np.array_equal(own, pcup.upsample(sphere(200), confidence=True))


def test_a_judge_needs_meshes(tmp_path):
    pcup.write(tmp_path / "scan.ply", sphere(20_000))
    with pytest.raises(pcup.PcupError, match="needs two or more meshes"), pytest.warns(pcup.PcupWarning):
        pcup.train(tmp_path / "scan.ply", tmp_path / "run", **TINY)


def test_patches_of_scenes_lie_on_their_true_surface():
    box = BOX_CORNERS, BOX_TRIANGLES
    for patch in islice(scene_patches(128, np.random.default_rng(0), lambda: box), 6):
        gaps, rows = KDTree(patch.surface[:, :3]).query(patch.given)
        heights = ((patch.given - patch.surface[rows, :3]) * patch.surface[rows, 3:]).sum(1).abs()
        assert np.median(gaps) < 0.7 and heights.median() < 0.5
        assert 0.2 < np.median(KDTree(patch.given).query(patch.given, 17)[0][:, 1:].mean(1)) < 1.6


def test_a_patch_s_true_surface_ends_where_its_scan_does(monkeypatch):
    """Here the ground goes on, outside the strip that was scanned."""
    ground = Scene.of([Part(BOX_CORNERS * [100, 100, 0], BOX_TRIANGLES)])
    points = grid(32, 8) - [15.5, 3.5, 0]
    scan = Scan(ground, points, np.zeros(256, int), np.zeros(256), np.tile([0, 0, 30.0], (256, 1)))
    for name, made in {"random_place": ground, "depth_frame": scan, "random_laser_scan": scan}.items():
        monkeypatch.setattr(f"pcup.training.scenes.patches.{name}", lambda *_, made=made: made)
    for patch in islice(scene_patches(128, np.random.default_rng(0), None), 8):
        assert np.ptp(patch.surface[:, 1].numpy()) == pytest.approx(np.ptp(patch.given[:, 1].numpy()), rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_lattice_lies_on_its_sheet_with_a_point_to_the_unit_of_area(seed):
    patch = lattice_patch(256, 24, Random(seed))
    foot = patch.surface[KDTree(patch.surface[:, :3]).query(patch.given)[1]]
    assert ((patch.given - foot[:, :3]) * foot[:, 3:]).sum(1).abs().mean() < 0.003
    nodes, sheet = (ConvexHull(points[:, :2]) for points in (patch.given, patch.surface))
    assert 0.95 * sheet.volume < nodes.volume < 1.1 * sheet.volume
    assert sheet.volume == pytest.approx((16 - 1) ** 2, rel=0.06)  # between the outermost rows


def test_a_network_trains_on_scenes(meshes, tmp_path, small):
    settings = small | {"network": {"width": 32, "blocks": 1}, "scanner": {"scenes": 1}, "pool_reuse": 100}
    record = pcup.train(meshes, tmp_path, steps=30, **settings)
    assert record.after["loss"] < 0.95 * record.before["loss"]
