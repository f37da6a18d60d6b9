"""The networks must keep computing the same function, or stored checkpoints change their meaning.

reference.npz holds the outputs of a separate, plain PyTorch implementation with the weights of `scramble`.
"""

import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from shapes import sphere

from pcup.models.local.network import LocalConfig, LocalPUGCN
from pcup.models.published.paper import PaperConfig, PaperPUGCN

POINTS = sphere(256) * [1, 0.7, 0.4]


def scramble(network):
    for name, tensor in network.state_dict().items():
        values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, tensor.shape)
        tensor.copy_(torch.tensor(values * (2 / tensor.shape[-1]) ** 0.5))
    return network.eval()


def assert_like_reference(name, output):
    with np.load(Path(__file__).with_name("reference.npz")) as reference:
        errors = np.linalg.norm(output.reshape(-1, 3).numpy() - reference[name], axis=1)
    assert np.quantile(errors, 0.95) < 1e-5


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("keep", [0, 1])
@torch.no_grad()
def test_local_network(keep, kernels, as_on_a_gpu):
    if not kernels:
        as_on_a_gpu()
    index = torch.tensor(KDTree(POINTS).query(POINTS, 31)[1][:, 1:])
    network = scramble(LocalPUGCN(LocalConfig()))
    assert_like_reference(f"local{keep}", network(torch.tensor(POINTS), index, torch.full((256, 1), float(keep))))


@torch.no_grad()
def test_paper_network():
    assert_like_reference("paper", scramble(PaperPUGCN(PaperConfig()))(torch.tensor(POINTS).float()[None]))
