import struct

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from pcup import Cloud, PcupWarning, io

pytestmark = pytest.mark.filterwarnings("error")


def survey(path, version="1.4", point_format=7, step=100, offsets=(500_000, 5_000_000, 0)):
    """A 10 x 10 lattice, `step` centimetres apart, with a CRS, records of its own and extra bytes."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.01), np.array(offsets, float)
    header.add_crs(pyproj.CRS.from_epsg(32632))
    header.vlrs.append(laspy.VLR("owner", 7, "notes", b"flight 12"))
    scaled = laspy.ExtraBytesParams("height", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    header.add_extra_dims([scaled, laspy.ExtraBytesParams("echo", "3u2"), laspy.ExtraBytesParams("NormalX", "f4")])
    las = laspy.LasData(header)
    east, north = np.mgrid[:10, :10].reshape(2, -1) * step / 100
    las.x, las.y, las.z = east + 500_100.07, north + 5_000_200.03, np.full(100, 12.34)
    las.classification, las.withheld, las.intensity = np.arange(100) % 9, np.arange(100) % 2, np.arange(100)
    las.height, las.echo = np.arange(100) / 10, np.arange(300).reshape(100, 3)
    if "red" in header.point_format.dimension_names:
        las.red = np.arange(100)
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("owner", 8, "more", b"calibration")])
    las.write(path)
    return laspy.read(path)


def with_new_points(cloud, shift):
    dense = cloud.select(np.tile(np.arange(len(cloud)), 2))
    dense.xyz[len(cloud) :] += shift
    dense.fields["synthetic"][len(cloud) :] = 1
    return dense


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 0), ("1.2", 3), ("1.3", 1), ("1.4", 6), ("1.4", 8)])
def test_a_survey_keeps_all_that_it_had(tmp_path, suffix, version, point_format):
    before = survey(tmp_path / f"a{suffix}", version, point_format)
    io.write(tmp_path / f"b{suffix}", with_new_points(io.read(tmp_path / f"a{suffix}"), [0.5, 0.5, 0]))
    after = laspy.read(tmp_path / f"b{suffix}")
    assert after.points.array[:100].tobytes() == before.points.array.tobytes()
    assert list(after.synthetic) == [0] * 100 + [1] * 100
    assert (str(after.header.version), after.point_format) == (version, before.point_format)
    assert after.header.scales.tolist() == [0.01] * 3 and after.header.are_points_compressed == (suffix == ".laz")
    assert after.header.parse_crs().to_epsg() == 32632
    assert after.vlrs.get_by_id("owner")[0].record_data == b"flight 12"
    assert [record.record_data for record in after.evlrs or ()] == [b"calibration"] * (version == "1.4")


def test_a_coarse_scale_is_refined_and_measured_points_stay_exact(tmp_path):
    before = survey(tmp_path / "a.las", step=1)
    io.write(tmp_path / "b.las", with_new_points(io.read(tmp_path / "a.las"), [0.002, 0.002, 0]))
    after = laspy.read(tmp_path / "b.las")
    assert after.header.scales.tolist() == [0.0025] * 3
    assert after.xyz[:100].tobytes() == before.xyz.tobytes() and len(np.unique(after.xyz, axis=0)) == 200


def test_the_offset_moves_when_a_finer_scale_would_overflow(tmp_path):
    before = survey(tmp_path / "a.las", step=1, offsets=(0, 0, 0))
    io.write(tmp_path / "b.las", with_new_points(io.read(tmp_path / "a.las"), [0.0004, 0.0004, 0]))
    after = laspy.read(tmp_path / "b.las")
    np.testing.assert_allclose(after.xyz[:100], before.xyz, rtol=1e-15)
    assert len(np.unique(after.xyz, axis=0)) == 200


def test_repeats_among_the_measured_points_are_no_reason_to_refine(tmp_path):
    survey(tmp_path / "a.las")
    io.write(tmp_path / "b.las", with_new_points(io.read(tmp_path / "a.las").select(np.arange(300) % 100), 0.503))
    assert laspy.read(tmp_path / "b.las").header.scales.tolist() == [0.01] * 3


@pytest.mark.parametrize("size", [1e-6, 1, 1e7])
def test_a_cloud_of_any_size_gets_a_fine_grid(tmp_path, size):
    xyz = np.random.default_rng(0).random((50, 3)) * size
    io.write(tmp_path / "a.las", xyz)
    np.testing.assert_allclose(laspy.read(tmp_path / "a.las").xyz, xyz, rtol=0, atol=size * 2e-9)


def test_fields_from_other_formats_find_their_dimensions(tmp_path):
    fields = {"scalar_Classification": np.float32([2, 6]), "GpsTime": np.array([1.5, 2.5]), "ring": np.uint16([3, 4])}
    fields |= {"intensity": np.float32([0.25, 1]), "user_data": np.array([5, 700]), "a" * 40: np.array([True, False])}
    io.write(tmp_path / "a.laz", Cloud(np.eye(3)[:2], fields, {"crs": "EPSG:2949"}))
    las = laspy.read(tmp_path / "a.laz")
    found = [list(las[name]) for name in ("classification", "gps_time", "ring", "intensity", "return_number")]
    assert found == [[2, 6], [1.5, 2.5], [3, 4], [16384, 65535], [1, 1]]
    assert las.header.parse_crs().to_epsg() == 2949
    io.write(tmp_path / "b.laz", io.read(tmp_path / "a.laz"))
    again = io.read(tmp_path / "b.laz").fields
    assert (again["intensity"].tolist(), again["user_data"].tolist()) == ([0.25, 1], [5, 700])


def test_what_is_left_out_is_named(tmp_path):
    with pytest.warns(PcupWarning, match="1 points without finite"):
        io.write(tmp_path / "a.las", np.array([[1, 2, 3], [np.nan, 0, 0]]))
    survey(tmp_path / "a.las")
    with pytest.warns(PcupWarning, match="coordinate reference system"):
        io.write(tmp_path / "a.ply", io.read(tmp_path / "a.las"))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize(
    ("offset", "patch", "cause"),
    [
        (247, struct.pack("<Q", 10**9), "declares 1,000,000,000 points"),
        (247, struct.pack("<Q", 60_000), "declares 60,000 points"),
        (247, struct.pack("<Q", 101), "truncated"),
        (100, struct.pack("<I", 10**9), "variable-length records"),
        (243, struct.pack("<I", 2), "truncated"),
        (131, struct.pack("<d", 0), "scales"),
    ],
)
def test_a_header_that_lies(tmp_path, saved, refused, suffix, offset, patch, cause):
    survey(tmp_path / f"a{suffix}")
    content = bytearray((tmp_path / f"a{suffix}").read_bytes())
    content[offset : offset + len(patch)] = patch
    refused(saved(f"b{suffix}", bytes(content)), cause)


def test_copc_becomes_plain_laz(data, tmp_path):
    io.write(tmp_path / "a.laz", io.read(data / "formats/rgb.copc.laz"))
    header = laspy.read(tmp_path / "a.laz").header
    assert [record.user_id for record in [*header.vlrs, *header.evlrs]] == ["LASF_Projection"]
