import igl
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pcup.geometry.closest import closest_on_mesh


@pytest.mark.parametrize("others", [[], [trimesh.creation.icosphere(2, 0.5)]], ids=["slivers alone", "with a ball"])
def test_slivers_give_libigl_s_answer(others):
    mesh = trimesh.util.concatenate([trimesh.creation.cylinder(0.3, 2, sections=700), *others])
    vertices = Rotation.from_rotvec([0.6, 0.7, 0.2]).apply(mesh.vertices)
    triangles = np.r_[mesh.faces, [[0, 5, 5], [3, 3, 3]]]  # also without area
    random = np.random.default_rng(0)
    points = np.r_[random.normal(size=(500, 3)), vertices[::9], vertices[triangles[::9]].mean(1) + 1e-5]
    squares, faces, feet = closest_on_mesh(points, vertices, triangles)
    np.testing.assert_allclose(
        squares**0.5, igl.point_mesh_squared_distance(points, vertices, triangles)[0] ** 0.5, atol=1e-9
    )
    np.testing.assert_allclose(np.square(points - feet).sum(1), squares, atol=1e-12)
    corners = vertices[triangles[faces]]
    assert ((corners.min(1) - 1e-9 <= feet) & (feet <= corners.max(1) + 1e-9)).all()
