import laspy
import numpy as np
import plyfile
import pytest

from pcup import Cloud, io

pytestmark = pytest.mark.filterwarnings("error")

BYTES = np.array([0, 1, 128, 255])
FORMS = {
    "8-bit": BYTES.astype(np.uint8),
    "8-bit in 16": BYTES.astype(np.uint16),
    "16-bit by 256": (BYTES * 256).astype(np.uint16),
    "16-bit by 257": (BYTES * 257).astype(np.uint16),
    "float to 1": (BYTES / 255).astype(np.float32),
    "float to 255": BYTES.astype(np.float64),
}


def grey(values):
    return Cloud(np.arange(12).reshape(4, 3), dict.fromkeys(("red", "green", "blue"), values))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_becomes_what_each_format_expects(tmp_path, form):
    for suffix in (".ply", ".pcd", ".las", ".pts"):
        io.write(tmp_path / f"a{suffix}", grey(FORMS[form]))
    vertex = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data
    assert vertex.dtype.names[3:] == ("red", "green", "blue")
    np.testing.assert_array_equal(vertex["green"], BYTES.astype(np.uint8), strict=True)
    assert np.frombuffer((tmp_path / "a.pcd").read_bytes()[-64:], "<u4")[3::4].tolist() == (BYTES * 0x010101).tolist()
    assert (laspy.read(tmp_path / "a.las").green >> 8).tolist() == BYTES.tolist()
    assert np.loadtxt(tmp_path / "a.pts", skiprows=1)[:, 4].tolist() == BYTES.tolist()


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
@pytest.mark.parametrize("values", [np.uint16([3, 300, 40_001, 65_535]), np.float32([0, 0.001, 0.3333, 1])])
def test_finer_colour_survives_an_8_bit_format(tmp_path, suffix, values):
    io.write(tmp_path / f"a{suffix}", grey(values))
    fields = io.read(tmp_path / f"a{suffix}").fields
    assert list(fields) == ["red", "green", "blue"]
    np.testing.assert_array_equal(fields["blue"], values, strict=True)


def test_colour_that_another_program_changed_wins(tmp_path):
    io.write(tmp_path / "a.ply", grey(np.uint16([3, 300, 40_001, 65_535])))
    data = plyfile.PlyData.read(tmp_path / "a.ply", mmap=False)
    data["vertex"]["red"] = 7
    data.write(tmp_path / "b.ply")
    assert io.read(tmp_path / "b.ply").fields["red"].tolist() == [7] * 4


def test_a_ply_file_keeps_its_own_colour_type(tmp_path):
    vertex = np.ones(2, [(name, "f4") for name in ("x", "y", "z", "red", "green", "blue")])
    plyfile.PlyData([plyfile.PlyElement.describe(vertex, "vertex")]).write(tmp_path / "a.ply")
    io.write(tmp_path / "b.ply", io.read(tmp_path / "a.ply"))
    assert plyfile.PlyData.read(tmp_path / "b.ply")["vertex"].data.dtype == vertex.dtype
