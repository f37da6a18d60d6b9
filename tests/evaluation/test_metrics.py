import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import cube, grid, on_sphere, square
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import pcup
from pcup.evaluation.metrics import Settings, mean_figures, measure
from pcup.evaluation.nearest import Tree

seeds, sizes = st.integers(0, 2**32), st.integers(2, 200)


def in_ball(points, like):
    return (points - like.mean(0)) / np.linalg.norm(like - like.mean(0), axis=1).max()


@given(seeds, sizes, sizes)
def test_against_all_pairs(seed, n, m):
    rng = np.random.default_rng(seed)
    pred, truth = 3 * rng.random((n, 3)), rng.normal(size=(m, 3))
    apart = cdist(in_ball(pred, pred), in_ball(truth, truth), "sqeuclidean")
    shared, plain = cdist(in_ball(pred, truth), in_ball(truth, truth), "sqeuclidean"), cdist(pred, truth)
    paper, world = pcup.evaluate(pred, truth), pcup.evaluate(pred, truth, units="world")
    assert paper["cd"] == pytest.approx(1e3 * (apart.min(0).mean() + apart.min(1).mean()))
    assert paper["hd"] == pytest.approx(1e3 * (apart.min(0).max() + apart.min(1).max()))
    assert paper["cd_shared"] == pytest.approx(1e3 * (shared.min(0).mean() + shared.min(1).mean()))
    assert world["hd"] == pytest.approx(max(plain.min(0).max(), plain.min(1).max()))
    assert (world["accuracy"], world["completeness"]) == pytest.approx((plain.min(1).mean(), plain.min(0).mean()))
    assert world["cd"] == pytest.approx((plain.min(0).mean() + plain.min(1).mean()) / 2)


@given(seeds)
def test_paper_figures_ignore_the_frame_that_both_clouds_share(seed):
    rng = np.random.default_rng(seed)
    pred, truth = rng.random((2, 80, 3))
    turn = Rotation.from_rotvec(rng.normal(size=3))
    moved = (40 * turn.apply(points) + [5e5, 5e6, 100] for points in (pred, truth))
    assert pcup.evaluate(*moved) == pytest.approx(pcup.evaluate(pred, truth), rel=1e-7)


@given(seeds, st.integers(1, 700), st.integers(1, 700), st.sampled_from([0, 1, 1000]))
def test_nearest_distances_with_ties_repeats_and_shifts(seed, n, m, shift):
    rng = np.random.default_rng(seed)
    points, queries = rng.integers(0, [9, 9, 2], (n, 3)) / 1.0, rng.integers(0, 18, (m, 3)) / 2 + shift
    assert np.array_equal(np.sort(Tree(points).order), np.arange(n))
    assert Tree(points).distances(Tree(queries)) == pytest.approx(cdist(queries, points).min(axis=1))


def test_nearest_distances_over_several_blocks():
    points, queries = np.random.default_rng(0).random((2, 40_000, 3))
    assert Tree(points).distances(Tree(queries)) == pytest.approx(KDTree(points).query(queries)[0])


def test_only_the_shared_frame_sees_a_wrong_scale():
    sphere = np.r_[on_sphere(200), -on_sphere(200)]
    figures = pcup.evaluate(pcup.Cloud(1.02 * sphere), sphere)
    assert figures == pytest.approx({"cd": 0, "hd": 0, "cd_shared": 2e3 * 0.02**2, "fscore": 0}, abs=1e-9)
    assert pcup.evaluate(1.009 * sphere, sphere)["fscore"] == 1


def test_fscore_of_a_half():
    truth = grid(10)
    figures = pcup.evaluate(truth[:50] + np.array([0, 0, 0.04]), truth, units="world", threshold=0.05)
    assert figures["fscore"] == pytest.approx(2 * 1 * 0.5 / (1 + 0.5))


@pytest.mark.parametrize("origin", [0, 5e6])
def test_p2f_to_a_face_an_edge_a_corner_and_from_inside(origin):
    vertices, triangles = cube()
    points = origin + np.array([[0.1, 0.2, 0.7], [0.8, 0.9, 0], [1.5, 2.5, 2.5], [0, 0.4, 0]])
    measured = measure(points, None, (vertices + origin, triangles), Settings("world"))
    assert measured.errors == pytest.approx([0.2, 0.5, 3, 0.1])
    figures = pcup.evaluate(points, mesh=(vertices + origin, triangles))
    assert (figures["p2f"], figures["p2f_std"]) == pytest.approx((950, np.std([200, 500, 3000, 100])))


def test_a_mesh_is_sampled_to_the_predicted_count():
    first, again, other = (measure(grid(9), None, square(), Settings(seed=seed)) for seed in (0, 0, 1))
    assert first.truth.shape == (81, 3) and first.figures == again.figures != other.figures


def test_the_mean_weighs_shapes_equally_but_pools_p2f():
    heights = np.random.default_rng(0).random(25 + 100)
    clouds = np.split(np.c_[np.r_[grid(5), grid(10)][:, :2], heights], [25])
    rows = [pcup.evaluate(points, mesh=square(), units="world") for points in clouds]
    mean = mean_figures(rows, [25, 100])
    assert (mean["p2f"], mean["p2f_std"]) == pytest.approx((heights.mean(), heights.std()))
    assert mean["cd"] == pytest.approx((rows[0]["cd"] + rows[1]["cd"]) / 2)
    assert np.isnan(mean_figures([rows[0], pcup.evaluate(*clouds, units="world")], [25, 25])["p2f"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pred": np.empty((0, 3))}, "no points"),
        ({"pred": np.r_[grid(2), [[np.nan, 0, 0]]]}, "NaN"),
        ({"pred": np.ones((4, 2))}, "shape"),
        ({"pred": np.full((3, 3), 0.1)}, "single point"),
        ({"gt": None}, "nothing to compare"),
        ({"mesh": (grid(2), np.array([[0, 1, 4]]))}, "missing vertices"),
        ({"mesh": (grid(2), np.empty((0, 3), int))}, "needs triangles"),
        ({"uniformity": True}, "mesh"),
        ({"units": "metres"}, "units"),
        ({"threshold": np.nan}, "threshold"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(pcup.PcupError, match=cause):
        pcup.evaluate(**{"pred": grid(3), "gt": grid(4), **arguments})
