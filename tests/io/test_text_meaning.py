"""Which columns are the axes, which lines are points, and which cells are numbers."""

import numpy as np
import pytest

from pcup import io
from pcup.io import files
from pcup.io.text import column

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
XYZ = np.round(RNG.random((60, 3)) * [30, 20, 5] + [100, 200, 50], 3)
ROW = np.arange(60)
LATTICE = np.column_stack([ROW // 10, ROW % 10])
NORMALS = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)


def table(*columns, separator=" "):
    return "".join(separator.join(f"{value:.15g}" for value in row) + "\n" for row in np.column_stack(columns))


def with_column(name, cells):
    return f"x,y,z,{name}\n" + "".join(f"{index}.50,2.25,3.125,{cell}\n" for index, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("header", "axes"),
    [
        ("X,Y,Height,Z_m", [0, 1, 3]),
        ("Height,x_m,y_m,Z (m)", [1, 2, 3]),
        ("x,y,elevation,z_coord", [0, 1, 3]),
        ("Easting,Northing,Height,Elevation", [0, 1, 3]),
        ("x,y,depth,h,s,v", [0, 1, 2]),
        ("id,N,E,H,code", [2, 1, 3]),
        ("Northing,Easting,Level", [1, 0, 2]),
        ("px,py,Easting,Northing,RL", [2, 3, 4]),
        ("elevation,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2", [1, 2, 3]),
        ("id,lat,lon,sounding,intensity", [2, 1, 3]),
        ("time,Latitude_deg,Longitude_deg,Ellipsoidal Height (m)", [2, 1, 3]),
    ],
)
def test_the_axes_by_name(saved, header, axes):
    row = ",".join(map(str, range(header.count(",") + 1)))
    assert io.read(saved("a.csv", f"{header}\n{row}\n")).xyz.tolist() == [axes]


@pytest.mark.parametrize("header", ["x,y,h,s,v", "x,y,w,h", "id,x,y", "y,x,time", "x,y,z_navd88,height", "lon,lat,a,b"])
def test_names_that_leave_an_axis_in_doubt(saved, refused, header):
    refused(saved("a.csv", f"{header}\n{','.join('1' * (header.count(',') + 1))}\n"), "--columns")


@pytest.mark.parametrize(
    "leading",
    [
        ROW,
        ROW * 3 + ROW % 2,
        RNG.permutation(500)[:60],
        ROW // 20,
        LATTICE,
        np.column_stack([ROW // 30, LATTICE]),
        ROW * 0.01 + 0.005,
        1.7e9 + ROW // 4 / 10,
        1.7e9 + RNG.random(60),
        np.column_stack([ROW, ROW / 7]),
    ],
)
def test_leading_numbers_are_never_coordinates(tmp_path, saved, refused, leading):
    refused(path := saved("a.xyz", table(leading, XYZ)), "--columns")
    np.save(tmp_path / "a.npy", np.column_stack([leading, XYZ]))
    refused(tmp_path / "a.npy", "--columns")
    names = ["a", "b", "c", ""][: leading.size // 60]
    np.testing.assert_array_equal(io.read(path, columns=[*names, "x", "y", "z"]).xyz, XYZ)


def test_numbered_points_in_whole_millimetres(saved, refused):
    refused(path := saved("a.xyz", table(ROW * 2, np.rint(XYZ * 1000))), "--columns id,x,y,z")
    assert io.read(path, columns=4).xyz[:, 0].tolist() == (ROW * 2).tolist()


@pytest.mark.parametrize(
    "parts",
    [
        [LATTICE, XYZ[:, 2]],
        [LATTICE, XYZ[:, 2], RNG.random(60)],
        [LATTICE + 0.5, XYZ[:, 2], RNG.random(60)],
        [LATTICE, XYZ[:, 2], NORMALS],
        [LATTICE, ROW % 7, NORMALS],
        [LATTICE, XYZ[:, 2], RNG.integers(0, 256, (60, 3))],
        [XYZ[np.argsort(XYZ[:, 0])], NORMALS],
        [XYZ, ROW],
    ],
)
def test_lattices_and_sorted_clouds_are_coordinates(saved, parts):
    np.testing.assert_array_equal(io.read(saved("a.xyz", table(*parts))).xyz, np.column_stack(parts)[:, :3])


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize("name", ["#1", "%2", "//a", "SUM", "Total", "mean"])
@pytest.mark.parametrize("others", ["P", None])
def test_a_complete_row_is_a_point(tmp_path, saved, separator, name, others):
    names = [name, others or name, name]
    text = "name x y z\n" + "".join(f"{own} {row}.5 2.5 3.5\n" for row, own in enumerate(names))
    cloud = io.read(saved("a.txt", text := text.replace(" ", separator)))
    assert cloud.fields["name"].tolist() == names and cloud.xyz[:, 0].tolist() == [0.5, 1.5, 2.5]
    io.write(tmp_path / "b.txt", cloud)
    assert (tmp_path / "b.txt").read_text() == text


def test_skipped_lines_are_counted(saved):
    cloud = io.read(saved("a.csv", "# title\nx,y,z\n1,2,3\n# pause\n#4,5,6\n\nx,y,z\n7,8,9\nTotal,10,12\n"))
    assert cloud.xyz.tolist() == [[1, 2, 3], [7, 8, 9]] and cloud.metadata["skipped"] == {"lines skipped": 4}


@pytest.mark.parametrize("name", ["intensity", "temperature"])
@pytest.mark.parametrize("cell", ["12O", "1.2.3", "1\x105", "4\x005", "--3", "12 m", "1_0", "\uff11"])
@pytest.mark.parametrize("row", [0, 40, 59])
def test_a_damaged_cell_names_its_line(monkeypatch, saved, refused, name, cell, row):
    monkeypatch.setattr(files, "BLOCK_BYTES", 300)
    refused(saved("a.csv", with_column(name, [cell if at == row else at for at in ROW])), f"line {row + 2} has")


@pytest.mark.parametrize(("name", "words"), [("point_id", 1), ("Code", 1), ("feature", 20)])
def test_codes_may_mix_numbers_and_words(saved, name, words):
    cells = [f"{row:03}" for row in range(60 - words)] + ["CP1"] * words
    assert io.read(saved("a.csv", with_column(name, cells))).fields[name].tolist() == cells


AS_WRITTEN = {
    "leading zeros": (["007", "010", "123"], [7, 10, 123]),
    "fixed decimals": (["12.10", "3.00", "0.25"], [12.1, 3, 0.25]),
    "exponents": (["1E5", "2.5e-07", "+3"], [1e5, 2.5e-7, 3]),
    "no data": (["1.250", "-9999", "2.000"], [1.25, -9999, 2]),
    "gaps": (["4", "", "5"], [4, np.nan, 5]),
    "savetxt": (["1.000000000000000056e-01", "2.500000000000000000e+00"], [0.1, 2.5]),
    "parcels": (["12.1", "12.10", "12.2"], None),
    "long ids with a gap": (["1152921504606846977", "", "3"], None),
    "ids beyond 64 bits": (["3", "123456789012345678901234567"], None),
    "nanoseconds": (["1700000000.123456789", "1700000000.123456790"], None),
    "survey codes": (["-CL", "+TOP", "GND", ""], None),
}


@pytest.mark.parametrize("form", AS_WRITTEN)
@pytest.mark.parametrize("block", [40, 1 << 20])
def test_cells_come_back_as_written(monkeypatch, tmp_path, saved, form, block):
    monkeypatch.setattr(files, "BLOCK_BYTES", block)
    cells, numbers = AS_WRITTEN[form]
    cloud = io.read(saved("a.csv", text := with_column("value", cells)))
    np.testing.assert_array_equal(cloud.fields["value"], numbers or cells)
    io.write(tmp_path / "b.csv", cloud)
    assert (tmp_path / "b.csv").read_text() == text


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{row / 8:.4f}" for row in range(300)], "f"),
        ([f"{row / 8:g}" for row in range(300)], "f"),
        ([f"{1.7e9 + row / 7:.9f}" for row in range(300)], "f"),
        ([f"{row:05}" for row in range(300)], "U"),
        ([*map(str, range(300)), "007"], "U"),
    ],
)
def test_more_different_cells_than_are_remembered(monkeypatch, tmp_path, saved, cells, kind):
    monkeypatch.setattr(column, "MAX_SPELLINGS", 50)
    monkeypatch.setattr(files, "BLOCK_BYTES", 2000)
    cloud = io.read(saved("a.csv", text := with_column("value", cells)))
    io.write(tmp_path / "b.csv", cloud)
    assert cloud.fields["value"].dtype.kind == kind and (tmp_path / "b.csv").read_text() == text


def test_new_points_keep_their_digits_among_fixed_decimals(tmp_path, saved):
    cloud = io.read(saved("a.xyz", "1.500 2.000 3.250\n")).select(np.array([0, 0]))
    cloud.xyz[1] += 0.0001
    io.write(tmp_path / "b.xyz", cloud)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "b.xyz"), cloud.xyz)


def test_other_formats_get_numbers_for_codes_and_gaps(tmp_path, saved):
    cloud = io.read(saved("a.csv", "x,y,z,parcel,heat\n1,2,3,12.1,\n4,5,6,12.10,7\n"))
    io.write(tmp_path / "a.ply", cloud)
    assert io.read(tmp_path / "a.ply").fields["parcel"].tolist() == [12.1, 12.1]
    io.write(tmp_path / "a.xyz", cloud)
    assert (tmp_path / "a.xyz").read_text() == "1 2 3 12.1 nan\n4 5 6 12.10 7\n"


def test_another_format_without_names_starts_with_x_y_z(tmp_path, saved):
    cloud = io.read(saved("a.csv", "intensity,Northing,Easting,Elevation\n7,2,1,3\n"))
    for name, load in (("a.xyz", np.loadtxt), ("a.npy", np.load)):
        io.write(tmp_path / name, cloud)
        assert load(tmp_path / name).ravel().tolist() == [1, 2, 3, 7]
