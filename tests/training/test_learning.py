"""Every architecture and every upsampler learns, and so does a network from outside the package."""

from dataclasses import dataclass

import pytest
import torch
from shapes import sphere

import pcup
from pcup.models.checkpoint import load_checkpoint, load_model
from pcup.models.graph_layers import EdgeConv, mlp
from pcup.models.grouping import feature_neighbours
from pcup.models.network import BallNetwork
from pcup.models.published.upsamplers import UPSAMPLERS

NARROW = {"pugcn-paper": {"blocks": 0}, "punet": {}, "3pu": {"k": 8}}


def learned(meshes, folder, small, steps=24, **settings):
    """The validation CD after training, as a share of that before."""
    settings = small | {"validations": 1, "pool_reuse": 100, "decay": 0.5} | settings
    record = pcup.train(meshes, folder, from_scratch=True, steps=steps, **settings)
    return record.after["cd"] / record.before["cd"]


@pytest.mark.parametrize("upsampler", UPSAMPLERS)
@pytest.mark.parametrize("arch", NARROW)
def test_each_upsampler_in_each_network(meshes, tmp_path, small, arch, upsampler):
    network = NARROW[arch] | {"upsampler": upsampler}
    steps = 120 if (arch, upsampler) == ("pugcn-paper", "duplicate") else 16  # there the copies start all but equal
    assert learned(meshes, tmp_path, small, steps, arch=arch, network=network, learning_rate=3e-3) < 0.95
    assert load_model(tmp_path / "best.safetensors").config.upsampler == upsampler


@pytest.mark.parametrize(
    ("arch", "network"),
    [("pugcn", {"width": 32, "blocks": 1}), ("pugcn-paper", {}), ("pugan", {}), ("pugan", {"baseline": True})],
)
def test_each_architecture_under_its_own_losses(meshes, tmp_path, small, arch, network):
    assert learned(meshes, tmp_path, small, arch=arch, network=network) < 0.95


def test_a_pupil_comes_nearer_to_its_teacher(meshes, tmp_path, small):
    settings = small | {"network": {"width": 32, "blocks": 1}, "teacher": "pugcn", "loss": {"teacher": 5}}
    points, apart = torch.from_numpy(sphere(200))[None].float(), []
    for weight in (5, 1e-6):
        pcup.train(meshes, tmp_path / str(weight), steps=150, **settings | {"loss": {"teacher": weight}})
        pupil = pcup.load_model(tmp_path / str(weight) / "last.safetensors")
        apart.append((pupil(points) - pcup.load_model("pugcn")(points)).norm(dim=-1).mean())
    assert apart[0] < 0.9 * apart[1]
    with pytest.raises(pcup.PcupError, match="local frames"):
        pcup.train(meshes, tmp_path / "other", steps=1, **settings | {"teacher": "pugcn-paper"})


def test_the_discriminator_learns_beside_any_network(meshes, tmp_path, small):
    settings = small | {"network": {"blocks": 0}, "loss": {"adversarial": 1e-3, "uniform": 1}, "learning_rate": 5e-3}
    log = pcup.train(meshes, tmp_path, arch="pugcn-paper", steps=12, **settings).log
    judged = [row["discriminator"] for row in log if "discriminator" in row]
    assert len(judged) == 6  # every second step
    assert judged[-1] < judged[0]
    assert log[-1]["uniform"] > 0


def test_3pu_trains_its_first_unit_alone_at_first(meshes, tmp_path, small):
    pcup.train(meshes, tmp_path, arch="3pu", steps=6, network={"k": 8}, **small)
    steps = [int(v) for k, v in load_checkpoint(tmp_path / "last.safetensors")[2].items() if k.endswith("/step")]
    assert (steps.count(6), steps.count(3)) == (len(steps) / 2, len(steps) / 2)


@dataclass(frozen=True)
class TinyConfig:
    width: int = 32


class Tiny(BallNetwork):
    architecture = "tiny"
    Config = TinyConfig

    def __init__(self, config):
        super().__init__()
        self.config = config
        self.conv, self.offsets = EdgeConv(3, config.width), mlp(config.width, 64, 12, last_relu=False)

    def forward(self, patches):
        h = self.conv(patches.flatten(0, 1), feature_neighbours(patches, 16))
        return (patches[:, :, None] + self.offsets(h).view(len(patches), -1, 4, 3)).flatten(1, 2)


def test_a_network_of_ones_own(meshes, tmp_path, small):
    assert learned(meshes, tmp_path, small, arch="tiny", network={"width": 48}) < 0.9
    assert pcup.upsample(torch.rand(300, 3), 4, model=tmp_path / "best.safetensors").shape == (1200, 3)


def test_the_best_weights_name_no_folder_of_their_maker(meshes, tmp_path, small):
    (private := tmp_path / "private").mkdir()
    pcup.train(meshes, private / "first", steps=1, **small | {"network": {"width": 32, "blocks": 1}})
    start = str(private / "first/last.safetensors")
    settings = small | {"from_scratch": False, "model": start, "teacher": start, "loss": {"teacher": 1}}
    pcup.train(meshes, private / "second", steps=1, **settings)
    pcup.train(meshes, tmp_path / "third", steps=1, **settings | {"model": str(private / "second/last.safetensors")})
    stored = (tmp_path / "third/best.safetensors").read_bytes()
    assert b"last.safetensors" in stored and b"private" not in stored
