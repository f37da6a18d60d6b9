import numpy as np
import pytest
from click.testing import CliRunner
from shapes import distances, gaps, grid, off_sphere, sphere
from sweeps import off_yard, sweep

import pcup
from pcup.cli import main


def thinning_sphere(count=40_000):
    """Its density falls thirtyfold from pole to pole, and its sampling is random."""
    points = np.random.default_rng(0).normal(size=(count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[np.random.default_rng(1).random(count) < 30 ** ((points[:, 2] - 1) / 2)]


@pytest.mark.parametrize(("spacing", "tile"), [(0.018, None), (0.01, None), (0.018, 4000)])
def test_a_spacing_is_reached_with_about_the_fewest_points(spacing, tile, small_tiles):
    small_tiles(tile or 350_000)
    given = thinning_sphere()
    dense = pcup.upsample(given, spacing=spacing)
    assert np.array_equal(dense[: len(given)], given)
    assert np.mean(distances(sphere(50_000), dense) < spacing) > 0.98
    assert 0.8 < len(dense) / (4 * np.pi / spacing**2) < 1.33
    assert np.quantile(off_sphere(dense), 0.99) < spacing / 4


def test_parts_that_are_dense_enough_get_nothing():
    given = np.r_[grid(80, 80) / 4, grid(20, 20) + np.array([19.75, -0.5, 0])]
    new = pcup.upsample(given, density=4)[len(given) :]
    assert new[:, 0].min() > 19.5
    assert len(new) == pytest.approx(3 * 400, rel=0.2)
    assert len(pcup.upsample(given, spacing=3)) == len(given)


def test_denoising_thins_no_dense_part():
    given = np.r_[grid(80, 80) / 4, grid(20, 20) + np.array([19.75, -0.5, 0])]
    dense = pcup.upsample(given, density=4, denoise=True)
    assert [np.sum(dense[:, 0] < 20), np.sum(dense[:, 0] > 20.5)] == pytest.approx([6400, 1600], rel=0.2)


def test_a_wire_gets_points_by_its_length():
    along = np.arange(200.0)
    dense = pcup.upsample(np.c_[along, 0.001 * along**2, 3 * np.sin(along / 40)], spacing=0.25)
    assert len(dense) == pytest.approx(4 * 205, rel=0.15)
    assert np.median(gaps(dense)) > 0.15


def test_the_gaps_between_crowded_scan_lines_are_filled():
    dense = pcup.upsample(sweep().xyz, spacing=0.15)
    ground = np.random.default_rng(0).uniform(-8, 8, (5000, 3)) * [1, 1, 0] - [0, 0, 1.8]
    ground = ground[np.abs(np.linalg.norm(ground[:, :2], axis=1) - 6) < 2]
    assert np.mean(distances(ground, dense) < 0.15) > 0.95
    assert np.quantile(off_yard(dense), 0.95) < 0.05


def test_the_spacing_is_in_the_unit_of_the_heights():
    metres = grid(40, 40)
    degrees = metres / [111_320 * np.cos(np.radians(50)), 111_230, 1] + [8, 50, 100]
    assert len(pcup.upsample(degrees, spacing=0.5, crs="EPSG:4326")) == pytest.approx(4 * 1600, rel=0.15)


def test_the_count_is_said_before_the_work_and_streaming_gives_the_same_file(tmp_path, monkeypatch, small_tiles):
    monkeypatch.chdir(tmp_path)
    small_tiles(3000)
    pcup.write("a.ply", thinning_sphere(20_000))
    lines = CliRunner().invoke(main, "upsample a.ply --spacing 0.025").output.splitlines()
    assert lines[0] == f"a.ply: that takes {len(pcup.read('a_spacing0.025.ply')):,} points"
    monkeypatch.setattr("pcup.files.budget.SMALL_FILE", 0)
    monkeypatch.setattr("pcup.files.budget.output_points", lambda request, file: file.output_points or 1)
    monkeypatch.setattr("pcup.files.budget.fits_in_memory", lambda request, file, memory: not file.output_points)
    assert CliRunner().invoke(main, "upsample a.ply --spacing 0.025 -o b.ply").output.splitlines()[0] == lines[0]
    assert (tmp_path / "b.ply").read_bytes() == (tmp_path / "a_spacing0.025.ply").read_bytes()


def test_a_mosaic_has_one_density(tmp_path):
    (tmp_path / "in").mkdir()
    pcup.write(tmp_path / "in/a.ply", grid(60, 60) / 2)
    pcup.write(tmp_path / "in/b.ply", grid(30, 30) + np.array([29.75, -0.25, 0]))
    outputs = pcup.upsample_files(tmp_path / "in", tmp_path / "out", mosaic=True, density=9)
    assert [len(pcup.read(path)) for path in outputs] == pytest.approx([8100, 8100], rel=0.15)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spacing": 1e-5}, r"would take \d.*e\+11 points"),
        ({"spacing": 0}, "above 0"),
        ({"density": float("nan")}, "above 0"),
        ({"spacing": 1, "density": 1}, "not both"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(pcup.PcupError, match=cause):
        pcup.upsample(sphere(500), **options)
