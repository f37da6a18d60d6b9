import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from shapes import plain_fps, sphere

from pcup.geometry import fps
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface
from pcup.runtime.threads import thread_limit

LAYOUTS = {
    "cube": lambda random, n: random.random((n, 3)),
    "thousandfold": lambda random, n: random.normal(size=(n, 3)) * 1000 ** random.random((n, 1)),
    "ties": lambda random, n: random.integers(0, 4, (n, 3)).astype(float),
    "line": lambda random, n: random.random((n, 1)) * [1.0, 2, 0],
    "utm": lambda random, n: random.random((n, 3)) + np.array([5e5, 5e6, 100]),
}


def check_search(points, queries, k):
    tree = Tree(torch.tensor(points))
    rows, squares = (part.numpy() for part in tree.nearest(torch.tensor(queries), k))
    expected = KDTree(points).query(queries, k)[0].reshape(-1, k)
    np.testing.assert_allclose(np.sqrt(squares), expected, rtol=1e-9)
    np.testing.assert_allclose(np.linalg.norm(points[rows] - queries[:, None], axis=2), expected, rtol=1e-9)
    assert (np.diff(np.sort(rows), axis=1) > 0).all()
    assert sorted(tree.order.tolist()) == list(range(len(points)))


@given(st.sampled_from(list(LAYOUTS)), st.integers(1, 1500), st.integers(1, 300), st.integers(0, 99))
def test_search_agrees_with_scipy(layout, count, k, seed):
    points = LAYOUTS[layout](np.random.default_rng(seed), count + 50)
    check_search(points[:count], points[-200:], min(k, count))


def test_a_tree_built_on_two_threads_is_right():
    points = np.random.default_rng(0).random((150_000, 3))
    with thread_limit(2):
        check_search(points, points[:500], 8)


def check_fps(layout, seed, start, weighted, partly):
    random = np.random.default_rng(seed)
    points = LAYOUTS[layout](random, 600)
    options = {"first": seed}
    if start:
        options["gaps"] = KDTree(LAYOUTS[layout](random, 40)).query(points)[0] ** 2
    if weighted:
        options["weights"] = 10 ** random.uniform(-1, 1, 600)
    if partly:
        options["counted"] = random.random(600) < 0.7
    tensors = {name: value if name == "first" else torch.tensor(value) for name, value in options.items()}
    picks = fps.farthest(torch.tensor(points), 300, **tensors)
    np.testing.assert_array_equal(picks, plain_fps(points, 300, **options))


@given(st.sampled_from(["cube", "thousandfold", "line", "utm"]), st.integers(0, 99), *[st.booleans()] * 3)
def test_fps_is_exact(layout, seed, start, weighted, partly):
    check_fps(layout, seed, start, weighted, partly)


def test_fps_picks_no_row_twice_among_duplicates():
    points = torch.tensor(LAYOUTS["ties"](np.random.default_rng(0), 200))
    assert sorted(fps.farthest(points, 200).tolist()) == list(range(200))


@given(st.integers(0, 99))
def test_first_occurrences_agree_with_numpy(seed):
    random = np.random.default_rng(seed)
    points = random.integers(-3, 4, (400, 3)) * random.choice([-0.5, 0.5], (400, 3))  # -0.0 too
    expected = np.sort(np.unique(points + 0.0, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(np.flatnonzero(first_occurrences(points)), expected)


def test_a_crop_keeps_the_graph_of_its_core_and_stays_inside():
    surface, _ = Surface.of(torch.tensor(sphere(3000)))
    core = torch.arange(500, 900)
    piece, rows = surface.crop(core, (30, 30))
    assert torch.equal(rows[: len(core)].long(), core)
    assert len(rows.unique()) == len(rows) < 1500
    assert torch.equal(rows[piece.neighbours[: len(core)]], surface.neighbours[core])
    assert (rows[piece.neighbours][:, :, None] == surface.neighbours[rows][:, None]).any(-1).all()
