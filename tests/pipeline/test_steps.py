"""What single steps do for the result, in cases where leaving the step out would show."""

import numpy as np
import pytest
import torch
from shapes import distances, gaps, grid, sphere

import pcup
from pcup.geometry.fps import follow_density
from pcup.pipeline.steps import regions


def mixed_sheets():
    """Two sheets side by side, one with nine times the density of the other."""
    return np.r_[grid(24, 24) / 3 - [9, 0, 0], grid(24, 24)]


@pytest.mark.parametrize("ratio", [1.5, 2.5, 4.2, 4.8])
def test_a_dense_part_and_a_sparse_one_grow_alike(ratio):
    xyz = mixed_sheets()
    new = pcup.upsample(xyz, ratio, model="pugcn-fast")[len(xyz) :]
    assert (new[:, 0] < -0.7).mean() == pytest.approx(0.5, abs=0.06)


def test_fps_measures_gaps_in_the_local_spacing():
    candidates = torch.from_numpy(mixed_sheets())
    spacing = torch.where(candidates[:, 0] < -0.7, 1 / 3, 1.0).double()
    picks = follow_density(candidates, 200, None, torch.arange(1152), spacing, torch.ones(1152).double())
    assert int((picks < 576).sum()) == pytest.approx(100, abs=10)


def test_new_points_keep_their_distance_across_the_borders_of_regions(monkeypatch):
    xyz = sphere(4000)
    whole = gaps(pcup.upsample(xyz, 2, model="pugcn-fast", even=True))
    monkeypatch.setattr(regions, "REGION_POINTS", 300)
    cut = gaps(pcup.upsample(xyz, 2, model="pugcn-fast", even=True))
    assert np.quantile(cut, 0.01) > 0.9 * np.quantile(whole, 0.01)


def test_the_largest_gap_is_in_the_unit_of_the_heights():
    feet = 20 * sphere(600)
    xyz = feet * [0.3048, 0.3048, 1] + [500_000, 4_000_000, 0]
    dense = pcup.upsample(pcup.Cloud(xyz, metadata={"crs": "EPSG:32610+8228"}), max_gap=1)  # metres across, feet up
    assert 0.9 < distances((dense.xyz - [500_000, 4_000_000, 0]) / [0.3048, 0.3048, 1], feet).max() <= 1


def test_the_two_faces_of_a_thin_wall_keep_their_own_normals():
    front, back = grid(20, 20), grid(20, 20, -0.1) + np.array([0.4, 0.4, 0])
    normals = np.repeat([[0.6, 0, 0.8], [0.6, 0, -0.8]], 400, 0)
    dense = pcup.upsample(np.c_[np.r_[front, back], normals], model="pugcn-fast")
    np.testing.assert_allclose(np.abs(dense[:, 3:]), np.tile([0.6, 0, 0.8], (3200, 1)), atol=1e-5)
