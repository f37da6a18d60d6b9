import struct

import numpy as np
import plyfile
import pytest

from pcup import Cloud, PcupWarning, io
from pcup.io.mesh import read_mesh

pytestmark = pytest.mark.filterwarnings("error")

ENCODINGS = ["ascii", "binary", "binary_big_endian"]
XYZ = "property float x\nproperty float y\nproperty float z\n"


def header(count, rest="", encoding="ascii"):
    return f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{XYZ}{rest}end_header\n"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_plyfile_reads_what_pcup_writes(tmp_path, scan, encoding):
    io.write(tmp_path / "a.ply", scan, encoding=encoding)
    vertex = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    np.testing.assert_array_equal(np.stack([vertex[axis] for axis in "xyz"], axis=1), scan.xyz)
    for name, values in scan.fields.items():
        np.testing.assert_array_equal(vertex[name], values)
        assert vertex[name].dtype.str[1:] == values.dtype.str[1:]


@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": "<"}])
def test_pcup_reads_what_plyfile_writes(tmp_path, options):
    types = [("id", "u2"), ("X", "f4"), ("Y", "f4"), ("Z", "f4"), ("pair", "i4", (2,)), ("normal_x", "f8")]
    types += [("normal_y", "f8"), ("normal_z", "f8")]
    vertex = np.array([(7, 0.1, 2, 3, (4, 5), 0, 0, 1), (9, 4, 5, 6, (6, 7), 0, 1, 0)], types)
    grid = np.array([(np.arange(length, dtype="i4"),) for length in (1, 0, 2)], [("indices", "O")])
    elements = [plyfile.PlyElement.describe(grid, "range_grid"), plyfile.PlyElement.describe(vertex, "vertex")]
    plyfile.PlyData(elements, **options).write(tmp_path / "a.ply")
    cloud = io.read(tmp_path / "a.ply")
    assert cloud.xyz.tolist() == [[float(np.float32(0.1)), 2, 3], [4, 5, 6]]
    assert cloud.fields["id"].tolist() == [7, 9] and cloud.fields["nz"].tolist() == [1, 0]
    assert cloud.fields["pair"].tolist() == [[4, 5], [6, 7]]


def test_big_endian(saved):
    head = header(1, "property short ring\n", "binary_big_endian").encode()
    cloud = io.read(saved("a.ply", head + struct.pack(">3fh", 1, 2, 3, -300)))
    assert cloud.xyz.tolist() == [[1, 2, 3]] and cloud.fields["ring"].tolist() == [-300]
    assert cloud.fields["ring"].dtype.isnative


@pytest.mark.parametrize(("value", "word"), [(0.5, b"float x"), (0.1, b"double x")])
def test_float_only_where_every_coordinate_survives_it(tmp_path, value, word):
    xyz = np.zeros((70_000, 3))
    xyz[-1, 2] = value
    io.write(tmp_path / "a.ply", xyz)
    assert word in (tmp_path / "a.ply").read_bytes()[:200]


def test_text_with_more_digits_than_its_declared_type_keeps_them(saved):
    rows = "665187.522 5648349.895 241.767 1700000000.25\n665180.366 5648347.104 241.992 1700000001.5\n"
    cloud = io.read(saved("a.ply", header(2, "property float time\n") + rows))
    assert cloud.xyz[0].tolist() == [665187.522, 5648349.895, 241.767]
    assert cloud.fields["time"].tolist() == [1700000000.25, 1700000001.5]


def test_printed_float32_stays_float32(saved):
    xyz = np.float32([[665187.5625, 5648349.5, 241.767], [665180.375, 5648347, 241.992]])
    rows = "".join(" ".join(f"{value:.8g}" for value in row) + "\n" for row in xyz)
    np.testing.assert_array_equal(io.read(saved("a.ply", header(2) + rows)).xyz, xyz)


def test_comments_are_kept_and_grid_sizes_are_not(tmp_path, saved):
    source = saved("a.ply", header(1, "comment scanner 7\nobj_info num_cols 512\nobj_info operator A\n") + "1 2 3\n")
    io.write(tmp_path / "b.ply", io.read(source))
    written = plyfile.PlyData.read(tmp_path / "b.ply")
    assert (written.comments, written.obj_info) == (["scanner 7"], ["operator A"])


def test_names_and_comments_stay_text(tmp_path):
    fields = {"tree height": np.ones(3), "a\nend_header": np.ones(3), "Höhe": np.ones(3)}
    io.write(tmp_path / "a.ply", Cloud(np.eye(3), fields, {"comments": ["café\nelement vertex 9"]}))
    vertex = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    assert vertex.data.dtype.names == ("x", "y", "z", "tree_height", "a_end_header", "H_he") and len(vertex) == 3


def test_types_that_ply_lacks(tmp_path):
    fields = {"flag": np.array([True, False]), "id": np.array([1, 2]), "t": np.array([2**60 + 1, -5]), "v": np.eye(2)}
    with pytest.warns(PcupWarning, match="t_high"):
        io.write(tmp_path / "a.ply", Cloud(np.ones((2, 3)), fields))
    vertex = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    assert (vertex["t_high"].astype(np.int64) * 2**32 + vertex["t_low"]).tolist() == [2**60 + 1, -5]
    assert [vertex[name].tolist() for name in ("flag", "id", "v_1")] == [[1, 0], [1, 2], [0, 1]]


def test_a_body_that_starts_with_a_line_break(saved):
    body = b"\n\0\x80?" + struct.pack("<2f", 2, 3)
    cloud = io.read(saved("a.ply", header(1, encoding="binary_little_endian").replace("\n", "\r\n").encode() + body))
    assert cloud.xyz.tolist() == [list(struct.unpack("<3f", body))]


def test_rows_beyond_the_count_are_read(saved):
    with pytest.warns(PcupWarning, match="declares 1 points, but there are 2"):
        assert len(io.read(saved("a.ply", header(1) + "1 2 3\n4 5 6\n"))) == 2


FACES = "element face 2\nproperty list uchar int vertex_indices\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (header(10**9) + "1 2 3\n", "declares 1,000,000,000 points"),
        (header(10**9, encoding="binary_little_endian") + "\0" * 900, "declares 1,000,000,000 points"),
        (header(-1), "whole number"),
        (header(2) + "1 2 3\n4 five 6\n", "row 2 has 'five'"),
        (header(2) + "1 2\n4 5 6\n", "row 1 has 2 values"),
        (header(1, FACES) + "1 2 3\n3 0 0 0\n", "truncated"),
        (header(1, FACES, "binary_little_endian") + "\0" * 12 + "\3" + "\0" * 12 + "\3\0", "truncated"),
        (header(1, "property quad w\n"), "property quad w"),
        (header(1).replace("float z", "float w") + "1 2 3\n", "needs x, y and z"),
        (header(1).replace("\n", "\r"), "carriage return"),
        (header(1, "comment padding\n" * 70_000), "1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files(saved, refused, content, cause):
    refused(saved("a.ply", content), cause)


@pytest.mark.parametrize("body", ["1 2\n3 4\n5 6 3\n0 1\n0\n", "1 2 3 4 5 6 3 0 1 0", "1\n2\n3\n4\n5\n6\n3\n0\n1\n0\n"])
def test_any_white_space_parts_ascii_values(saved, body):
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    vertices, triangles = read_mesh(saved("a.ply", header(2, faces) + body))
    assert vertices.tolist() == [[1, 2, 3], [4, 5, 6]] and triangles.tolist() == [[0, 1, 0]]
