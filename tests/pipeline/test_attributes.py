import numpy as np
import pytest
from scipy.spatial import KDTree
from shapes import grid, sphere

import pcup
from pcup.pipeline.fields import is_measurement


def new_points(xyz, **fields):
    return pcup.upsample(pcup.Cloud(xyz, fields), model="pugcn-fast").select(slice(len(xyz), None))


def test_measurements_are_interpolated_and_keep_their_types():
    xyz = sphere(800)
    fields = {"red": (127 + 120 * xyz[:, 0]).astype(np.uint8), "temperature": xyz.astype(np.float32)}
    new = new_points(xyz, **fields)
    assert (new.fields["red"].dtype, new.fields["temperature"].dtype) == (np.uint8, np.float32)
    copied = xyz[KDTree(xyz).query(new.xyz)[1]]
    assert np.abs(new.fields["temperature"] - new.xyz).mean() < 0.4 * np.abs(copied - new.xyz).mean()
    assert np.abs(new.fields["red"] - (126.5 + 120 * new.xyz[:, 0])).mean() < 2


def test_labels_and_times_are_copied_from_the_nearest_point():
    xyz, random = sphere(500), np.random.default_rng(0)
    fields = {
        "label": random.integers(0, 9, 500).astype(np.float32),
        "gps_time": 3e8 + random.random(500),
        "big_id": 2**62 + np.arange(500),
        "name": np.array([f"p{n}" for n in range(500)]),
    }
    new = new_points(xyz, **fields)
    nearest = KDTree(xyz).query(new.xyz)[1]
    for name, values in fields.items():
        np.testing.assert_array_equal(new.fields[name], values[nearest])


@pytest.mark.parametrize("thickness", [0.3, 0.6, 1.5])
def test_nothing_bleeds_through_a_thin_wall(thickness):
    xyz = np.r_[grid(20, 20), grid(20, 20, thickness) + np.array([0.5, 0.5, 0])]
    side = np.repeat([-1.0, 1.0], 400)
    new = new_points(xyz, red=(side > 0).astype(np.uint8) * 255, nx=0 * side, ny=0 * side, nz=side)
    assert set(new.fields["red"]) == {0, 255}
    on_a_side = np.abs(new.xyz[:, 2] - thickness / 2) > thickness / 4
    np.testing.assert_array_equal(new.fields["nz"][on_a_side], np.sign(new.xyz[on_a_side, 2] - thickness / 2))


def test_nothing_bleeds_across_a_gap():
    xyz = np.r_[grid(15, 15), grid(15, 15) + np.array([16.5, 0, 0])]
    new = new_points(xyz, intensity=np.repeat([0.0, 1.0], 225))
    np.testing.assert_array_equal(new.fields["intensity"], new.xyz[:, 0] > 16.25)


def test_normals_stay_unit_and_keep_their_orientation():
    xyz = sphere(400)
    new = new_points(xyz, nx=-xyz[:, 0], ny=-xyz[:, 1], nz=-xyz[:, 2])
    normals = np.stack([new.fields[name] for name in ("nx", "ny", "nz")], 1)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
    assert (normals * new.xyz).sum(1).max() < -0.98


def test_a_missing_value_does_not_spread():
    xyz = sphere(400)
    new = new_points(xyz, intensity=np.r_[np.nan, xyz[1:, 0]])
    assert 0 < np.isnan(new.fields["intensity"]).sum() < 7


def test_points_made_earlier_stay_marked():
    twice = pcup.upsample(pcup.upsample(pcup.Cloud(sphere(100)), 2), 2)
    assert twice.fields["synthetic"].tolist() == [0] * 100 + [1] * 300


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("scalar_Intensity", [1, 2], True),
        ("f_dc_0", [0.5, 0.7], True),
        ("column4", [0.5, 0.7], True),
        ("column4", [1.0, 7.0], False),
        ("column5", [1.7e9 + 0.1, 1.7e9], False),
        ("GpsTime", [0.1, 0.2], False),
        ("timestamps", [0.1, 0.2], False),
        ("offset_time", [0.1, 0.2], False),
        ("ring", [1, 2], False),
        ("rot_0", [0.5, 0.7], False),
    ],
)
def test_which_fields_are_measurements(name, values, expected):
    assert is_measurement(name, np.array(values)) == expected
