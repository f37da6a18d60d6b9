import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import cube, square
from scipy.spatial import KDTree

from pcup import PcupError
from pcup.geometry.mesh import sample_poisson, sample_random, triangle_areas


def gaps(points):
    return KDTree(points).query(points, k=2)[0][:, 1]


def test_areas():
    assert triangle_areas(*cube()) == pytest.approx(12 * [0.5])


@given(st.sampled_from([sample_poisson, sample_random]), st.integers(0, 400), st.integers(0, 2**32))
def test_count_is_exact_and_each_point_is_in_its_triangle(sampler, count, seed):
    vertices, triangles = cube()
    points, faces = sampler(vertices, triangles, count, seed)
    assert len(np.unique(points, axis=0)) == len(faces) == count
    weights = np.linalg.solve(vertices[triangles[faces]].transpose(0, 2, 1), points[..., None])[..., 0]
    assert (weights > -1e-12).all() and np.allclose(weights.sum(axis=1), 1)


def test_the_seed_decides():
    first, again, other = (sample_poisson(*cube(), 300, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("sampler", [sample_poisson, sample_random])
def test_density_does_not_depend_on_the_triangles(sampler):
    vertices, triangles = square(6)
    points, _ = sampler(vertices**3, triangles, 8000)
    counts = np.histogram2d(*points[:, :2].T, bins=3, range=[[0, 1], [0, 1]])[0]
    assert counts == pytest.approx(np.full((3, 3), 8000 / 9), rel=0.1)


def test_poisson_points_keep_apart_and_leave_no_hole():
    points, _ = sample_poisson(*square(), 4000)
    hexagonal = np.sqrt(2 / (np.sqrt(3) * 4000))
    assert gaps(points).min() > 0.62 * hexagonal
    assert KDTree(points).query(sample_random(*square(), 20000, 5)[0])[0].max() < 1.2 * hexagonal


def test_map_coordinates_and_far_apart_parts():
    vertices, triangles = square()
    far = np.r_[vertices, vertices + np.array([5e5, 5e6, 0])], np.r_[triangles, triangles + 4]
    assert gaps(sample_poisson(*far, 400)[0]).min() > 0.55 * np.sqrt(4 / (np.sqrt(3) * 400))


def test_a_mesh_without_area_is_refused():
    vertices, triangles = square()
    with pytest.raises(PcupError, match="area"):
        sample_poisson(vertices * [1, 0, 0], triangles, 10)


def test_as_even_as_the_published_ground_truth(data):
    import trimesh

    mesh = trimesh.load(data / "benchmark/meshes/cow.off", process=False)
    ours = gaps(sample_poisson(np.array(mesh.vertices), np.array(mesh.faces), 8192)[0])
    assert ours.mean() == pytest.approx(gaps(np.loadtxt(data / "benchmark/gt_8192/cow.xyz")).mean(), rel=0.015)
