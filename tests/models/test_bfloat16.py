"""The kernels for processors that multiply bfloat16, against PyTorch in float32."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from shapes import gaps, off_sphere, sphere

from pcup.geometry.surface import Surface
from pcup.models import kernels
from pcup.models.checkpoint import load_model
from pcup.models.kernels.aggregation import edge_max
from pcup.models.kernels.norm import rms_norm
from pcup.models.layers import Linear, in_bfloat16
from pcup.models.local.features import build_graph

pytestmark = pytest.mark.skipif(not kernels.has_bfloat16(), reason="this processor lacks AVX512-BF16")
ROUNDING = {"rtol": 2**-8, "atol": 1e-4}


def numbers(*shape):
    """That bfloat16 holds exactly."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).bfloat16().float()


@given(
    st.integers(0, 40),
    st.lists(st.integers(1, 50), min_size=1, max_size=5),
    st.sampled_from([1, 3, 16, 24, 32, 48, 80, 192]),
    st.booleans(),
    st.booleans(),
)
def test_a_linear_layer(rows, widths, outputs, relu, has_residual):
    layer, parts = Linear(sum(widths), outputs, relu=relu).bfloat16().float(), [numbers(rows, n) for n in widths]
    residual = numbers(rows, outputs) if has_residual else None
    expected = F.linear(torch.cat(parts, 1), layer.weight, layer.bias).detach()
    expected = (expected.relu() if relu else expected) + (residual if has_residual else 0)
    found = in_bfloat16(layer)(*parts, residual=residual)
    assert found.dtype == (torch.float if outputs < 16 else torch.bfloat16)
    torch.testing.assert_close(found.float(), expected, **ROUNDING)


@pytest.mark.parametrize(("channels", "features"), [(24, 16), (48, 8)])
def test_edge_aggregation(channels, features):
    nodes, edges, weight = numbers(50, 2 * channels), numbers(50, 10, features), numbers(channels, features)
    index = torch.randint(50, (50, 10), generator=torch.Generator().manual_seed(0))
    expected = (nodes[:, :channels] + (nodes[index, channels:] + edges @ weight.T).amax(1)).relu()
    found = edge_max(nodes.bfloat16(), index, edges.bfloat16(), weight.bfloat16())
    torch.testing.assert_close(found.float(), expected, **ROUNDING)


def test_the_norm_and_the_edges_features():
    h, (surface, _) = numbers(20, 48), Surface.of(torch.from_numpy(sphere(200)))
    torch.testing.assert_close(rms_norm(h.bfloat16()).float(), F.rms_norm(h, [48], eps=1e-4), **ROUNDING)
    exact, rounded = (build_graph(*surface[:2], dtype).edges.float() for dtype in (torch.float, torch.bfloat16))
    torch.testing.assert_close(rounded, exact, **ROUNDING)


@pytest.mark.parametrize("name", ["pugcn", "pugcn-fast"])
@torch.no_grad()
def test_children_hardly_move_and_lie_as_near_to_the_surface(name):
    network, (surface, _) = load_model(name), Surface.of(torch.from_numpy(sphere(2000)))
    inputs = *surface[:2], torch.ones(2000, 1)
    exact, rounded = (each(*inputs).view(-1, 3).numpy() for each in (network, in_bfloat16(network)))
    assert 0 < np.linalg.norm(rounded - exact, axis=1).mean() < 0.01 * gaps(sphere(2000)).mean()
    assert off_sphere(rounded).mean() < 1.02 * off_sphere(exact).mean()
    assert next(network.parameters()).dtype == torch.float
