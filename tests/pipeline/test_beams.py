import numpy as np
import pytest
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation
from shapes import distances, sphere
from sweeps import STEP, angles, image, intensity, off_yard, sweep

import pcup

EVEN = np.arange(-25, 7, 2.0)
UNEVEN = np.array([-25, -19, -15, -12, -10, -8.5, -7, -6, -5, -4, -3, -2, -1, 0.5, 2.5, 5])


def new_part(cloud):
    return cloud.select(cloud.fields["synthetic"] > 0)


def between(elevations, count):
    return np.interp(np.linspace(0, len(elevations) - 1, count), np.arange(len(elevations)), elevations)


@pytest.mark.parametrize("elevations", [EVEN, UNEVEN], ids=["even", "uneven"])
@pytest.mark.parametrize("has_ring", [True, False])
def test_new_points_are_what_the_denser_sensor_sees(elevations, has_ring):
    given, wanted = sweep(elevations), between(elevations, 61)
    dense = pcup.upsample(
        given if has_ring else pcup.Cloud(given.xyz, {"intensity": given.fields["intensity"]}), beams=61
    )
    assert np.array_equal(dense.xyz[: len(given)], given.xyz)
    assert np.array_equal(dense.fields["ring"][: len(given)], 4 * given.fields["ring"])
    new = new_part(dense)
    up, around = angles(new.xyz)
    assert np.abs(up - wanted[new.fields["ring"]]).max() < 0.001
    assert np.abs((around - 0.1 + STEP / 2) % STEP - STEP / 2).max() < 0.001
    assert len(np.unique(np.c_[new.fields["ring"], np.rint((around - 0.1) / STEP)], axis=0)) == len(new)
    assert np.mean(off_yard(new.xyz) < 0.05) > 0.97
    assert np.mean(distances(sweep(wanted).xyz, dense.xyz) < 0.1) > 0.85
    assert np.median(np.abs(new.fields["intensity"] - intensity(new.xyz))) < 0.05


@pytest.mark.parametrize("count", [17, 32, 64, 128])
def test_every_beam_returns_and_the_field_of_view_stays(count):
    dense = pcup.upsample(sweep(), beams=count)
    up = angles(dense.xyz)[0]
    means = np.bincount(dense.fields["ring"], up) / np.bincount(dense.fields["ring"])
    assert len(means) == count
    assert (np.diff(means) > 0).all()
    assert means[[0, -1]] == pytest.approx(EVEN[[0, -1]], abs=0.001)


def test_no_ray_returns_from_the_sky_or_from_between_a_board_and_the_wall():
    given = sweep(np.arange(-15, 17, 2.0))
    up, around = angles(given.xyz)
    is_board = (np.abs(around) < 20) & (up < 0)
    given.xyz[is_board] *= 4 / given.xyz[is_board, :1]
    new = new_part(pcup.upsample(given, beams=61)).xyz
    assert new[:, 2].max() < 1.5
    assert np.minimum(off_yard(new), np.abs(new[:, 0] - 4)).max() < 0.4


def test_beams_that_see_only_sky_leave_the_numbers_alone():
    whole = sweep()
    lower = whole.select(whole.fields["ring"] < 14)
    rings = [pcup.upsample(cloud, beams=64).fields["ring"][: len(lower)] for cloud in (whole, lower)]
    assert np.array_equal(*rings)


@pytest.mark.parametrize(
    ("numbers", "falls"),
    [
        (np.arange(16)[::-1], True),
        (np.arange(1, 17), False),
        (4 * np.arange(16), False),
        (np.arange(16) * 2 % 15 + 15 * (np.arange(16) == 15), False),
    ],
    ids=["downwards", "from one", "thinned", "in firing order"],
)
def test_other_ways_of_numbering_rings(numbers, falls):
    given = sweep()
    expected = 4 * given.fields["ring"].astype(int)
    given.fields["ring"] = numbers[given.fields["ring"]].astype(np.uint8)
    dense = pcup.upsample(given, beams=61)
    assert np.array_equal(dense.fields["ring"][: len(given)], 60 - expected if falls else expected)


def test_rings_are_found_in_a_sweep_that_is_corrected_for_motion():
    given = sweep()
    moved = given.xyz + np.outer(angles(given.xyz)[1] / 360, [0.6, 0, 0])
    assert np.mean(pcup.upsample(moved, beams=31)[: len(given), 3] == 2 * given.fields["ring"]) > 0.99


def test_rings_are_found_in_real_sweeps(data):
    for path in (data / "jobs/sweep").glob("*.npz"):
        points, ring, step = (np.load(path)[name] for name in ("points", "ring", "step"))
        kept = ring % step == 0
        dense = pcup.upsample(points[kept], beams=int(ring.max()) + 1)
        assert np.mean(dense[: kept.sum(), 3] == ring[kept]) > 0.99


def test_a_sweep_in_a_maps_frame():
    given, turn, shift = sweep(), Rotation.from_euler("xz", [8, 40], degrees=True), [500_000, 5_400_000, 300]
    new = new_part(pcup.upsample(pcup.Cloud(turn.apply(given.xyz) + shift, given.fields), beams=31))
    up = angles(turn.inv().apply(new.xyz - shift))[0]
    assert len(new) > 0.8 * len(given)
    assert np.abs(up - between(EVEN, 31)[new.fields["ring"]]).max() < 0.05


@pytest.mark.parametrize("are_rows", [True, False])
def test_an_organised_sweep_stays_organised(tmp_path, are_rows):
    elevations = np.arange(-21, 11, 2.0)
    points = image(elevations, 0.003).astype(np.float32)
    stored = points if are_rows else points.swapaxes(0, 1)
    pcup.write(tmp_path / "a.pcd", pcup.Cloud(stored.reshape(-1, 3), {}, {"grid": stored.shape[1::-1]}))
    for name in ("b.pcd", "b.ply"):
        pcup.upsample_files(tmp_path / "a.pcd", tmp_path / name, beams=31)
    read = PointCloud.from_path(tmp_path / "b.pcd")
    dense = read.numpy(("x", "y", "z", "ring")).reshape(read.metadata.height, read.metadata.width, 4)
    dense = dense if are_rows else dense.swapaxes(0, 1)
    assert np.array_equal(dense[::2, :, :3], points, equal_nan=True)
    assert (dense[..., 3] == np.arange(31)[:, None]).all()
    errors = np.linalg.norm(dense[..., :3] - image(between(elevations, 31)), axis=2)
    assert np.mean(errors[1:26:2] < 0.1) > 0.85
    assert np.isnan(dense[-2:, :, :3]).all()
    assert len(pcup.read(tmp_path / "b.ply")) == np.isfinite(dense[..., 0]).sum()


def test_a_kitti_file_keeps_its_four_columns(tmp_path):
    given = sweep()
    np.c_[given.xyz, given.fields["intensity"] / 255].astype("<f4").tofile(tmp_path / "a.bin")
    (path,) = pcup.upsample_files(tmp_path / "a.bin", beams=31)
    assert path.name == "a_beams31.bin"
    assert np.quantile(off_yard(np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]), 0.95) < 0.05


def test_confidence_and_the_largest_gap_apply():
    given = sweep()
    new = new_part(pcup.upsample(given, beams=61, confidence=True, min_confidence=0.9, max_gap=0.2))
    assert len(new) > len(given)
    assert new.fields["pcup_confidence"].min() >= 0.9
    assert distances(new.xyz, given.xyz).max() <= 0.2


@pytest.mark.parametrize(
    ("cloud", "options", "cause"),
    [
        (sphere(2000), {}, "takes one sweep of a spinning LiDAR"),
        (pcup.Cloud(sphere(2000), {"ring": np.arange(2000) % 16}), {}, "no clear rings around 0,0,0"),
        (pcup.Cloud(sphere(2000), {"ring": np.linspace(0, 1, 2000)}), {}, "whole numbers"),
        (sweep(), {"beams": 16}, "more than the 16 beams"),
        (sweep(), {"beams": 10**6}, "3 to 512"),
        (sweep(), {"ratio": 2}, "a ratio or a number of beams, not both"),
        (sweep(), {"denoise": True}, "don't go together"),
    ],
)
def test_refusals(cloud, options, cause):
    with pytest.raises(pcup.PcupError, match=cause):
        pcup.upsample(cloud, **{"beams": 64} | options)
