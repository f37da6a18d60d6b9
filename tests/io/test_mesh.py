import struct

import numpy as np
import pytest
import trimesh

from pcup import PcupError, PcupWarning, io
from pcup.io.mesh import read_mesh

pytestmark = pytest.mark.filterwarnings("error", "ignore::pcup.PcupWarning")

CORNERS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 2.5]]
TRIANGLES = [[0, 1, 2], [0, 2, 3], [0, 1, 4]]
ROWS = "".join("{} {} {}\n".format(*corner) for corner in CORNERS)
POLYGONS = "4 0 1 2 3\n3 0 1 4\n"
PLY = (
    "ply\nformat {} 1.0\nelement vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
)
OBJ = "".join(f"v {row}\n" for row in ROWS.splitlines())
FILES = {
    "plain.off": f"OFF\n5 2 0\n{ROWS}{POLYGONS}",
    "glued.off": f"OFF5 2 0\n{ROWS}{POLYGONS}",
    "remarks.off": f"# a roof\n OFF\n\n5 2 0 # counts\n{ROWS}4 0 1 2 3 0.5 0.5 0.5\n3 0 1 4\n",
    "text.ply": PLY.format("ascii") + ROWS + POLYGONS,
    "big.ply": PLY.format("binary_big_endian").encode()
    + struct.pack(">15fB4iB3i", *np.ravel(CORNERS), *map(int, POLYGONS.split())),
    "textured.obj": f"mtllib no.mtl\n{OBJ}vt 0 0\nvn 0 0 1\nf 1/1/1 2/1/1 3/1/1 4/1/1\nusemtl b\nf 1//1 2//1 5//1\n",
    "relative.obj": OBJ.replace("v 0 0 2.5", "f -4 -3 -2 -1\nv 0 0 2.5") + "f 1 2 \\\n-1 # roof\n",
}


@pytest.mark.parametrize("name", FILES)
def test_polygons_become_triangles(saved, name):
    path = saved(name, FILES[name])
    vertices, triangles = read_mesh(path)
    assert (vertices.tolist(), triangles.tolist()) == (CORNERS, TRIANGLES)
    assert (vertices.dtype, triangles.dtype) == (np.float64, np.int64)
    with pytest.warns(PcupWarning, match="faces are not carried") as caught:
        assert io.read(path).xyz.tolist() == CORNERS
    assert len(caught) == 1


@pytest.mark.parametrize("kind", ["off", "obj", "ply", "stl", "stl_ascii", "glb"])
def test_what_trimesh_writes(tmp_path, kind):
    sphere = trimesh.creation.icosphere(1)
    sphere.export(path := tmp_path / f"a.{kind[:3]}", file_type=kind)
    vertices, triangles = read_mesh(path)
    assert len(vertices) == 42
    np.testing.assert_allclose(vertices[triangles], sphere.triangles, atol=1e-7)


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_vertex_colour(tmp_path, suffix):
    trimesh.Trimesh(CORNERS, TRIANGLES, vertex_colors=[[200, 100, 0]] * 5).export(tmp_path / f"a{suffix}")
    io.write(tmp_path / "a.ply", io.read(tmp_path / f"a{suffix}"))
    assert {k: v[0] for k, v in io.read(tmp_path / "a.ply").fields.items()} == dict(red=200, green=100, blue=0)


def test_the_parts_of_a_scene_are_placed(tmp_path):
    scene = trimesh.Scene()
    for shift in (0, 10):
        scene.add_geometry(trimesh.creation.box(), transform=trimesh.transformations.translation_matrix([shift, 0, 0]))
    scene.export(tmp_path / "a.glb")
    vertices, triangles = read_mesh(tmp_path / "a.glb")
    assert vertices[:, 0].max() == 10.5 and trimesh.Trimesh(vertices, triangles).volume == pytest.approx(2)


def test_a_cloud_has_no_triangles(tmp_path):
    io.write(tmp_path / "a.ply", np.eye(3))
    assert read_mesh(tmp_path / "a.ply")[1].shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.off", f"OFF\n5 1 0\n{ROWS}3 0 1 5\n", "beyond the 5"),
        ("a.off", f"OFF\n5 1 0\n{ROWS}4 0 1 2\n", "fewer values"),
        ("a.off", "OFF\n1000000000 1 0\n0 0 0\n", "truncated"),
        ("a.obj", OBJ + "f 0 1 2\n", "beyond the 5"),
        ("a.stl", bytes(80) + struct.pack("<I", 10**9) + bytes(100), "truncated"),
        ("a.xyz", ROWS, "not a mesh format"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_meshes(saved, name, content, cause):
    with pytest.raises(PcupError, match=f"{name}: .*{cause}"):
        read_mesh(saved(name, content))
