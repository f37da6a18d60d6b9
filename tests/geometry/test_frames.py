import numpy as np
import pytest
import torch
from shapes import grid, sphere

from pcup.geometry.normals import oriented_normals
from pcup.geometry.surface import Surface
from pcup.io.validity import valid_rows
from pcup.models.local import features as frames


def test_frames_on_a_sphere_are_orthonormal_and_face_its_centre():
    surface, _ = Surface.of(torch.tensor(sphere(2000)))
    scale, frame = frames.fit_frames(surface.points, surface.neighbours)
    torch.testing.assert_close(frame @ frame.mT, torch.eye(3).expand(2000, 3, 3), atol=1e-5, rtol=0)
    assert ((frame[:, 2] * surface.points).sum(1) < -0.999).all()
    torch.testing.assert_close(scale[:, 0], surface.spacing)


@pytest.mark.parametrize("k", [5, 8, 11])
def test_kernels_match_their_twins(k, as_on_a_gpu):
    random = torch.Generator().manual_seed(k)
    points = torch.tensor(sphere(500)) + 0.01 * torch.randn(500, 3, generator=random) + 4e6
    surface, _ = Surface.of(points)
    offsets = 0.3 * torch.randn(500, 4, 3, generator=random)

    def everything():
        graph = frames.build_graph(surface.points, surface.neighbours)
        children = frames.place_children(surface.points, graph, offsets)
        index = frames.child_neighbours(children, graph, k).sort().values.long()
        edges = frames.child_edges(children, graph, index)
        return *graph[1:], children - 4e6, index, edges

    fast = everything()
    as_on_a_gpu()
    for ours, plain in zip(fast, everything(), strict=True):
        assert ((ours - plain).abs() < 1e-3).float().mean() > 0.998  # near-ties may fall either way


def test_normals_point_out_of_a_torus_and_a_thin_box():
    u, v = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 8000))
    outward = np.c_[np.cos(v) * np.cos(u), np.cos(v) * np.sin(u), np.sin(v)]
    torus = np.c_[np.cos(u), np.sin(u), 0 * u] * 2 + 0.6 * outward
    assert (oriented_normals(np.r_[torus, torus[:9]]) * np.r_[outward, outward[:9]]).sum(1).min() > 0.9

    cells = np.indices((40, 40, 5)).reshape(3, -1).T
    box = cells[((cells == 0) | (cells == [39, 39, 4])).any(1)] - np.array([19.5, 19.5, 2])
    faces = np.abs(box[:, :2]).max(1) < 18
    assert (oriented_normals(box + 50)[faces, 2] * np.sign(box[faces, 2])).min() > 0.9


@pytest.mark.parametrize(("shift", "facing"), [([0, 0, -2], 1), ([0, 0, 2], -1), ([5e5, 5e6, 300], 1)])
def test_an_open_surface_faces_the_sensor_or_the_sky(shift, facing):
    assert (oriented_normals(grid(30, 30) + shift)[:, 2] * facing).min() > 0.99


def test_normals_average_noise_out_and_keep_clean_edges():
    random = np.random.default_rng(0)
    xyz = random.uniform(-1, 1, (12_000, 3))
    faces = np.eye(3)[np.abs(xyz).argmax(1)]
    cube, to_edge = np.where(faces, np.sign(xyz), xyz), 1 - np.sort(np.abs(xyz))[:, 1]

    def tilts(points):
        return np.degrees(np.arccos(np.abs((oriented_normals(points) * faces).sum(1)).clip(0, 1)))

    assert tilts(cube)[to_edge > 0.15].mean() < 0.1  # 20 neighbours reach about that far
    assert tilts(cube + random.normal(0, 0.02, cube.shape))[to_edge > 0.3].mean() < 3  # 20 neighbours give 10


@pytest.mark.parametrize(("step", "noise"), [(2, 0), (1e-9, 0.3), (1e-9, 3)])
def test_normals_of_a_terraced_or_noisy_slope_face_one_side(step, noise):
    random = np.random.default_rng(0)
    xy = random.uniform(0, 150, (22_500, 2))
    heights = step * np.round(0.1 * xy[:, 0] / step) + random.normal(0, noise, len(xy))
    assert abs(np.sign(oriented_normals(np.c_[xy, heights])[:, 2]).mean()) > 0.97


def test_valid_rows():
    points, origin = sphere(100), np.zeros((1, 3))
    assert valid_rows(np.r_[points, origin]).all()
    assert valid_rows(np.r_[points, origin, points, origin]).all()
    assert valid_rows(np.r_[points, origin, origin, [[np.nan, 0, 0], [1, -np.inf, 1]]]).sum() == 100
    assert valid_rows(np.r_[points, points, origin.repeat(70, 0)]).sum() == 200
