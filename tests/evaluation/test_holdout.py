import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import grid, on_sphere
from scipy.spatial.distance import cdist

from pcup import PcupError
from pcup.evaluation.holdout import MIDPOINTS, NOTHING, hold_out, split
from pcup.evaluation.midpoint import midpoints


@given(st.floats(1.2, 8), st.integers(0, 2**32))
def test_no_hidden_point_has_a_twin_among_the_kept(ratio, seed):
    kept, hidden = split(np.tile(grid(12), (2, 1)), ratio, seed)
    assert len(kept) == round(144 / ratio) and len(kept) + len(hidden) == 144 and cdist(kept, hidden).min() > 0


def test_known_methods_on_a_plane():
    plane = np.c_[np.random.default_rng(0).random((800, 2)), np.zeros(800)]
    methods = {
        "oracle": lambda kept, count: plane,
        "lifted": lambda kept, count: np.r_[kept, plane + np.array([0, 0, 1e-3])],
    }
    result = hold_out(plane, methods)
    figures = {name: trial.figures for name, trial in result.trials.items()}
    untouched = cdist(result.hidden, result.kept).min(axis=1)
    assert figures[NOTHING] == pytest.approx(
        {"gap": untouched.mean(), "gap_p95": np.percentile(untouched, 95), "gap_ratio": 1}
    )
    assert list(figures["oracle"].values()) == pytest.approx(6 * [0])
    assert [figures["lifted"][name] for name in ("gap", "stray", "off_surface")] == pytest.approx(3 * [1e-3], rel=1e-2)
    assert figures[MIDPOINTS]["gap_ratio"] < 0.7 and figures[MIDPOINTS]["off_surface"] == result.roughness == 0


def test_points_on_a_curved_surface_are_not_off_it():
    def lifted(by):
        return lambda kept, count: (1 + by) * on_sphere(count + 1)

    trials = hold_out(on_sphere(2000), {"on": lifted(0), "above": lifted(0.01)}).trials
    assert trials["on"].figures["off_surface"] < 1e-4 < 1e-3 < trials[MIDPOINTS].figures["off_surface"]
    assert trials["above"].figures["off_surface"] == pytest.approx(0.01, rel=0.02)


def test_a_method_sees_only_the_kept_points():
    calls = []
    result = hold_out(on_sphere(300), {"spy": lambda kept, count: calls.append((kept, count)) or kept}, ratio=3)
    assert np.array_equal(calls[0][0], result.kept) and (len(result.kept), calls[0][1]) == (100, 300)


@pytest.mark.parametrize(("points", "ratio"), [(grid(5), 4), (np.ones((500, 3)), 4), (grid(20), 1), (grid(20), np.nan)])
def test_an_impossible_split_is_refused(points, ratio):
    with pytest.raises(PcupError, match="ratio"):
        split(points, ratio)


@given(st.integers(2, 60), st.floats(1, 16))
def test_midpoints_keep_the_input_and_reach_the_count(size, ratio):
    points = np.random.default_rng(size).random((size, 3))
    dense = midpoints(points, round(ratio * size))
    assert len(dense) == round(ratio * size) and np.array_equal(dense[:size], points) and np.isfinite(dense).all()


def test_midpoints_lie_halfway_between_measured_points():
    points = on_sphere(60)
    halfway = ((points[:, None] + points) / 2).reshape(-1, 3)
    dense = midpoints(points, 240)
    assert cdist(dense, halfway).min(axis=1).max() == 0 and len(np.unique(dense, axis=0)) == 240


def test_midpoints_of_a_line_are_distinct():
    line = np.arange(20.0)[:, None] * [1, 0, 0]
    assert len(np.unique(midpoints(line, 320), axis=0)) == 320
