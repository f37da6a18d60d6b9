import numpy as np
import pytest
from scipy.spatial import KDTree
from shapes import grid, sphere

import pcup


def new_points(xyz, metadata=None, options=None, **fields):
    dense = pcup.upsample(pcup.Cloud(xyz, fields, metadata or {}), model="pugcn-fast", **options or {})
    return dense.select(slice(len(xyz), None))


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


BLENDED = ["scalar_Intensity", "Reflectance (dB)", "near_ir", "red_full", "Temperature_C", "range"]
COPIED = [
    "column4",
    "parcel",
    "yaw",
    "aspect",
    "signal_type",
    "intensity_class",
    "range_bin",
    "GpsTime",
    "rot_0",
    "hag",
]


def copies(options=None):
    """The names of the fields that have only their measured values on the new points."""
    values = np.random.default_rng(0).random(300)
    new = new_points(sphere(300), options=options, **dict.fromkeys(BLENDED + COPIED, values))
    return [name for name in BLENDED + COPIED if np.isin(new.fields[name], values).all()]


def test_only_known_measurements_are_blended():
    assert copies() == COPIED


def test_the_user_s_word_overrules_the_name():
    assert copies({"blend": "Parcel,column4", "copy": ["range"]}) == ["range", *COPIED[2:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blend": "hight"}, "no field 'hight'.*the fields are code, height"),
        ({"blend": "code"}, "code holds no plain numbers"),
        ({"blend": "height", "copy": "height"}, "both blended and copied"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(pcup.PcupError, match=message):
        new_points(sphere(50), options=options, code=np.full(50, "GND"), height=np.ones(50))


@pytest.mark.parametrize(
    ("mark", "dtype", "is_declared"),
    [(-1, "f4", True), (65535, "u2", True), (-9999, "f8", False), (-32768, "i2", False), (-3.4e38, "f4", False)],
)
def test_a_no_data_value_is_never_blended(mark, dtype, is_declared):
    xyz = sphere(400)
    values = np.where(np.arange(400) % 5, 150 + 50 * xyz[:, 0], mark).astype(dtype)
    new = new_points(xyz, {"no_data": {"intensity": mark}} if is_declared else {}, intensity=values)
    known = new.fields["intensity"] != values[0]
    assert 0.7 < known.mean() < 0.9
    assert np.abs(new.fields["intensity"][known] - (150 + 50 * new.xyz[known, 0])).max() < 10


@pytest.mark.parametrize(
    ("unit", "dtype", "sensor"), [(1, "f8", (0, 0, 0)), (1000, "u4", (0, 0, 0)), (1, "f4", (5, 4, 6))]
)
def test_a_range_agrees_with_the_new_point_s_position(unit, dtype, sensor):
    xyz = grid(20, 20) * 0.3 + [2, 0, 1]
    ranges = (unit * np.linalg.norm(xyz - sensor, axis=1) + (0.5 if dtype == "u4" else 0)).astype(dtype)
    new = new_points(xyz, {"viewpoint": (*sensor, 1, 0, 0, 0)}, range=ranges)
    assert np.abs(new.fields["range"] / unit - np.linalg.norm(new.xyz - sensor, axis=1)).max() < max(
        1e-6, (unit > 1) / unit
    )


def test_each_field_keeps_its_own_values():
    xyz = sphere(400)
    new = new_points(xyz, red=xyz[:, 0], label=xyz[:, 2] > 0, green=xyz[:, 1], blue=xyz[:, 2], tag=xyz[:, 0] > 0)
    assert np.abs(np.c_[new.fields["red"], new.fields["green"], new.fields["blue"]] - new.xyz).max() < 0.1
    assert np.mean(np.c_[new.fields["tag"], new.fields["label"]] == (new.xyz[:, ::2] > 0)) > 0.95
