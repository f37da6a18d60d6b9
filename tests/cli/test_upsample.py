import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from plyfile import PlyData
from shapes import distances, sphere

import pcup
from pcup.cli import main
from pcup.files.tasks import read_scan


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("example scan.ply --points 300").exit_code == 0


def run(line):
    return CliRunner().invoke(main, line.split() if isinstance(line, str) else line, catch_exceptions=False)


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_the_default_output_lies_beside_the_input():
    result = run("upsample scan.ply")
    assert re.match(r"scan.ply -> scan_x4.ply: 300 -> 1,200 points( \(\d isolated\))? in ", result.stdout)
    assert result.stdout.count("\n") == 1
    given, dense = (PlyData.read(name)["vertex"].data for name in ("scan.ply", "scan_x4.ply"))
    assert dense.dtype.names == (*given.dtype.names, "synthetic")
    assert dense[list(given.dtype.names)][:300].tolist() == given.tolist()
    assert dense["x"].dtype == np.float32
    assert run("upsample scan.ply -r 1.5 -q").output == run("upsample scan.ply --points 700 -q").output == ""
    assert [len(pcup.read(name)) for name in ("scan_x1.5.ply", "scan_n700.ply")] == [450, 700]


def test_a_utm_table_keeps_its_digits_and_its_columns():
    table = np.c_[(sphere(200) + np.array([512_345, 5_432_100, 250])).round(3), np.arange(200) % 7]
    np.savetxt("utm.xyz", np.r_[table, np.full((2, 4), np.nan), np.zeros((9, 4)), table[:5]], "%.3f")
    result = run("upsample utm.xyz -o dense.xyz")
    assert "205 -> 820 points (2 non-finite dropped, 9 missing returns dropped, 5 duplicates)" in result.stdout
    np.testing.assert_array_equal(np.loadtxt("dense.xyz")[:200], table)


def test_a_folder_keeps_names_and_formats_and_survives_a_bad_file():
    Path("in").mkdir()
    for name, count in ("a.pcd", 100), ("c.v2.XYZ", 200):
        pcup.write(f"in/{name}", sphere(count).astype(np.float32))
    Path("in/b.ply").write_bytes(Path("scan.ply").read_bytes()[:-100])
    Path("in/notes.md").write_text("not a cloud")
    result = run("upsample in -o out/dense")
    assert result.exit_code == 1
    assert result.stderr.startswith("error: in/b.ply: ")
    assert result.stderr.count("\n") == 1
    assert {path.name: len(pcup.read(path)) for path in Path("out/dense").iterdir()} == {"a.pcd": 400, "c.v2.XYZ": 800}
    run("upsample in/c.v2.XYZ -o alone.xyz")
    assert Path("alone.xyz").read_bytes() == Path("out/dense/c.v2.XYZ").read_bytes()


def test_a_second_run_on_a_folder_does_not_upsample_the_results():
    assert run("upsample .").exit_code == run("upsample . --force").exit_code == 0
    assert files() == ["scan.ply", "scan_x4.ply"]


def test_two_inputs_of_one_name_do_not_share_an_output():
    Path("other").mkdir()
    pcup.write("other/scan.ply", sphere(50))
    result = run("upsample scan.ply other/scan.ply -o out --force")
    assert (result.exit_code, len(pcup.read("out/scan.ply"))) == (1, 1200)
    assert "already going to" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scan.ply -o scan.ply --force", "never overwrites an input"),
        ("scan.ply -o link.ply --force", "never overwrites an input"),
        ("scan.ply -o . --force", "never overwrites an input"),
        ("scan.ply -o empty.ply", "use --force"),
        ("scan.ply -o dense.abc", "dense.abc"),
        ("scan.ply -o nowhere/dense.ply", "can't write in its folder"),
        ("scan.ply link.ply -o dense.ply", "must be a folder"),
        ("scan.ply -r 0.5", "above 1"),
        ("scan.ply -r four", "not a valid float"),
        ("scan.ply --points 10", "scan.ply: 10 points were asked for"),
        ("scan.ply --device cuda:99", "not available"),
        ("scan.ply --model empty.ply", "empty.ply: damaged"),
        ("scan.ply --only-class ground", "not a valid integer"),
        ("scan.ply --preview picture.jpg", "writes a .png"),
        ("missing.ply", "missing.ply: No such file"),
        ("empty.ply", "empty.ply: "),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(line, message):
    Path("empty.ply").touch()
    os.link("scan.ply", "link.ply")
    before = {name: Path(name).read_bytes() for name in files()}
    result = run(f"upsample {line}")
    assert result.exit_code
    assert message in result.stderr
    assert result.output.count("\n") == 1
    assert {name: Path(name).read_bytes() for name in files()} == before


def test_a_full_disk_is_reported_and_leaves_nothing(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "scan_x4.ply: can't write: No space left" in run("upsample scan.ply").stderr
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "not enough disk space" in run("upsample scan.ply").stderr
    assert files() == ["scan.ply"]


def test_options_reach_the_pipeline():
    run("upsample scan.ply -o a.pcd --normals --max-gap 0.1 --model pugcn-fast --encoding ascii --preview a.png")
    dense = pcup.read("a.pcd")
    assert {"nx", "ny", "nz"} < dense.fields.keys()
    assert distances(dense.xyz, pcup.read("scan.ply").xyz).max() <= 0.1
    assert b"DATA ascii" in Path("a.pcd").read_bytes()
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_info_shows_how_each_field_is_treated_and_the_options_change_that():
    pcup.write(
        "a.csv", pcup.Cloud(3 * sphere(60) + 9, {"intensity": np.linspace(0, 1, 60), "yaw": np.linspace(0, 6, 60)})
    )
    assert run("info a.csv").stdout.split()[-6:] == [
        "intensity",
        "(float64):",
        "blended",
        "yaw",
        "(float64):",
        "copied",
    ]
    assert run("info a.csv --copy intensity --blend yaw").stdout.split()[-4::3] == ["copied", "blended"]
    run("upsample a.csv -o b.csv --copy intensity --blend yaw")
    assert [len(set(pcup.read("b.csv").fields[name])) > 60 for name in ("intensity", "yaw")] == [False, True]


def test_each_file_of_a_folder_is_charged_with_its_own_time(monkeypatch):
    clock = [0]

    def read(request, store, file):
        clock[0] += 10 * int(file.source.stem)
        return read_scan(request, store, file)

    Path("in").mkdir()
    for number in (1, 2, 3):
        pcup.write(f"in/{number}.ply", sphere(50))
    monkeypatch.setattr("pcup.files.tasks.read_scan", read)
    monkeypatch.setattr("pcup.files.runs.time", SimpleNamespace(perf_counter=lambda: clock[0]))
    lines = run("upsample in -o out --threads 1").stdout.splitlines()
    assert [line.rpartition(" in ")[2] for line in lines] == ["10.0 s", "20.0 s", "30.0 s"]


def test_info_and_models():
    np.savetxt("[b]\x1b.xyz", [[0, 0, 0, 1], [2, 0, 0, 1], [4, 0, 0, 1], [4, 0, 0, 1], [np.nan, 0, 0, 1]])
    lines = run(["info", "[b]\x1b.xyz"]).stdout.splitlines()
    assert lines[:2] == [r"file     [b]\x1b.xyz", "points   5 (1 non-finite, 1 duplicate)"]
    assert lines[2].split()[:4] == ["x", "0.0000", "to", "4.0000"]
    assert lines[5].startswith("spacing  2 ")
    assert lines[6] == "fields   column4 (int32): copied"
    assert [line.split()[0] for line in run("models").stdout.splitlines()[1:]] == ["pugcn", "pugcn-fast", "pugcn-paper"]


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("upsample --help", {"torch", "numpy", "numba"}),
        ("info scan.ply", {"torch", "numba"}),
        ("upsample scan.ply --model pugcn-fast", {"torch._dynamo"}),
        ("upsample scan.ply", {"torch._dynamo", "pcup.training", "matplotlib", "laspy", "trimesh", "distributed"}),
    ],
)
def test_commands_import_only_what_they_need(line, unwanted):
    program = f"import sys; from pcup.cli import main; main({line.split()}, standalone_mode=False); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "pcup.cli" in modules
    assert not unwanted & set(modules)


@pytest.mark.parametrize(
    "name", ["lamppost.pcd", "nuscenes_32beam.pcd.bin", "tls_tree_stem.laz", "stanford_bun000.ply"]
)
def test_real_scans_keep_their_points_and_fields(name, data):
    assert run(["upsample", str(data / "scans" / name), "-o", "out/", "--model", "pugcn-fast"]).exit_code == 0
    given, dense = pcup.read(data / "scans" / name), pcup.read(f"out/{name}")
    assert len(dense) == 4 * len(given)
    np.testing.assert_array_equal(dense.xyz[: len(given)], given.xyz)
    for field, values in given.fields.items():
        np.testing.assert_array_equal(dense.fields[field][: len(given)], values)


def test_the_summary_counts_skipped_lines_and_isolated_points():
    rows = [" ".join(f"{value:.4f}" for value in row) for row in np.r_[sphere(500), [[9, 9, 9], [-7, 0, 8]]]]
    Path("a.xyz").write_text("\n".join([*rows[:50], "# second station", "# rain", *rows[50:]]))
    said = run("upsample a.xyz").stdout
    assert "502 -> 2,008 points" in said and "2 isolated" in said and "2 lines skipped" in said


def test_the_largest_gap_holds_on_the_grid_of_a_las_file():
    pcup.write("a.las", pcup.Cloud((20 * sphere(2000)).round(2)))
    assert run("upsample a.las -o b.las --max-gap 0.03").exit_code == 0
    assert distances(pcup.read("b.las").xyz, pcup.read("a.las").xyz).max() <= 0.03
