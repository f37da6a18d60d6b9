from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import on_sphere
from scipy.spatial import KDTree

import pcup
from pcup import models
from pcup.models import grouping
from pcup.models.graph_layers import DynamicBlock, EdgeConv
from pcup.models.published.upsamplers import UPSAMPLERS, CloneGCN, Duplicate
from pcup.models.registry import build_network


def parameters(architecture, **settings):
    return sum(p.numel() for p in build_network(architecture, settings).parameters())


def test_sizes_follow_from_the_layer_lists():
    def layers(*widths):
        return sum((a + 1) * b for a, b in pairwise(widths))

    levels = layers(3, 32, 32, 64) + layers(67, 64, 64, 128) + layers(131, 128, 128, 256) + layers(259, 256, 256, 512)
    reducers = layers(128, 64) + layers(256, 64) + layers(512, 64)
    assert parameters("punet") == levels + reducers + 4 * layers(259, 256, 128) + layers(128, 64, 3)
    assert round(parameters("3pu", units=1, k=16), -2) == 76_200  # as in the published tables


@pytest.mark.parametrize(
    ("settings", "width"),
    [({}, 482), ({"blocks": 1}, 289), ({"global_pooling": False}, 480), ({"extractor": "dynamic"}, 264)],
)
def test_ablations_give_the_widths_of_the_paper(settings, width):
    network = build_network("pugcn-paper", settings)
    assert network.shuffle.outputs == width
    assert network(torch.rand(2, 64, 3)).shape == (2, 256, 3)


def test_dilation_reaches_further_in_the_first_layer():
    network, seen = build_network("pugcn-paper", {"first_dilation": 5}), []
    network.stem.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[1]))
    network(torch.linspace(0, 1, 128)[None, :, None].expand(1, 128, 3))
    assert seen[0][0].tolist() == list(range(1, 80, 5))


@pytest.mark.parametrize("count", [10, 300])
@pytest.mark.parametrize("architecture", ["punet", "3pu", "pugan"])
def test_the_pipeline_runs_every_architecture(architecture, count):
    dense = pcup.upsample(on_sphere(count), 4, model=build_network(architecture, {}).eval())
    assert dense.shape == (4 * count, 3)
    assert torch.from_numpy(dense).isfinite().all()


@pytest.mark.parametrize("ratio", [2, 4])
@pytest.mark.parametrize("name", UPSAMPLERS)
def test_upsamplers_give_each_point_distinct_children(name, ratio):
    torch.manual_seed(0)
    upsampler = UPSAMPLERS[name](20, ratio)
    children = upsampler(torch.randn(30, 20), torch.randint(30, (30, 5)))
    assert children.shape == (30, ratio, upsampler.outputs)
    assert all(len(siblings.unique(dim=0)) == ratio for siblings in children.detach())


def test_clones_are_one_layer_applied_again():
    upsampler, h, index = CloneGCN(20, 2), torch.randn(30, 20), torch.randint(30, (30, 5))
    torch.testing.assert_close(upsampler(h, index)[:, 1], upsampler.conv(upsampler.conv(h, index), index))


def test_duplicates_carry_the_papers_codes():
    torch.testing.assert_close(Duplicate(1, 2).codes, torch.tensor([[-0.2], [0.2]]))
    assert Duplicate(1, 6).codes.shape == (6, 2)
    assert Duplicate(1, 4).codes.abs().eq(0.2).all()


def test_edge_layers_equal_their_per_edge_definitions():
    torch.manual_seed(0)
    h, index = torch.randn(30, 8), torch.randint(30, (30, 5))
    own = h[:, None].expand(-1, 5, -1)
    pairs = torch.cat([own, h[index] - own], -1)
    conv = EdgeConv(8, 20)
    weight = torch.cat([conv.own.weight, conv.other.weight], 1)
    torch.testing.assert_close(conv(h, index), F.linear(pairs, weight, conv.own.bias).relu().amax(1))

    block = DynamicBlock(8, 6)
    weights, biases, edges = block.own.weight.chunk(3), block.own.bias.chunk(3), []
    for n, (rest, seen) in enumerate(zip([block.other, *block.dense], [pairs, None, None], strict=True)):
        inputs = torch.cat([own, *edges], -1) if seen is None else seen
        edges.append(F.linear(inputs, torch.cat([weights[n], rest.weight], 1), biases[n]))
        edges[n] = edges[n].relu() if n < 2 else edges[n]
    torch.testing.assert_close(block(h, index), torch.cat([*edges, own], -1).amax(1))


@pytest.mark.parametrize("kernels", [True, False])
@given(seed=st.integers(0, 99), size=st.integers(8, 80))
def test_grouping_on_either_device(kernels, seed, size):
    points = torch.rand(2, size, 3, generator=torch.Generator().manual_seed(seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(models.kernels, "has_kernels", lambda tensor: kernels)
        near = grouping.nearest_rows(points[:, :5], points, 4)
        far = grouping.farthest_rows(points, 5, torch.tensor([size, 6]))
        ball = grouping.ball_rows(points[:, :5], points, 0.3, 100)
    for patch, limit, found, picks, inside in zip(points, (size, 6), near, far, ball, strict=True):
        tree, expected = KDTree(patch), [0]
        assert found.tolist() == tree.query(patch[:5], 4)[1].tolist()
        assert [set(rows) for rows in inside.tolist()] == [set(rows) for rows in tree.query_ball_point(patch[:5], 0.3)]
        for _ in range(4):
            expected.append(int(KDTree(patch[expected]).query(patch[:limit])[0].argmax()))
        assert picks.tolist() == expected
