"""Unnamed tables: arrays, .npy and .bin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pcup import Cloud, PcupError, PcupWarning, io
from pcup.io.columns import from_columns, to_columns

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
XYZ = RNG.normal(size=(120, 3)) * 20
NORMALS = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)
COLOURS = RNG.integers(0, 200, (120, 1)) + RNG.integers(0, 50, (120, 3))
LABELS = RNG.integers(0, 9, (120, 3))
SHADE = RNG.random((120, 1))


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        ([NORMALS], "nx ny nz"),
        ([COLOURS], "red green blue"),
        ([COLOURS / 255], "red green blue"),
        ([COLOURS * [1, 0, 0]], "red green blue"),
        ([COLOURS, NORMALS], "red green blue nx ny nz"),
        ([NORMALS, COLOURS], "nx ny nz red green blue"),
        ([np.rint(SHADE * 255), COLOURS], "column4 red green blue"),
        ([COLOURS, LABELS[:, :1]], "red green blue column7"),
        ([COLOURS[:, :1], np.arange(120)[:, None] % 64, LABELS[:, :1] * 10], "column4 column5 column6"),
        ([COLOURS[:, :1], np.arange(120)[:, None] % 64, COLOURS[::-1, :1]], "column4 column5 column6"),
        ([RNG.integers(0, 256, (120, 3))], "red green blue"),
        ([COLOURS // 3], "red green blue"),
        ([LABELS], "column4 column5 column6"),
        ([XYZ], "column4 column5 column6"),
    ],
)
def test_what_the_values_make_plain(parts, names):
    table = np.hstack([XYZ, *parts])
    cloud = from_columns(table)
    assert list(cloud.fields) == names.split()
    cloud.fields["synthetic"] = np.zeros(120, np.uint8)
    np.testing.assert_array_equal(to_columns(cloud), table)


def test_whole_numbers_are_integers():
    fields = from_columns(np.hstack([XYZ, LABELS[:, :1], SHADE])).fields
    assert [values.dtype.kind for values in fields.values()] == ["i", "f"]


@given(arrays(np.float64, st.tuples(st.integers(0, 5), st.integers(3, 10))))
def test_any_table_comes_back(table):
    np.testing.assert_array_equal(to_columns(from_columns(table)), table)


@pytest.mark.parametrize("table", [np.ones(3), np.ones((5, 2)), np.ones((3, 900)), [["a"] * 3], [[1, 2, 3], [4]]])
def test_what_is_no_table(table):
    with pytest.raises(PcupError):
        from_columns(table)


@pytest.mark.parametrize("table", [XYZ, np.asfortranarray(XYZ), XYZ.astype(">f4"), XYZ.reshape(10, 12, 3)])
def test_npy(tmp_path, table):
    np.save(tmp_path / "a.npy", table)
    io.write(tmp_path / "b.npy", io.read(tmp_path / "a.npy"))
    written = np.load(tmp_path / "b.npy")
    assert written.itemsize == table.itemsize
    np.testing.assert_array_equal(written, table.reshape(-1, 3))


def test_npy_records_keep_their_names(tmp_path):
    records = np.array([(1, 2, 3, 4)], [("x", "f4"), ("y", "f4"), ("z", "f4"), ("ring", "u2")])
    np.save(tmp_path / "a.npy", records)
    io.write(tmp_path / "b.npy", io.read(tmp_path / "a.npy"))
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), records, strict=True)


@pytest.mark.parametrize(("descr", "cause"), [("|O", "Python objects"), ("<f8", "truncated")])
def test_npy_that_is_not_loaded(tmp_path, refused, descr, cause):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (10**9, 3)})
    refused(tmp_path / "a.npy", cause)


@pytest.mark.parametrize(
    ("parts", "names"), [([SHADE], ["intensity"]), ([np.rint(SHADE * 255), LABELS[:, :1]], ["intensity", "ring"])]
)
def test_sweeps_whose_size_fits_every_width(tmp_path, saved, parts, names):
    content = np.hstack([XYZ, *parts]).astype("<f4").tobytes()
    cloud = io.read(saved("a.bin", content))
    assert list(cloud.fields) == names and cloud.fields["intensity"].dtype == np.float32
    cloud.fields["synthetic"] = np.zeros(120, np.uint8)
    io.write(tmp_path / "b.bin", cloud)
    assert (tmp_path / "b.bin").read_bytes() == content


def test_an_unclear_bin_file_asks_for_its_columns(saved, refused):
    path = saved("a.bin", np.random.default_rng(1).random((120, 3), np.float32).tobytes())
    refused(path, "--columns")
    refused(path, "not 7 columns", columns=7)
    assert len(io.read(path, columns=3)) == 120
    assert list(io.read(path, columns="x,y,z,range").fields) == ["range"]


def test_bin_files_that_would_be_misread(saved, refused):
    sweep = np.tile(np.hstack([XYZ, SHADE]), (20, 1))
    refused(saved("a.bin", sweep.astype("<f4").tobytes()[:-12]), "truncated")
    refused(saved("a.bin", sweep.tobytes()), "float32")


def test_bin_from_another_format(tmp_path, scan):
    with pytest.raises(PcupError, match="would move these points"):
        io.write(tmp_path / "a.bin", scan)
    with pytest.warns(PcupWarning, match="label"):
        io.write(tmp_path / "a.bin", Cloud(XYZ.astype("f4"), {"label": LABELS[:, 0], "Intensity": LABELS[:, 1]}))
    np.testing.assert_array_equal(np.fromfile(tmp_path / "a.bin", "<f4")[3::4], np.float32(LABELS[:, 1] / 255))
    assert [path.name for path in tmp_path.iterdir()] == ["a.bin"]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("a.bin", np.uint16([0, 13107, 65535]), [0, 0.2, 1]),
        ("a.bin", np.float32([0, 0.2, 0.5]), [0, 0.2, 0.5]),
        ("a.bin", np.int32([-2048, -1229, 2047]), [0, 0.2, 1]),
        ("a.pcd.bin", np.uint16([0, 13107, 65535]), [0, 51, 255]),
    ],
)
def test_intensity_gets_the_data_sets_own_range(tmp_path, name, values, expected):
    io.write(tmp_path / name, Cloud(np.eye(3), {"intensity": values}))
    assert np.fromfile(tmp_path / name, "<f4").reshape(3, -1)[:, 3].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("columns", [None, 3, 4, "x,y,z,intensity"])
@pytest.mark.parametrize("table", [XYZ, XYZ.round(), XYZ.astype("f4"), np.hstack([XYZ, SHADE])])
def test_float64_is_never_read_as_float32(saved, refused, table, columns):
    refused(saved("a.bin", table.astype("<f8").tobytes()), "float64", columns=columns)


def test_seven_columns_of_radar(saved):
    table = np.hstack([XYZ + np.array([50, 0, 0]), SHADE * 30 - 10, NORMALS[:, :2], SHADE * 0]).astype("<f4")
    np.testing.assert_array_equal(to_columns(io.read(saved("a.bin", table.tobytes()))), table)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_masked_values_become_nan(tmp_path, dtype):
    table = np.ma.masked_equal(np.array([[1, 2, -9, 4], [5, 6, 7, -9]], dtype), -9)
    io.write(tmp_path / "a.npy", table)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), [[1, 2, np.nan, 4], [5, 6, 7, np.nan]])
