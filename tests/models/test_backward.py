"""The CPU kernels with gradients, against plain PyTorch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcup.models.checkpoint import load_model
from pcup.models.grouping import feature_neighbours
from pcup.models.kernels import backward
from pcup.models.kernels.aggregation import edge_pool
from pcup.models.kernels.norm import rms_norm


@given(st.integers(1, 40), st.integers(1, 12), st.sampled_from([16, 24, 50]), st.sampled_from([8, 16]))
def test_edge_max_and_its_gradients(points, k, channels, features):
    torch.manual_seed(points)
    index = torch.randint(points, (points, k))
    shapes = (points, 2 * channels), (points, k, features), (channels, features)
    nodes, edges, weight = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    plain = (nodes[:, :channels] + (nodes[:, channels:][index] + edges @ weight.T).amax(1)).relu()
    fused = backward.edge_max(nodes, index, edges, weight)
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(plain)
    for ours, theirs in zip(*(torch.autograd.grad(y, inputs, pull) for y in (fused, plain)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@given(st.integers(1, 40), st.integers(1, 12), st.sampled_from([16, 24, 50]))
def test_edge_pool_and_its_gradients(points, k, channels):
    torch.manual_seed(points)
    edges = torch.randn(points, k, 16)[:, torch.randint(k, (k,))]  # some repeat, as at the rim of a halo
    weight, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in ((channels, 16), (channels,))]
    hidden = (edges @ weight.T + bias).relu()
    plain, fused = torch.cat([hidden.amax(1), hidden.sum(1)]), torch.cat(edge_pool(edges, weight, bias))
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(plain)
    for ours, theirs in zip(*(torch.autograd.grad(y, inputs, pull) for y in (fused, plain)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


def test_edge_pool_takes_weights_in_bfloat16():
    torch.manual_seed(0)
    edges, weight, bias = (torch.randn(shape).bfloat16() for shape in ((5, 4, 16), (16, 16), (16,)))
    most, _ = edge_pool(edges, weight.requires_grad_(), bias)
    torch.testing.assert_close(most, torch.nn.functional.linear(edges, weight, bias).relu().amax(1))


@given(st.integers(1, 40), st.sampled_from([16, 24, 48]))
def test_the_norm_and_its_gradient(points, channels):
    torch.manual_seed(points)
    h, pull = torch.randn(points, channels, requires_grad=True), torch.randn(points, channels)
    fused, plain = rms_norm(h), torch.nn.functional.rms_norm(h, [channels], eps=1e-4)
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, h, pull) for y in (fused, plain)))


def test_a_tie_credits_one_neighbour_only():
    values = torch.ones(3, 16, requires_grad=True)
    backward.neighbour_max(values, torch.tensor([[2, 0, 1]])).sum().backward()
    assert values.grad.sum(1).tolist() == [0, 0, 16]


@pytest.mark.parametrize("name", ["pugcn-fast", "pugcn-paper"])
def test_whole_networks_get_the_gradients_of_the_gpu_code(name, as_on_a_gpu):
    torch.manual_seed(0)
    network, points = load_model(name), torch.randn(1, 100, 3) * torch.tensor([0.4, 0.4, 0.02])
    inputs = [points] if name == "pugcn-paper" else [points[0], feature_neighbours(points, 30), torch.ones(100, 1)]

    def gradient():
        parts = torch.autograd.grad(network(*inputs).mul(20).sin().sum(), list(network.parameters()))
        return torch.cat([part.flatten() for part in parts])

    fused = gradient()
    as_on_a_gpu()
    assert (fused - gradient()).norm() < 0.01 * fused.norm()
