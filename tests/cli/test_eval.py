import csv
import html
import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from known_meshes import cube, grid, on_sphere, square, write_off

import pcup
from pcup.cli import main

AWKWARD = "=1+[red]<img src=x>&"


def run(*arguments):
    return CliRunner().invoke(main, ["eval", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Two squares as meshes and as clouds, and predictions 0.01 and 0.03 above them."""
    monkeypatch.chdir(tmp_path)
    for folder in ("meshes", "clouds", "near", "far"):
        (tmp_path / folder).mkdir()
    for name in ("a.b", AWKWARD):
        write_off(tmp_path / f"meshes/{name}.off", *square(), header="OFF")  # glued, as in ModelNet
        np.savetxt(f"clouds/{name}.xyz", grid(30))
        np.savetxt(f"near/{name}.xyz", grid(30) + np.array([0, 0, 0.01]))
        pcup.write(f"far/{name}_x4.ply", grid(30) + np.array([0, 0, 0.03]))


def test_table_with_mean_and_convention():
    result = run("--pred", "near", "--gt", "clouds", "--mesh", "meshes")
    assert result.exit_code == 0 and not result.stderr
    assert re.search(r"\nmean +0.000 +0.000 +0.400 +10.000 +0.000 +0.000", result.stdout)
    assert AWKWARD in result.stdout and "PU-GCN" in result.stdout and "x 1e-3" in result.stdout


def test_folders_side_by_side_in_world_units(tmp_path):
    result = run("--pred", "near", "--pred", "far", "--gt", "clouds", "--units", "world", "--json", "--csv", "s.csv")
    means = json.loads(result.stdout)["means"]
    assert {mean["method"]: mean["hd"] for mean in means} == pytest.approx({"near": 0.01, "far": 0.03})
    rows = list(csv.DictReader(io.StringIO((tmp_path / "s.csv").read_text())))
    assert [row["name"] for row in rows] == 2 * [f"'{AWKWARD}"] + 2 * ["a.b"] + 2 * ["mean"]
    assert [float(row["cd"]) for row in rows] == pytest.approx(3 * [0.01, 0.03])


@pytest.mark.parametrize("suffix", ["off", "obj", "ply", "stl", "glb"])
def test_every_mesh_format(suffix):
    trimesh.Trimesh(*cube()).export(f"cube.{suffix}")
    np.savetxt("corners.xyz", 3 * cube()[0])
    result = run("--pred", "corners.xyz", "--gt", f"cube.{suffix}", "--uniformity", "--json")
    row = json.loads(result.stdout)["rows"][0]
    assert row["p2f"] == pytest.approx(1e3 * np.sqrt(3)) and row["uniformity_0.4"] is None


@pytest.mark.parametrize("file", ["near/a.b.xyz", "meshes/a.b.off"])
@pytest.mark.parametrize("damage", [lambda path: path.write_text("garbage\n"), lambda path: path.unlink()])
def test_a_bad_or_missing_file_is_named_and_marks_the_mean(tmp_path, file, damage):
    damage(tmp_path / file)
    result = run("--pred", "near", "--gt", "meshes", "--json", "s.json")
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1 and "a.b." in result.stderr
    assert "mean of 1" in result.stdout and not json.loads((tmp_path / "s.json").read_text())["complete"]


def test_skipped_rows_and_unequal_counts_are_noted():
    np.savetxt("holes.xyz", np.r_[grid(30)[2:], np.full((2, 3), np.nan)])
    result = run("--pred", "holes.xyz", "--gt", "clouds/a.b.xyz")
    assert result.exit_code == 0 and "2 of 900 rows" in result.stderr and "equal counts" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--pred near", "--gt"),
        ("--pred nowhere --gt meshes", "nowhere"),
        ("--pred near --gt meshes --even", "--holdout"),
        ("--pred near --gt meshes --threshold nan", "threshold"),
        ("--pred near --gt meshes --json --csv", "of their own"),
        ("--pred near --gt meshes --csv near/a.b.xyz --force", "is an input"),
        ("--pred near --gt meshes --csv clouds/a.b.xyz", "--force"),
        ("--pred near --gt meshes --report nowhere/r.html", "folder"),
        ("--pred near/a.b.xyz --gt clouds --uniformity", "mesh"),
        ("--pred near/a.b.xyz --gt clouds --mesh far/a.b_x4.ply", "no mesh of that name"),
        ("--pred near/a.b.xyz --gt clouds/a.b.xyz --mesh far/a.b_x4.ply", "no triangles"),
        ("--holdout near/a.b.xyz --units world", "--units"),
        ("--holdout near/a.b.xyz -r 100", "too few"),
        ("--holdout near/a.b.xyz --model nothing", "nothing"),
        ("--holdout near", "folder"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    result = run(*arguments.split())
    assert result.exit_code and not result.stdout and len(result.stderr.splitlines()) == 1 and cause in result.stderr


def test_degrees_are_measured_in_metres():
    for name, north in (("survey", 0), ("moved", 1e-5)):
        pcup.write(f"{name}.las", pcup.Cloud(0.01 * grid(20) + [10, north, 5], metadata={"crs": "EPSG:4326"}))
    result = run("--pred", "moved.las", "--gt", "survey.las", "--units", "world", "--json")
    assert json.loads(result.stdout)["rows"][0]["cd"] == pytest.approx(1.106, rel=0.02) and "metres" in result.stderr
    assert 55 < json.loads(run("--holdout", "survey.las", "--json").stdout)["rows"][0]["gap"] < 90  # a 58 m grid


def test_scoring_never_imports_torch():
    code = "import sys; from pcup.cli import main; main(standalone_mode=False); sys.exit('torch' in sys.modules)"
    arguments = "eval --pred far --gt meshes --uniformity --report r.html"
    subprocess.run([sys.executable, "-c", code, *arguments.split()], check=True, capture_output=True)


def test_holdout_on_a_sphere(tmp_path):
    np.savetxt("ball.xyz", 50 * on_sphere(2000) + [5e5, 5e6, 0])
    result = run("--holdout", "ball.xyz", "--json", "--report", "r.html")
    nothing, midpoints, model = json.loads(result.stdout)["rows"]
    assert (nothing["points"], midpoints["points"], model["points"]) == (500, 2000, 2000)
    assert 3 < nothing["gap"] < 6  # the points are 4 apart
    assert model["gap_ratio"] < 0.6 and model["off_surface"] < midpoints["off_surface"]
    assert (tmp_path / "r.html").read_text().count("<img ") == 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_stands_alone_in_a_browser(tmp_path):
    assert run("--pred", "near", "--pred", "far", "--gt", "meshes", "--report", "r.html").exit_code == 0
    probe = """<script>onload = () => document.body.textContent = JSON.stringify({
        images: [...document.images].map(image => image.naturalWidth),
        fetched: performance.getEntriesByType("resource").length,
        names: [...document.querySelectorAll("h3")].map(heading => heading.textContent),
        means: [...document.querySelectorAll("tfoot tr")].map(row => row.cells[6].textContent)})</script>"""
    (tmp_path / "probe.html").write_text((tmp_path / "r.html").read_text() + probe)
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --dump-dom"
    )
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probe.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", page, re.DOTALL)[1]))
    assert seen == {"images": 8 * [720], "fetched": 0, "names": [AWKWARD, "a.b"], "means": ["10.000", "30.000"]}
