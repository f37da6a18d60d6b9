import shutil
import struct
import subprocess

import numpy as np
import pypcd4
import pytest

from pcup import Cloud, PcupWarning, io

pytestmark = pytest.mark.filterwarnings("error")

ENCODINGS = ["ascii", "binary", "binary_compressed"]


def header(fields="x y z", size="4 4 4", kind="F F F", count="1 1 1", points=1, data="ascii", extra=""):
    return (
        f"VERSION .7\nFIELDS {fields}\nSIZE {size}\nTYPE {kind}\nCOUNT {count}\n{extra}POINTS {points}\nDATA {data}\n"
    )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pypcd4_reads_what_pcup_writes(tmp_path, scan, encoding):
    with pytest.warns(PcupWarning, match="SIZE 8"):
        io.write(tmp_path / "a.pcd", scan, encoding=encoding)
    points = pypcd4.PointCloud.from_path(tmp_path / "a.pcd").pc_data
    np.testing.assert_array_equal(np.stack([points[axis] for axis in "xyz"], axis=1), scan.xyz)
    for theirs, ours in {"normal_x": "nx", "label": "label", "time": "time", "synthetic": "synthetic"}.items():
        np.testing.assert_array_equal(points[theirs], scan.fields[ours], strict=True)
    blue, green, red, _ = points["rgb"].copy().view(np.uint8).reshape(-1, 4).T
    np.testing.assert_array_equal([red, green, blue], [scan.fields[name] for name in ("red", "green", "blue")])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pcup_reads_what_pypcd4_writes(tmp_path, encoding):
    table = np.arange(400).reshape(100, 4) // 8
    types = (np.float32, np.float32, np.float64, np.uint16)
    pypcd4.PointCloud.from_points(table, ("x", "y", "z", "ring"), types).save(
        tmp_path / "a.pcd", pypcd4.Encoding(encoding)
    )
    cloud = io.read(tmp_path / "a.pcd")
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.fields["ring"]]), table)


@pytest.mark.parametrize(("name", "kind", "text"), [("rgb", "U", "8421600"), ("rgb", "F", "4.2108e+06")])
def test_packed_colour_as_text(saved, name, kind, text):
    content = header(f"x y z {name}", "4 4 4 4", f"F F F {kind}", "1 1 1 1") + f"1 2 3 {text}\n"
    assert {k: v[0] for k, v in io.read(saved("a.pcd", content)).fields.items()} == dict(red=128, green=128, blue=224)


def test_opaque_colour_whose_bits_are_a_nan(saved):
    content = header("x y z rgba", "4 4 4 4", "F F F F", "1 1 1 1", data="binary").encode()
    fields = io.read(saved("a.pcd", content + struct.pack("<3fI", 1, 2, 3, 0xFF8A0102))).fields
    assert {k: v[0] for k, v in fields.items()} == dict(red=0x8A, green=1, blue=2, alpha=255)


def test_padding_is_dropped(saved):
    fields = ("x y z _ _ ring _", "4 4 4 1 1 2 1", "F F F U U U U", "1 1 1 4 0 1 2")
    binary = header(*fields, data="binary").encode() + struct.pack("<3f4xH2x", 1, 2, 3, 9)
    for content in (binary, header(*fields) + "1 2 3 0 0 0 0 9 0 0\n", header(*fields) + "1 2 3 9\n"):
        assert {name: v.tolist() for name, v in io.read(saved("a.pcd", content)).fields.items()} == {"ring": [9]}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_field_of_several_values(tmp_path, encoding):
    histogram = np.arange(12, dtype=np.float32).reshape(3, 4)
    io.write(tmp_path / "a.pcd", Cloud(np.eye(3), {"fpfh": histogram}), encoding=encoding)
    assert b"COUNT 1 1 1 4\n" in (tmp_path / "a.pcd").read_bytes()
    np.testing.assert_array_equal(io.read(tmp_path / "a.pcd").fields["fpfh"], histogram, strict=True)


def test_the_viewpoint_stays_and_the_grid_only_while_it_fits(tmp_path, saved):
    extra = "WIDTH 2\nHEIGHT 2\nVIEWPOINT 0 0 -2.5 0 1 0 0\n"
    cloud = io.read(saved("a.pcd", header(points=4, extra=extra) + "1 2 3\nnan nan nan\n" * 2))
    io.write(tmp_path / "same.pcd", cloud)
    io.write(tmp_path / "fewer.pcd", cloud.select(slice(3)))
    assert extra in (tmp_path / "same.pcd").read_text()
    assert "WIDTH 3\nHEIGHT 1\nVIEWPOINT 0 0 -2.5 0 1 0 0\n" in (tmp_path / "fewer.pcd").read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (header(points=10**9, data="binary").encode() + bytes(900), "declares 1,000,000,000 points"),
        (header(points=10**8, data="binary_compressed").encode() + struct.pack("<II9x", 9, 12 * 10**8), "100,000,000"),
        (header(data="binary_compressed").encode() + struct.pack("<II", 4, 12) + b"\xff" * 4, "damaged"),
        (header(count="1 1 999999999"), "limit"),
        (header(size="4 4"), "3 FIELDS but 2 SIZE"),
        (header(size="4 4 3"), "SIZE '3'"),
        (header(data="zipped"), "zipped"),
        (header(fields="a b c") + "1 2 3", "needs x, y and z"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_files(saved, refused, content, cause):
    refused(saved("a.pcd", content), cause)


def upsampled(measured):
    new = measured + np.random.default_rng(0).normal(size=measured.shape) * 0.1
    return Cloud(np.concatenate([measured, new]), {"synthetic": np.repeat(np.uint8([0, 1]), len(new))})


SCAN = np.random.default_rng(0).random((400, 3)) * 40


@pytest.mark.parametrize("measured", [SCAN.round(3), (SCAN + 900).round(3), (SCAN / 10).round(6), SCAN.astype("f4")])
def test_float32_where_it_holds_the_digits(tmp_path, measured):
    io.write(tmp_path / "a.pcd", upsampled(measured))
    assert b"SIZE 4 4 4 1\n" in (tmp_path / "a.pcd").read_bytes()
    np.testing.assert_array_equal(io.read(tmp_path / "a.pcd").xyz[:400], measured.astype("f4"))


@pytest.mark.parametrize(
    ("measured", "shift"), [((SCAN + 5e5).round(3), 1), (SCAN, 1), (SCAN.round() + 4e6, 1), (SCAN.round(3), 1e-7)]
)
def test_float64_with_a_note_where_it_does_not(tmp_path, measured, shift):
    cloud = upsampled(measured)
    cloud.metadata["largest_shift"] = (shift,) * 3
    with pytest.warns(PcupWarning, match="SIZE 8"):
        io.write(tmp_path / "a.pcd", cloud)
    np.testing.assert_array_equal(io.read(tmp_path / "a.pcd").xyz, cloud.xyz)


@pytest.mark.skipif(not shutil.which("pcl_transform_point_cloud"), reason="PCL's tools are not installed")
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pcl_loads_a_text_scan_as_its_own_point_types(monkeypatch, tmp_path, encoding):
    monkeypatch.setattr("pcup.io.pcd.CHUNK", 64)
    normals = SCAN / np.linalg.norm(SCAN, axis=1, keepdims=True)
    np.savetxt(tmp_path / "a.xyz", np.hstack([SCAN, normals]), "%.3f")
    io.write(tmp_path / "a.pcd", io.read(tmp_path / "a.xyz", columns="x,y,z,nx,ny,nz"), encoding=encoding)
    command = ["pcl_transform_point_cloud", "a.pcd", "b.pcd", "-trans", "1,0,0"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    moved = io.read(tmp_path / "b.pcd")
    np.testing.assert_allclose(moved.xyz, SCAN + np.array([1, 0, 0]), atol=6e-4)
    np.testing.assert_allclose(moved.fields["nz"], normals[:, 2], atol=6e-4)
