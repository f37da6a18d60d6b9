import numpy as np
import pytest
import trimesh
from shapes import sphere


def test_poisson_meshing_finds_a_sphere_and_sees_a_wrong_radius():
    pytest.importorskip("open3d", exc_type=ImportError)
    from reconstruction import meshing_errors

    ball = trimesh.creation.icosphere(4)
    errors = meshing_errors(1.1 * sphere(2000), (np.array(ball.vertices), np.array(ball.faces)))
    assert errors == pytest.approx([100, 100, 100], rel=0.1)
