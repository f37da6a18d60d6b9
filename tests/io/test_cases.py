"""Files that people really save, each of which was once misread."""

import numpy as np
import pytest

from pcup import PcupError, io
from pcup.io.crs import Geographic, metric_frame

pytestmark = pytest.mark.filterwarnings("error", "ignore::pcup.PcupWarning")

FIRST = [4.415, 3.424, 0.801]
COLOUR = {"red": 198, "green": 198, "blue": 120}


@pytest.mark.parametrize(
    ("name", "count", "first", "fields"),
    [
        ("unchunked.laz", 60, FIRST, {}),
        ("chunk_size_zero.laz", 60, FIRST, {}),
        ("colmap_two_views.txt", 60, FIRST, COLOUR),
        ("colmap_tracks.txt", 60, FIRST, COLOUR),
        ("wrapped_rows.ply", 60, FIRST, COLOUR),
        ("veloview_header.csv", 60, FIRST, {"intensity": 198}),
        ("radar_7_columns.bin", 60, FIRST, {"column7": 0}),
        ("two_extra_byte_vlrs.las", 60, FIRST, {"amp": 0}),
        ("one_scan.ptx", 60, [14.415, 23.424, 0.801], COLOUR),
        ("height_grid.asc", 96, [400_001, 5_200_023, 210], {}),
        ("units.csv", 200, [0.318, 0.113, 103.136], {"Height": 0.392}),
        ("hsv.csv", 200, [0.318, 0.113, 103.136], {"h": 0.004}),
        ("hash_ids.csv", 400, [0.191, 0.061, 50.038], {"name": "P0"}),
        ("xyzirl.txt", 400, [0.191, 0.061, 50.038], {"column6": 10}),
    ],
)
def test_the_points_and_the_first_row(data, name, count, first, fields):
    cloud = io.read(data / "cases" / name)
    assert len(cloud) == count and cloud.xyz[0].tolist() == pytest.approx(first, rel=1e-7)
    assert {name: cloud.fields[name][0] for name in fields} == fields


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("float64_xyz.bin", None, "float64"),
        ("float64_xyz.bin", 3, "float64"),
        ("row_column_first.xyz", None, "--columns"),
        ("pnezd_gap.csv", None, "--columns"),
        ("control_byte_in_blue.txt", None, "line 41"),
        ("nul_byte_in_row.txt", None, "line 41"),
    ],
)
def test_refusals(data, refused, name, columns, cause):
    refused(data / "cases" / name, cause, columns=columns)


@pytest.mark.parametrize("name", ["codes.csv", "bigid.csv", "wrap_nodata.csv", "hash_ids.csv", "nodata_heights.xyz"])
def test_tables_come_back_as_written(data, tmp_path, name):
    io.write(tmp_path / name, io.read(data / "cases" / name))
    assert (tmp_path / name).read_text() == (data / "cases" / name).read_text()


def test_degrees(data):
    for name, crs in (("lonlat_depth.csv", None), ("lonlat.ply", None), ("xyz_degrees.csv", "EPSG:4326")):
        assert isinstance(metric_frame(io.read(data / "cases" / name, crs=crs)), Geographic)
    with pytest.raises(PcupError, match="--crs EPSG:4326"):
        metric_frame(io.read(data / "cases/xyz_degrees.csv"))


def test_no_scan_in_metres_passes_for_degrees(data):
    for path in filter(io.can_read, [*(data / "scans").iterdir(), *(data / "benchmark/poisson_2048").iterdir()]):
        if path.suffix != ".e57":
            cloud = io.read(path)
            cloud.metadata.clear()
            assert metric_frame(cloud) is None, path


def test_extra_bytes(data):
    fields = io.read(data / "cases/two_extra_byte_vlrs.las").fields
    assert (fields["amp"].dtype, fields["refl"].dtype) == (np.uint16, np.int16)
    assert io.read(data / "cases/nodata.las").metadata["no_data"] == {"HeightAboveGround": -9999}
    assert io.read(data / "cases/mixed_colour/b.las").fields["red"].max() <= 255
