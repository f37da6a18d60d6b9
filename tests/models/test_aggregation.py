import numpy as np
import pytest
import torch

from pcup.models.kernels.aggregation import edge_max, edge_pool
from pcup.models.layers import Linear


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(("channels", "features"), [(8, 16), (16, 8), (24, 16), (96, 16)])
@torch.no_grad()
def test_edge_operations_match_numpy(channels, features, kernels, as_on_a_gpu):
    if not kernels:
        as_on_a_gpu()
    torch.manual_seed(0)
    nodes, weight, bias = torch.randn(77, 2 * channels), torch.randn(channels, features), torch.randn(channels)
    index, edges = torch.randint(77, (77, 30))[:, 2::3], torch.randn(77, 30, features)[:, 2::3]
    products = edges.numpy() @ weight.numpy().T
    own, other = np.split(nodes.numpy(), 2, 1)
    expected = np.maximum(own + (other[index] + products).max(1), 0)
    np.testing.assert_allclose(edge_max(nodes, index, edges, weight), expected, atol=1e-4)
    hidden = np.maximum(products + bias.numpy(), 0)
    np.testing.assert_allclose(edge_pool(edges, weight, bias), [hidden.max(1), hidden.sum(1)], atol=1e-4)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("added", [False, True])
@torch.no_grad()
def test_the_fused_linear_layer_matches_the_plain_one(relu, added):
    torch.manual_seed(0)
    layer, x, residual = Linear(19, 7, relu=relu), torch.randn(33, 19), torch.randn(33, 7)
    plain = x @ layer.weight.T + layer.bias
    expected = (plain.relu() if relu else plain) + added * residual
    torch.testing.assert_close(layer(x, residual=residual if added else None), expected)
