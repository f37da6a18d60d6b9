"""Runs the commands of docs/recipes.md, as they stand there, on generated data."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import trimesh
from bags import a_sweep, decoded, read_bag, write_bag
from click.testing import CliRunner
from photographs import sparse_points, write_model
from plyfile import PlyData
from shapes import distances, grid, sphere
from sweeps import off_yard, sweep

import pcup
from pcup.cli import main

SECTIONS = (Path(__file__).parents[1] / "docs/recipes.md").read_text().split("\n## ")[1:]
RECIPES = {section.partition("\n")[0]: re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL) for section in SECTIONS}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(title):
    for language, code in RECIPES[title]:
        for line in code.splitlines() if language == "sh" else ():
            result = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
            assert result.exit_code == 0, result.output
        if language == "python":
            exec(code, {})


def made(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def test_every_recipe_is_followed_here():
    assert set(RECIPES) == set(re.findall(r' follow\("(.*)"\)', Path(__file__).read_text()))


def test_terrain():
    ground = grid(60, 60) + np.array([500_000, 5_400_000, 0])
    ground[:, 2] = 100 + np.sin(ground[:, 0] / 15)
    is_roof = np.abs(ground - ground.mean(0))[:, :2].max(1) < 9
    classes = np.where(is_roof, 6, 2).astype(np.uint8)
    pcup.write("survey.laz", pcup.Cloud(ground + np.outer(is_roof, [0, 0, 8]), {"classification": classes}))
    follow("A terrain model")
    dense = pcup.read("terrain.laz")
    model = dense.xyz[dense.fields["classification"] == 2]
    assert len(dense) - len(model) == is_roof.sum()
    assert np.quantile(distances(ground[:-60] + np.array([0, 0.5, 0]), model), 0.99) < 0.5
    assert np.abs(model[:, 2] - 100 - np.sin(model[:, 0] / 15)).max() < 0.1


def test_data_set():
    cloud = sweep()
    np.c_[cloud.xyz, cloud.fields["intensity"]].astype("<f4").tofile(made("kitti/sequences/00/velodyne/000000.bin"))
    np.full(len(cloud), 40, "<u4").tofile(made("kitti/sequences/00/labels/000000.label"))
    follow("A LiDAR data set")
    dense = np.fromfile("kitti-64/sequences/00/velodyne/000000.bin", "<f4").reshape(-1, 4)
    assert len(np.fromfile("kitti-64/sequences/00/labels/000000.label", "<u4")) == len(dense) > 3.5 * len(cloud)
    assert np.quantile(off_yard(dense[:, :3]), 0.95) < 0.05


def test_bag():
    write_bag("drive.mcap", [a_sweep()])
    follow("A ROS bag")
    assert decoded("dense.mcap", read_bag("dense.mcap")[0][2])[0].height == 64


def test_mesh():
    pytest.importorskip("open3d", exc_type=ImportError)
    u, v = np.meshgrid(np.arange(-40, 40) / 200, np.arange(-30, 30) / 200)
    depth = 1 / (np.rint((1 - 0.4 * u) / 2 * 400) / 400)  # a tilted wall, in steps of disparity
    pcup.write("frame.pcd", np.stack([u * depth, v * depth, depth], -1).reshape(-1, 3).astype(np.float32))
    follow("A mesh from a depth frame")
    mesh = trimesh.load("frame-mesh.ply")
    assert mesh.area == pytest.approx(0.8 * 0.6 * 1.08, rel=0.3)
    assert np.median(np.abs(mesh.vertices @ [-0.4, 0, 1] - 2)) < 0.0015  # the steps leave 0.0025


def test_splat_seeds():
    write_model(Path("scene/sparse/0"), sparse_points(1000))
    follow("Seeds for Gaussian splatting")
    rows = PlyData.read("scene/sparse/0/points3D.ply")["vertex"].data
    assert len(rows[["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"]]) == 4400


def test_table():
    trimesh.creation.icosphere(4).export(made("meshes/ball.off"))
    pcup.write(made("inputs/ball.xyz"), sphere(256))
    pcup.write(made("theirs/ball_4X.xyz"), 1.1 * sphere(1024))
    follow("A paper's table")
    rows = [row for row in csv.DictReader(Path("table.csv").read_text().splitlines()) if row["name"] == "ball"]
    assert [float(row["p2f"]) > 50 for row in rows] == [False, False, True]
