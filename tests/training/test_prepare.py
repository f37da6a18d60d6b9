import json

import h5py
import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from known_meshes import square, write_off
from scipy.spatial import KDTree

import pcup
from pcup import PcupError, PcupWarning
from pcup.cli import main
from pcup.io.mesh import read_mesh
from pcup.training.prepare import prepare


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root, sphere = tmp_path_factory.mktemp("prepare"), trimesh.creation.icosphere(4, radius=30)
    for name in ("train/a_1.off", "train/a_2.off", "x/test/ball.v2.off", "y/test/ball.v2.off"):
        (root / "meshes" / name).parent.mkdir(parents=True, exist_ok=True)
        write_off(root / "meshes" / name, np.array(sphere.vertices) + 1000, np.array(sphere.faces))
    (root / "meshes/train/empty.obj").touch()
    result = CliRunner().invoke(main, ["prepare", str(root / "meshes"), "-o", root / "set", "--patches", 30])
    assert result.exit_code == 0 and "empty.obj" in result.stderr
    return root / "set"


def test_patches_are_even_pairs_all_over_the_shape(prepared):
    with h5py.File(prepared / "train/poisson_256_poisson_1024.h5") as file:
        inputs, targets, names = file["poisson_256"][:], file["poisson_1024"][:], list(file["name"].asstr())
    assert (inputs.shape, targets.shape) == ((60, 256, 3), (60, 1024, 3))
    assert names == 30 * ["train/a_1"] + 30 * ["train/a_2"]
    assert np.abs(np.linalg.norm(targets, axis=-1) - 1).max() < 0.002
    spacing = np.sqrt(4 * np.pi / 2500)
    assert np.linalg.norm(inputs.mean(1) - targets.mean(1), axis=1).max() < spacing
    assert KDTree(inputs[0]).query(inputs[0], [2])[0].min() > 0.6 * spacing
    assert KDTree(targets[:30, 0]).query(targets[:30, 0], [2])[0].min() > 0.4  # 30 random seeds: about 0.06


def test_test_shapes_have_inputs_truth_and_meshes_in_one_frame(prepared):
    for label in ("ball.v2", "ball.v2-2"):
        for size in (256, 2048):
            for folder, count in ((f"input_{size}", size), (f"gt_{4 * size}", 4 * size)):
                points = np.loadtxt(prepared / f"test/input_{size}/{folder}/{label}.xyz")
                assert points.shape == (count, 3)
        mesh = read_mesh(prepared / f"test/original_meshes/{label}.off")
        assert pcup.evaluate(points, mesh=mesh)["p2f"] < 1e-3
    assert json.loads((prepared / "dataset.json").read_text())["split"]["y/test/ball.v2.off"] == "test"


def test_training_reads_it_and_validates_on_a_whole_shape(prepared, tmp_path, small):
    result = CliRunner().invoke(
        main, ["train", "--data", prepared, "-o", tmp_path, "--steps", 1, *(f"--set={k}={v}" for k, v in small.items())]
    )
    assert "30 patches for training, 30 patches for validation" in result.stderr
    assert result.exit_code == 0


def test_the_split_is_made_where_there_is_none_and_the_bytes_repeat(meshes, tmp_path):
    for name, threads in (("a", 1), ("b", 2)):
        assert prepare(meshes, tmp_path / name, patches=1, threads=threads) == (4, 1)
    for path in (tmp_path / "a").rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes()


def test_nothing_is_overwritten_or_left_half_done(prepared, meshes, tmp_path):
    with pytest.raises(PcupError, match="exists already"):
        prepare(meshes, prepared)
    write_off(tmp_path / "flat.off", np.zeros((4, 3)), square()[1])
    with pytest.raises(PcupError, match="none of its meshes"), pytest.warns(PcupWarning, match="flat.off"):
        prepare(tmp_path, tmp_path / "set")
    assert [path.name for path in tmp_path.iterdir()] == ["flat.off"]


def test_an_empty_folder_is_filled_by_the_rules_of_windows_and_a_killed_run_s_files_go(meshes, tmp_path, windows_rules):
    (tmp_path / "set").mkdir()
    (tmp_path / ".set.pcup-scratch/run-0/data").mkdir(parents=True)
    assert prepare(meshes / "kind1", tmp_path / "set", patches=1) == (1, 1)
    assert (tmp_path / "set/dataset.json").is_file() and not list(tmp_path.glob(".*/run-*"))
