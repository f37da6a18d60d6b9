"""No coordinates make a kernel run on for ever, or an output row non-finite."""

import faulthandler

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import sweep
from shapes import grid, sphere

import pcup
from pcup.geometry.fps import farthest
from pcup.geometry.neighbours import Tree

EXTREMES = [np.nan, np.inf, -np.inf, 1.797e308, -1.797e308, 1e200, -3.4e38, 9e29, -1e20, 1e-20, 1e-200, 5e-324, 0.0]
SHAPES = {"sphere": sphere(150), "sheet": grid(12, 12), "rings": sweep(600).xyz, "few": sphere(8)}


@pytest.fixture(autouse=True)
def deadline():
    """A kernel that hangs can't be interrupted, so this ends the test run instead."""
    faulthandler.dump_traceback_later(600, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@st.composite
def extreme_clouds(draw):
    random = np.random.default_rng(draw(st.integers(0, 999)))
    xyz = SHAPES[draw(st.sampled_from(list(SHAPES)))] * 10.0 ** draw(st.sampled_from([0, 0, -300, -40, -22, 15, 27]))
    for _ in range(draw(st.integers(0, 3))):
        rows = random.random(len(xyz)) < draw(st.sampled_from([0.02, 0.3, 0.9]))
        value, axes = draw(st.sampled_from(EXTREMES)), draw(st.sampled_from([[0], [2], [0, 1, 2]]))
        spread = random.random((rows.sum(), len(axes))) if draw(st.booleans()) else 1
        xyz[np.ix_(rows, axes)] = value * spread
    return xyz


@given(extreme_clouds(), st.sampled_from(EXTREMES), st.sampled_from(EXTREMES))
def test_search_and_sampling_end_with_valid_rows(xyz, gap, weight):
    points, half = torch.tensor(xyz), torch.arange(len(xyz)) % 2 == 0
    rows = Tree(points).nearest(points, 5)[0]
    assert 0 <= rows.min() <= rows.max() < len(xyz) and (rows.sort().values.diff() > 0).all()
    gaps, weights = (points[:, 0].masked_fill(half, value) for value in (gap, weight))
    picks = farthest(points, int(half.sum()), gaps=gaps, weights=weights, counted=half)
    assert picks.sort().values.tolist() == half.nonzero()[:, 0].tolist()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=120)
@given(extreme_clouds(), st.sampled_from([1.5, 4, 8]), st.sets(st.sampled_from(["even", "denoise", "normals"])))
def test_every_output_row_is_finite(xyz, ratio, flags):
    cloud = pcup.Cloud(xyz, {"intensity": np.linspace(0, 1, len(xyz))})
    try:
        dense = pcup.upsample(cloud, ratio, model="pugcn-fast", crs="none", **dict.fromkeys(flags, True))
    except pcup.PcupError as error:
        assert "no valid points" in str(error) or "at least 2 distinct" in str(error)
        return
    assert all(np.isfinite(values).all() for values in (dense.xyz, *dense.fields.values()))


@pytest.mark.parametrize("height", [-3.402823466e38, 1.70141e38, -9999, -32768, -99999, np.float32(-9999.9), 65535])
@pytest.mark.parametrize("options", [{}, {"ratio": 3}, {"even": True}])
def test_no_data_heights_are_dropped(height, options):
    xyz = grid(15, 15, 50) + np.array([5e5, 4.1e6, 0])
    marked = xyz.copy()
    marked[40:60, 2] = height
    expected = pcup.upsample(np.delete(xyz, slice(40, 60), 0), model="pugcn-fast", **options)
    np.testing.assert_array_equal(pcup.upsample(marked, model="pugcn-fast", **options), expected)


def test_such_a_number_among_like_heights_is_a_height():
    seabed = grid(15, 15) + np.array([0, 0, -10_005]) + np.arange(225)[:, None] // 15 * [0, 0, 1]
    assert (seabed[:, 2] == -9999).sum() == 15
    assert len(pcup.upsample(seabed, model="pugcn-fast")) == 900
