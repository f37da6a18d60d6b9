import numpy as np
import pyproj
import pytest

from pcup import Cloud, PcupError, PcupWarning, io

pye57 = pytest.importorskip("pye57")
pytestmark = pytest.mark.filterwarnings("error")


def test_posed_scans_share_one_frame(tmp_path):
    points = {f"cartesian{axis}": values for axis, values in zip("XYZ", np.eye(3), strict=True)}
    quarter_turn = np.array([0.5**0.5, 0, 0, 0.5**0.5])
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(points | {"intensity": np.array([0.25, 0.5, 1])})
        flagged = points | {"cartesianInvalidState": np.int8([0, 0, 2])}
        file.write_scan_raw(flagged, rotation=quarter_turn, translation=np.array([500_000.001, 0, 0]))
    cloud = io.read(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.xyz, [*np.eye(3), [500_000.001, 1, 0], [499_999.001, 0, 0]], rtol=0, atol=1e-9)
    assert cloud.fields["scan_index"].tolist() == [0, 0, 0, 1, 1]
    assert cloud.fields["intensity"].tolist() == [0.25, 0.5, 1, 0, 0]


def test_pye57_reads_what_pcup_writes(tmp_path, scan):
    scan.xyz[0] = np.nan
    io.write(tmp_path / "a.e57", scan)
    with pye57.E57(str(tmp_path / "a.e57")) as file:
        theirs = file.read_scan(0, intensity=True, colors=True)
    np.testing.assert_array_equal(np.stack([theirs[f"cartesian{axis}"] for axis in "XYZ"], axis=1), scan.xyz[1:])
    np.testing.assert_array_equal(theirs["colorBlue"], scan.fields["blue"][1:])
    np.testing.assert_array_equal(theirs["intensity"], scan.fields["intensity"][1:])


def test_more_points_than_one_buffer_and_awkward_fields(tmp_path):
    index = np.arange(300_000)
    fields = {"2nd return": index % 2 == 0, "range": np.where(index == 5, np.nan, index), "rowIndex": index // 7}
    io.write(tmp_path / "a.e57", Cloud(np.stack([index] * 3, axis=1), fields, {"crs": "EPSG:2949"}))
    cloud = io.read(tmp_path / "a.e57")
    np.testing.assert_array_equal([cloud.xyz[:, 2], *cloud.fields.values()], [index, *fields.values()])
    assert cloud.metadata["crs"] == "EPSG:2949"


@pytest.mark.parametrize(
    ("crs", "xyz", "units"),
    [
        ("EPSG:2992", [637_000, 850_000, 400], [0.3048] * 3),
        ("EPSG:26912+6360", [500_000, 4_900_000, 400], [1, 1, 1200 / 3937]),
    ],
)
def test_feet_become_metres_at_the_same_place_on_earth(tmp_path, crs, xyz, units):
    with pytest.warns(PcupWarning, match="converted to metres"):
        io.write(tmp_path / "a.e57", Cloud([xyz], {}, {"crs": crs}))
    io.write(tmp_path / "b.e57", io.read(tmp_path / "a.e57"))
    cloud = io.read(tmp_path / "b.e57")
    np.testing.assert_allclose(cloud.xyz[0], np.multiply(xyz, units))
    before, after = (pyproj.Transformer.from_crs(own, 4269) for own in (crs, cloud.metadata["crs"]))
    np.testing.assert_allclose(after.transform(*cloud.xyz[0, :2]), before.transform(*xyz[:2]), atol=1e-9)


def test_degrees_are_refused(tmp_path):
    with pytest.raises(PcupError, match="holds metres"):
        io.write(tmp_path / "a.e57", Cloud([[8, 47, 400]], {}, {"crs": "EPSG:4326"}))


def test_a_single_scans_pose_is_the_viewpoint(tmp_path):
    points = {f"cartesian{axis}": values for axis, values in zip("XYZ", np.eye(3), strict=True)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(points, rotation=np.array([0.6, 0, 0, 0.8]), translation=np.array([5.0, 6, 7]))
    assert io.read(tmp_path / "a.e57").metadata["viewpoint"] == pytest.approx((5, 6, 7, 0.6, 0, 0, 0.8))
