import numpy as np
import pytest
import torch

from pcup.geometry.surface import Surface
from pcup.pipeline.steps.followers import beside_models, list_links
from pcup.pipeline.steps.judgement import View


@pytest.fixture(scope="module")
def lines():
    """Twelve lines along x, a unit apart, with some noise above and below the plane z = 0."""
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(np.arange(300) * 0.08, np.arange(12.0))
    points = np.c_[(x + rng.uniform(0, 0.08, (12, 1))).ravel(), y.ravel(), rng.normal(0, 0.01, x.size)]
    view = View.of(Surface.of(torch.from_numpy(points))[0], None)
    return view, *view.link_ends(slice(0, len(points)))


def test_links_go_square_to_both_next_lines_and_most_follow_a_leader(lines):
    view, ends, leaders = lines
    points = view.pyramid.points
    inner = np.flatnonzero((np.abs(points[:, :2] - [12, 5.5]) < [10, 5]).all(1))
    ways = points[ends[inner, :2]] - points[inner, None]
    assert np.mean((np.sort(ways[..., 1], axis=1) == [-1, 1]).all(1)) > 0.99
    assert np.quantile(np.abs(ways[..., 0]), 0.99) < 0.15
    assert np.mean(leaders[inner] == inner) < 0.5 and (leaders[leaders] == leaders).all()


def test_rings_with_ever_wider_gaps_are_linked_outwards_too():
    radii = 1.8 / np.tan(np.radians(np.linspace(30, 5, 20)))  # of a LiDAR on flat ground
    radius, turn = (part.ravel() for part in np.meshgrid(radii, np.linspace(0, 2 * np.pi, 2000, endpoint=False)))
    points = np.c_[radius * np.cos(turn), radius * np.sin(turn), 0 * turn]
    points += np.random.default_rng(0).normal(0, 0.003, points.shape)
    view = View.of(Surface.of(torch.from_numpy(points))[0], None)
    points, ends = view.pyramid.points, view.link_ends(slice(0, len(points)))[0]
    ring = np.abs(np.linalg.norm(points, axis=1)[:, None] - radii).argmin(1)
    is_square = np.linalg.norm(points[ends] - points[:, None], axis=2) < 1.1 * np.diff(radii, append=0)[ring, None]
    is_outward = (ends >= 0) & (ring[ends] == ring[:, None] + 1) & is_square
    assert is_outward.any(1)[ring < 19].mean() > 0.99


def test_a_follower_s_surface_has_none_of_its_own_ends_noise(lines):
    view, table, leaders = lines
    points = view.pyramid.points
    starts, ends, judged, models = list_links(table, leaders, 0)
    along = np.arange(1, 5) / 8
    chords = np.outer(points[starts, 2], 1 - along) + np.outer(points[ends, 2], along)
    axes = torch.eye(3).repeat(len(judged), 1, 1)
    true_heights = -chords / np.linalg.norm(points[ends] - points[starts], axis=1, keepdims=True)
    answers = torch.from_numpy(true_heights[judged]).float()
    _, lengths, axes, heights = beside_models(points, starts, ends, judged, models, axes, answers)
    assert np.abs(chords + heights.numpy() * lengths.numpy()[:, None]).max() < 1e-6
    assert np.allclose(points[starts] + axes[:, 0].numpy() * lengths.numpy()[:, None], points[ends], atol=1e-5)
