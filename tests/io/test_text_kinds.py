"""Esri grids, COLMAP's points and PTX."""

import numpy as np
import pytest

from pcup import PcupWarning, io

pytestmark = pytest.mark.filterwarnings("error")

GRID = "ncols 3\nnrows 2\nxllcorner 100\nyllcorner 200\ncellsize 2\nNODATA_value -9999\n1.5 2 3\n4 -9999 6\n"
CELLS = [[101, 203, 1.5], [103, 203, 2], [105, 203, 3], [101, 201, 4], [105, 201, 6]]
GRIDS = {
    "plain": GRID,
    "a comment": "# heights\n" + GRID,
    "upper case": GRID.upper().replace("\n", "\r\n"),
    "centres": GRID.replace("xllcorner 100", "xllcenter 101").replace("yllcorner 200", "yllcenter 201"),
    "dx and dy": GRID.replace("cellsize 2", "dx 2\ndy 2"),
    "default no-data": GRID.replace("NODATA_value -9999\n", ""),
    "float32 no-data": GRID.replace("-9999", "-3.4028234663852886e+38", 1).replace("-9999", "-3.402823e+38"),
    "nan": GRID.replace("-9999", "nan"),
    "wrapped": GRID.replace("2 3\n4", "2\n3 4"),
    "decimal commas": GRID.replace(".", ","),
}
COLMAP = "# 3D point list\n#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
POINTS = "9 1.5 2.5 3.5 10 20 30 0.5 1 2 3 4\n4 4.5 5.5 6.5 40 50 60 0.25 1 2\n"
QUARTER_TURN = "3\n1\n10 20 0\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 0 1\n"
SCAN = QUARTER_TURN + "1 0 0 0.25\n0 0 0 0.5\n0 2 3 1\n"


@pytest.mark.parametrize("form", GRIDS)
def test_a_grid_is_the_centres_of_its_cells(tmp_path, saved, form):
    cloud = io.read(path := saved("a.asc", GRIDS[form]))
    assert cloud.xyz.tolist() == CELLS and cloud.metadata["skipped"] == {"no-data cells dropped": 1}
    assert io.read_lazily(path, tmp_path).xyz[:5].tolist() == CELLS and io.size_of(path).points == 6
    io.write(tmp_path / "b.asc", cloud)
    assert np.loadtxt(tmp_path / "b.asc").tolist() == CELLS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(" 6\n", "", "truncated"), ("4 -", "4x -", "line 8"), ("cellsize 2\n", "", "cellsize"), ("s 2", "s 1", "has 6")],
)
def test_a_damaged_grid(saved, refused, old, new, cause):
    refused(saved("a.asc", GRID.replace(old, new)), cause)


@pytest.mark.parametrize("header", ["north: 2\nrows: 2\ncols: 3\n", "ncols,3\nnrows,2\n", "DSAA\n"])
def test_other_grids_do_not_pass_for_points(saved, refused, header):
    refused(saved("a.asc", header + "1 2 3\n4 5 6\n"), "a grid of heights")


@pytest.mark.parametrize(("name", "text"), [("a.txt", COLMAP + POINTS), ("points3D.txt", POINTS)])
def test_colmap_points(tmp_path, saved, name, text):
    with pytest.warns(PcupWarning, match="tracks"):
        cloud = io.read(saved(name, text))
    io.write(tmp_path / name, cloud)
    assert (tmp_path / name).read_text().splitlines()[:2] == [
        "# x y z red green blue error point3d_id",
        "1.5 2.5 3.5 10 20 30 0.5 9",
    ]
    assert io.read(tmp_path / name).xyz.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]


def test_a_ptx_scan_is_moved_by_its_pose(saved):
    cloud = io.read(saved("a.ptx", SCAN))
    assert cloud.xyz.tolist() == [[10, 21, 0], [8, 20, 3]] and cloud.fields["intensity"].tolist() == [0.25, 1]
    assert cloud.metadata["viewpoint"] == pytest.approx((10, 20, 0, 0.5**0.5, 0, 0, 0.5**0.5))
    assert cloud.metadata["skipped"] == {"missing returns dropped": 1} and io.output_suffix("a.ptx") == ".ply"


def test_ptx_scans_with_and_without_colour(tmp_path, saved, refused):
    path = saved("a.ptx", SCAN + QUARTER_TURN.replace("10 20", "0 0") + "1 0 0 0.5 7 8 9\n" * 3)
    for cloud in (io.read(path), io.read_lazily(path, tmp_path).select(slice(5))):
        assert cloud.fields["scan_index"].tolist() == [0, 0, 1, 1, 1] and "viewpoint" not in cloud.metadata
        assert cloud.fields["blue"].tolist() == [0, 0, 9, 9, 9] and cloud.xyz[-1].tolist() == [0, 1, 0]
    refused(saved("a.ptx", SCAN[:-8]), "truncated")
