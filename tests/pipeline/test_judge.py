import confidence
import jobs
import numpy as np
import pytest
import scene
import sensors
from click.testing import CliRunner
from scipy.spatial.transform import Rotation
from shapes import distances, grid, sphere

import pcup
from pcup.cli import main
from pcup.models.bundled import find_checkpoint


def bar(start, end, step):
    return np.linspace(start, end, round(np.linalg.norm(np.subtract(end, start)) / step) + 1)


@pytest.mark.parametrize("pattern", ["grid", "jittered", "random"])
def test_a_hole_eight_spacings_wide_stays_open(pattern):
    for seed in range(4):
        xyz = sensors.sheet(pattern, seed)
        dense = pcup.upsample(xyz[np.hypot(*xyz[:, :2].T) > 4])
        assert np.hypot(*dense[:, :2].T).min() > 0.9 * 4
        assert np.maximum(dense.max(0) - xyz.max(0), xyz.min(0) - dense.min(0)).max() < 0.5


@pytest.mark.parametrize("ratio", [2, 4, 9])
def test_new_points_spread_along_a_lone_wire(ratio):
    def wire(x):
        return np.c_[x, 0.3 * x, (x - 50) ** 2 / 400]

    xyz = wire(np.arange(101.0)) + np.random.default_rng(0).normal(0, 0.02, (101, 3))
    dense, truth = pcup.upsample(xyz, ratio), wire(np.linspace(0, 100, 20_000))
    assert distances(dense, truth).max() < 0.2
    assert distances(truth, dense).mean() < 0.45 / ratio


def test_nothing_hangs_between_the_bars_of_a_railing():
    def railing(step):
        posts = [bar([x, 0, 0], [x, 0, 12], step) for x in np.arange(4, 28, 2.5)]
        return np.concatenate([*posts, bar([2, 0, 12.2], [28, 0, 12.2], step)]) + np.array([0, 15.3, 0.3])

    xyz = np.r_[railing(0.3), grid(31, 31)]
    new = pcup.upsample(xyz)[len(xyz) :]
    high = new[new[:, 2] > 1.5]
    assert len(high) > 2 * (xyz[:, 2] > 1.5).sum()
    assert np.mean(distances(high, railing(0.01)) > 0.15) < 0.005


def test_a_sweep_is_filled_as_well_in_a_map_s_frame():
    full = scene.spinning(32, -24, 6, 700).xyz
    rays = full - [0, 0, 1.8]
    ring = np.rint((np.degrees(np.arcsin(rays[:, 2] / np.linalg.norm(rays, axis=1))) + 24) * 31 / 30).astype(int)
    given, turn, shift = rays[ring % 2 == 0], Rotation.from_rotvec([0.1, -0.05, 2]), np.array([5e5, 4e6, 200])
    moved = turn.inv().apply(pcup.upsample(turn.apply(given) + shift) - shift)
    here, there = (jobs.sweep_figures(dense[len(given) :], rays, ring, 2) for dense in (pcup.upsample(given), moved))
    classical = jobs.sweep_figures(jobs.between_beams(given, ring[ring % 2 == 0], 2, 4), rays, ring, 2)
    assert there == pytest.approx(here, abs=0.02)
    assert here["unfilled"] < classical["unfilled"] + 0.05 and here["far_ghosts"] < 0.03


def test_the_confidence_of_new_points_holds():
    sure, is_right = map(np.concatenate, zip(*map(confidence.new_points_of_a_sweep, (101, 102, 103)), strict=True))
    assert np.mean(sure >= 0.65) > 0.999
    assert is_right[sure < 0.9].mean() > 0.7 and is_right[sure > 0.99].mean() > 0.98
    assert is_right[sure < 0.9].mean() < is_right[sure > 0.99].mean()


@pytest.mark.parametrize("suffix", [".ply", ".laz", ".pcd", ".csv"])
def test_confidence_is_written_and_obeys_its_threshold(tmp_path, suffix):
    xyz = scene.spinning(16, -15, 15, 400).xyz
    pcup.write(tmp_path / "a.ply", xyz)
    line = f"upsample {tmp_path / 'a.ply'} -o {tmp_path / 'b'}{suffix} --confidence --min-confidence 0.9"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    sure = pcup.read(tmp_path / f"b{suffix}").fields["pcup_confidence"]
    assert (sure[: len(xyz)] == 1).all() and 0.9 <= np.quantile(sure[len(xyz) :], 0.001) < 0.95


def test_asking_for_confidence_moves_no_point_and_a_second_run_is_no_surer_than_its_sources():
    first = pcup.upsample(pcup.Cloud(sphere(300)), confidence=True)
    np.testing.assert_array_equal(first.xyz, pcup.upsample(sphere(300)))
    first.fields["pcup_confidence"][:] = np.where(first.xyz[:, 2] > 0, 0.25, 1)
    again = pcup.upsample(first, 2)
    sure, heights = again.fields["pcup_confidence"], again.xyz[:, 2]
    assert np.array_equal(sure[:1200], first.fields["pcup_confidence"])
    assert (sure[heights > 0.2] == 0.25).all() and sure[heights < -0.2].min() > 0.65


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_confidence": 1}, "from 0 to below 1"),
        ({"min_confidence": float("nan")}, "from 0 to below 1"),
        ({"model": "judge"}, "give it with --judge"),
        ({"judge": find_checkpoint("pugcn")}, "give it with --model"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(pcup.PcupError, match=message):
        pcup.upsample(sphere(100), **options)
