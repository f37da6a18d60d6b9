import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import grid, on_sphere
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pcup.models.checkpoint import load_model
from pcup.training import losses
from pcup.training.objective import Objective
from pcup.training.optimisers import orthogonalised
from pcup.training.recipe import Loss
from pcup.training.scanner import Batch


def batch(points):
    return torch.tensor(points, dtype=torch.float32)[None]


def flat(points):
    return batch(np.c_[points, np.tile([0, 0, 1], (len(points), 1))])


@given(st.integers(0, 99), st.integers(2, 60))
def test_chamfer_is_the_plain_sum(seed, count):
    a, b = np.random.default_rng(seed).random((2, count, 3))
    squares = cdist(a, b) ** 2
    assert losses.chamfer(batch(a), batch(b)) == pytest.approx(squares.min(0).mean() + squares.min(1).mean(), rel=1e-4)


def test_modified_chamfer_drops_an_outlier_but_counts_it():
    target = grid(10)
    dense = np.r_[np.add(target, [0, 0, 0.01]), [[0, 0, 5]]]
    assert losses.chamfer(batch(dense), batch(target), cutoff=5) == pytest.approx(1e-4 * (1 + 100 / 101), rel=1e-3)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("squeeze", [1, 0.3])
def test_earth_movers_is_near_the_optimal_matching(squared, squeeze):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-0.7, 0.7, (2, 256, 3)) * [1, 1, 0.05]
    cost = cdist(squeeze * a, b) ** (1 + squared)
    exact = cost[linear_sum_assignment(cost)].mean()
    assert losses.earth_movers(batch(squeeze * a), batch(b), squared) == pytest.approx(exact, rel=0.08)


def test_repulsion_on_a_ring():
    """Each point's four nearest are one and two steps away."""
    turn = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    ring, d = batch(np.c_[np.cos(turn), np.sin(turn), 0 * turn]), 2 * np.sin(turn[1:3] / 2)
    assert losses.repulsion(ring) == pytest.approx(np.maximum(0, 0.001 - d**2).mean(), rel=1e-3)
    assert losses.repulsion(ring, "gaussian") == pytest.approx((0.07 - d * np.exp(-(d**2) / 0.0009)).mean(), rel=1e-3)


def test_uniform_loss_prefers_an_even_disk():
    even = (grid(32) - [0.5, 0.5, 0]) * math.sqrt(math.pi)
    random = np.random.default_rng(0).uniform(-0.5, 0.5, (1024, 3)) * [1, 1, 0] * math.sqrt(math.pi)
    assert losses.uniform(batch(even)) < 0.1 * losses.uniform(batch(random))
    lumps = batch(np.repeat(even[::4], 4, 0)).requires_grad_()
    losses.uniform(lumps).backward()
    assert lumps.grad.isfinite().all()


def test_surface_loss_of_a_lifted_plane():
    """Every point is 0.1 input spacings, so 0.2 output spacings, above its foot."""
    points = 10 * grid(12)
    loss = losses.surface_loss(batch(np.add(points, [0, 0, 0.1])), flat(points), height_weight=2)
    gap = 4 * math.log1p(0.01)
    assert loss == pytest.approx(gap + 0.7 * 0.04 + 2 * 0.2 + 0.02 * (gap**0.5 + 0.2), rel=1e-3)


@pytest.mark.parametrize(("lift", "added"), [(0.3, (4 * math.log1p(0.09)) ** 2), (5, 9)])
def test_wide_gaps_cost_more_up_to_a_limit(lift, added):
    dense, surface = batch(np.add(10 * grid(12), [0, 0, lift])), flat(10 * grid(12))
    plain, strict = (losses.surface_loss(dense, surface, 1, weight) for weight in (0, 0.5))
    assert strict - plain == pytest.approx(0.5 * added, rel=1e-3)


@pytest.mark.parametrize(("shift", "past"), [([0.1, 0, 0], 0), ([0, 0, 0.4], 0), ([0.3, 0, 0.2], 0.6 - 0.35)])
def test_only_a_step_along_the_surface_and_off_its_samples_is_an_overshoot(shift, past):
    dense, surface = batch(np.add(20 * grid(12), shift)), flat(20 * grid(12))
    plain, strict = (losses.surface_loss(dense, surface, 1, overshoot_weight=weight) for weight in (0, 2))
    assert strict - plain == pytest.approx(2 * past, abs=1e-4)


@pytest.mark.parametrize(("is_even", "keep", "added"), [(False, 1, 0), (True, 1, 2), (False, 0, 3), (True, 0, 5)])
def test_height_counts_more_in_even_and_in_denoised_patches(is_even, keep, added):
    points = 10 * grid(12)
    patch = Batch(batch(points), None, batch(keep), torch.tensor([is_even]), batch(1), flat(points), batch(points))
    dense, network = batch(np.add(points, [0, 0, 0.1])), load_model("pugcn-fast")
    plain, strict = (
        Objective(network, Loss(surface=1, **weights)).terms(dense, patch)["surface"]
        for weights in ({}, {"even_height": 2, "denoised_height": 3})
    )
    assert strict - plain == pytest.approx(added * 0.2, abs=1e-3)


def test_the_gpu_code_finds_the_same_points(as_on_a_gpu):
    sphere = on_sphere(2000)
    points, queries = batch(sphere), batch(on_sphere(300) * 1.002)
    found = [losses.closest(queries, points), losses.closest(queries, points, points)]
    as_on_a_gpu()
    assert torch.equal(losses.closest(queries, points), found[0])
    assert torch.equal(losses.closest(queries, points, points), found[1])


def test_muon_keeps_directions_and_levels_singular_values():
    matrix = torch.randn(1, 20, 50, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 20)[:, None]
    u, _, v = torch.linalg.svd(matrix[0], full_matrices=False)
    torch.testing.assert_close(u.T @ orthogonalised(matrix, torch.float32)[0] @ v.T, torch.eye(20), atol=0.35, rtol=0)
