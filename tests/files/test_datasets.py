import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from shapes import sphere
from sweeps import sweep

import pcup
from pcup.cli import main
from pcup.io.labels import read_labels

ROAD, BUILDING = 40, 50 + (7 << 16)  # with an instance


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def made(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def tree(root):
    return sorted(path.relative_to(root).as_posix() for path in Path(root).rglob("*") if path.is_file())


def is_ground(table):
    return table[:, 2] < -1.78


def a_sweep(columns):
    cloud = sweep(range(-25, 7, 4))
    table = np.c_[cloud.xyz, cloud.fields["intensity"] / 255, cloud.fields["ring"]][:, :columns].astype("<f4")
    table[5:9, :3] = 0  # missing returns, whose labels must go too
    return table


@pytest.fixture
def kitti():
    table = a_sweep(4)
    for name in ("00/velodyne/000000", "00/velodyne/000001", "11/velodyne/000000"):
        table.tofile(made(f"kitti/sequences/{name}.bin"))
        if name.startswith("00"):
            labels = np.where(is_ground(table), ROAD, BUILDING).astype("<u4")
            labels.tofile(made(f"kitti/sequences/{name.replace('velodyne', 'labels')}.label"))
    for name in ("sequences/00/calib.txt", "sequences/00/poses.txt", "poses/00.txt"):
        np.savetxt(made(f"kitti/{name}"), np.random.default_rng(0).random((40, 12)))
    return tree("kitti")


def test_the_output_mirrors_the_tree():
    for name in ("a.ply", "x/a.ply", "x/y/z/b.xyz", ".hidden/c.ply"):
        pcup.write(made(f"in/{name}"), sphere(100))
    made("in/x/notes.md").write_text("not a cloud")
    Path("in/x/y/loop").symlink_to("..")
    for _ in range(2):  # the output inside the input is no input
        assert run("upsample in -o in/out --force").exit_code == 0
        assert tree("in/out") == ["a.ply", "x/a.ply", "x/y/z/b.xyz"]
    assert len(pcup.read("in/out/x/y/z/b.xyz")) == 400


def test_a_mosaic_of_a_tree_resumes():
    points = sphere(600)
    pcup.write(made("in/north/a.ply"), points[:300])
    pcup.write(made("in/south/a.ply"), points[300:])
    assert run("upsample in -o out --mosaic").exit_code == 0
    assert run("upsample in -o out --mosaic --skip-existing").output.count("finished already") == 2


@pytest.mark.parametrize("goal", ["-r 2", "--beams 16"])
def test_semantic_kitti_stays_a_data_set(kitti, goal):
    made("kitti/sequences/00/voxels/000000.bin").write_bytes(bytes(range(256)))
    result = run(f"upsample kitti -o dense -q {goal}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert tree("dense") == kitti
    assert Path("dense/poses/00.txt").read_bytes() == Path("kitti/poses/00.txt").read_bytes()
    table = np.fromfile("dense/sequences/00/velodyne/000001.bin", "<f4").reshape(-1, 4)
    labels = np.fromfile("dense/sequences/00/labels/000001.label", "<u4")
    assert len(labels) == len(table) > 1.3 * len(a_sweep(4))
    assert np.mean(labels == np.where(is_ground(table), ROAD, BUILDING)) > 0.95


def test_labels_choose_classes(kitti):
    assert run(f"upsample kitti -o dense --only-class {ROAD}").stdout.count("->") == 4  # one sweep has no labels
    labels = np.fromfile("dense/sequences/00/labels/000000.label", "<u4")
    assert set(labels[len(a_sweep(4)) :]) == {ROAD}


def test_labels_that_do_not_fit_stop_their_sweep_alone(kitti):
    Path("kitti/sequences/00/labels/000000.label").write_bytes(bytes(400))
    result = run("upsample kitti -o dense -r 2")
    assert result.exit_code == 1
    assert "000000.label: doesn't hold one label for each" in result.stderr
    assert tree("dense") == [name for name in kitti if "00/velodyne/000000" not in name and "000000.label" not in name]


def test_labels_that_are_left_behind_are_noted(kitti):
    assert "labels beside this folder" in run("upsample kitti/sequences/00/velodyne -o dense -r 2").stderr


def test_a_stopped_run_is_continued(kitti):
    run("upsample kitti -o dense -r 2")
    whole = {name: Path("dense", name).read_bytes() for name in kitti}
    kept = Path("dense/sequences/00/velodyne/000000.bin").stat().st_mtime_ns
    Path("dense/sequences/00/velodyne/000001.bin").unlink()
    assert "already exists" in run("upsample kitti -o dense -r 2").stderr
    result = run("upsample kitti -o dense -r 2 --skip-existing")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "skipped 2 files that have their outputs")
    assert {name: Path("dense", name).read_bytes() for name in tree("dense")} == whole
    assert Path("dense/sequences/00/velodyne/000000.bin").stat().st_mtime_ns == kept
    assert run("upsample kitti -o dense --skip-existing").exit_code == 0


def test_nuscenes_stays_a_data_set():
    table, names = a_sweep(5), ["samples/LIDAR_TOP/key.pcd.bin", "sweeps/LIDAR_TOP/other.pcd.bin"]
    records = [{"token": f"t{n}", "filename": name, "is_key_frame": not n} for n, name in enumerate(names)]
    made("nu/v1.0-mini/sample_data.json").write_text(json.dumps(records))
    for task, name in ("lidarseg", "t0_lidarseg.bin"), ("panoptic", "t0_panoptic.npz"):
        record = {"token": "t0", "sample_data_token": "t0", "filename": f"{task}/v1.0-mini/{name}"}
        made(f"nu/v1.0-mini/{task}.json").write_text(json.dumps([record]))
    for name in names:
        table.tofile(made(f"nu/{name}"))
    np.where(is_ground(table), 24, 28).astype("u1").tofile(made("nu/lidarseg/v1.0-mini/t0_lidarseg.bin"))
    np.savez_compressed(made("nu/panoptic/v1.0-mini/t0_panoptic.npz"), data=np.where(is_ground(table), 24000, 28001))
    made("nu/maps/town.png").write_bytes(b"picture")
    expected = tree("nu")
    pcup.write(made("nu/samples/RADAR_FRONT/radar.pcd"), sphere(50))

    assert len(pcup.upsample_files("nu", "dense", ratio=2)) == 2
    assert tree("dense") == expected
    dense = np.fromfile(f"dense/{names[0]}", "<f4").reshape(-1, 5)
    labels = np.fromfile("dense/lidarseg/v1.0-mini/t0_lidarseg.bin", "u1")
    assert np.mean(labels == np.where(is_ground(dense), 24, 28)) > 0.98
    assert np.array_equal(np.load("dense/panoptic/v1.0-mini/t0_panoptic.npz")["data"] // 1000, labels)


def test_one_bar_spans_files_that_run_in_different_ways(monkeypatch):
    bars = []

    @contextmanager
    def bar(label, quiet):
        bars.append([])
        yield bars[-1].append

    monkeypatch.setattr(sys.modules["pcup.cli.upsample"], "progress_bar", bar)
    monkeypatch.setattr("pcup.files.budget.SMALL_FILE", 100_000)
    for name, count in zip("abcd", (100, 100, 2000, 100), strict=True):
        pcup.write(made(f"in/{name}.ply"), sphere(count))
    run("upsample in -o out")
    (shares,) = bars
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_from_python_a_bad_file_is_raised_after_the_others_are_done():
    made("in/a.ply").write_text("no cloud")
    pcup.write("in/b.ply", sphere(100))
    with pytest.raises(pcup.PcupError, match=r"a\.ply"):
        pcup.upsample_files("in", "out")
    assert tree("out") == ["b.ply"]
    with pytest.raises(pcup.PcupError, match="no option 'spacng'"):
        pcup.upsample_files("in", "out", spacng=1)


def test_panoptic_labels_that_would_wrap_around_are_refused():
    np.savez_compressed("a.npz", data=[17_001, 70_001])
    with pytest.raises(pcup.PcupError, match=r"a\.npz: its labels are not all whole numbers"):
        read_labels(Path("a.npz"), 2)
