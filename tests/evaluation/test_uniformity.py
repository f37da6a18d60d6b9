import igl
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import cube, square
from scipy.spatial.distance import cdist

from pcup import PcupError
from pcup.evaluation import geodesic
from pcup.evaluation import uniformity as module
from pcup.evaluation.uniformity import DISK_SHARES, DISKS, uniformity
from pcup.geometry.mesh import sample_poisson, sample_random


def along(mesh, source, targets, radius=10):
    surface = geodesic.weld(*mesh)
    _, faces, points = igl.point_mesh_squared_distance(np.array([source, *targets], float), *surface[:2])
    return next(geodesic.distances(surface, (points[:1], faces[:1]), (points[1:], faces[1:]), radius))


def between_vertices(vertices, triangles, source, radius):
    """Each vertex is given one of its own triangles: where a mesh touches itself, the nearest may be another."""
    surface = geodesic.weld(vertices, triangles)
    faces = np.empty(len(surface.vertices), int)
    faces[surface.triangles] = np.arange(len(surface.triangles))[:, None]
    faces = faces[np.unique(vertices, axis=0, return_inverse=True)[1]]
    return next(geodesic.distances(surface, (vertices[[source]], faces[[source]]), (vertices, faces), radius))


@given(st.integers(2, 12), st.integers(0, 1000))
def test_on_a_plane_geodesics_are_straight(side, seed):
    points = np.r_[sample_random(*square(), 40, seed)[0], square(side)[0]]
    source = points[seed % len(points)]
    straight = np.linalg.norm(points - source, axis=1)
    assert along(square(side), source, points, 0.77) == pytest.approx(
        np.where(straight > 0.77, np.inf, straight), abs=1e-7
    )


@pytest.mark.parametrize("as_stl", [False, True])
def test_paths_unfold_around_a_cube(as_stl):
    vertices, triangles = cube()
    if as_stl:  # every triangle has its own vertices, and here a back side too
        vertices, triangles = (
            vertices[np.r_[triangles, triangles[:, ::-1]]].reshape(-1, 3),
            np.arange(72).reshape(-1, 3),
        )
    assert along((vertices, triangles), [0, 0, 0.5], [[0.5, 0.2, 0], [0, 0, -0.5]]) == pytest.approx(
        [np.hypot(1, 0.2), 2]
    )
    assert along((vertices, triangles), 3 * [0.5], [3 * [-0.5]]) == pytest.approx([np.sqrt(5)])


def test_paths_bend_at_a_border_and_never_jump_to_another_sheet():
    vertices, triangles = square(3)
    ell = triangles[(triangles != 8).all(axis=1)]
    mesh = np.r_[vertices, vertices + np.array([0, 0, 0.01])], np.r_[ell, triangles + 9]
    assert along(mesh, [1, 0.4, 0], [[0.4, 1, 0], [1, 0.4, 0.01]]) == pytest.approx([2 * np.hypot(0.5, 0.1), np.inf])


@given(st.integers(0, 1000))
def test_geodesics_match_libigl_on_a_bumpy_torus(seed):
    torus = trimesh.creation.torus(1, 0.4, 20, 10)
    vertices = np.array(torus.vertices) + np.random.default_rng(seed).normal(0, 0.04, (200, 3))
    exact = igl.exact_geodesic(vertices, torus.faces, VS=np.array([seed % 200]), VT=np.arange(200))
    assert between_vertices(vertices, np.array(torus.faces), seed % 200, 10) == pytest.approx(exact, abs=1e-7)


@pytest.mark.parametrize("source", [0, 50, 700])
def test_geodesics_match_libigl_on_a_machined_part(data, source):
    mesh = trimesh.load(data / "benchmark/meshes/casting.off", process=False)
    vertices, triangles = np.array(mesh.vertices), np.array(mesh.faces)
    exact = igl.exact_geodesic(vertices, triangles, VS=np.array([source]), VT=np.arange(len(vertices)))
    assert between_vertices(vertices, triangles, source, 10) == pytest.approx(exact, abs=1e-7)


def test_uniformity_follows_the_formula_on_a_plane():
    points = sample_random(*square(), 1500, 3)[0]
    centres = sample_random(*geodesic.weld(*square())[:2], DISKS, 7)[0]
    expected = []
    for share in DISK_SHARES:
        radius, scores = np.sqrt(share / np.pi), []
        for inside in cdist(centres, points) <= radius:
            if (n := inside.sum()) >= 5:
                nearest = np.sort(cdist(points[inside], points[inside]))[:, 1]
                ideal = np.sqrt(2 * np.pi * radius**2 / (n * np.sqrt(3)))
                scores.append((n - 1500 * share) ** 2 / (1500 * share) * np.mean((nearest - ideal) ** 2 / ideal))
        expected.append(np.mean(scores))
    assert uniformity(points + np.array([0, 0, 0.3]), *square(), seed=7) == pytest.approx(expected)


def test_even_beats_random_and_random_beats_clumped():
    even, random = (sampler(*cube(), 4000)[0] for sampler in (sample_poisson, sample_random))
    scores = [uniformity(points, *cube()) for points in (even, random, np.repeat(random[:1000], 4, axis=0))]
    assert (10 * scores[0] < scores[1]).all() and (3 * scores[1] < scores[2]).all()


def test_too_few_points_give_no_figure():
    assert np.isnan(uniformity(cube()[0], *cube())).all()


def test_too_many_triangles_are_refused(monkeypatch):
    monkeypatch.setattr(module, "MOST_TRIANGLES", 11)
    with pytest.raises(PcupError, match="up to 11 triangles"):
        uniformity(cube()[0], *cube())
