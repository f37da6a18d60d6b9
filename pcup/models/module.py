"""`pcup.load_model`: an upsampling network as an ordinary module, for other people's pipelines."""

from pathlib import Path

import torch
from torch import Tensor, nn

from pcup.errors import PcupError
from pcup.geometry.surface import NEIGHBOURS
from pcup.models import checkpoint
from pcup.models.bundled import DEFAULT
from pcup.models.grouping import feature_neighbours
from pcup.models.network import RATIO_PER_PASS, BallNetwork, LocalNetwork

JITTER = 1e-6  # of the radius. It parts repeated points, around which a frame would have no finite gradient


class Upsampler(nn.Module):
    """[B, N, 3] -> [B, 4N, 3], in the input's type, units and place. There is no judge, and no resampling."""

    def __init__(self, network: LocalNetwork | BallNetwork, denoise: bool):
        super().__init__()
        self.network, self.denoise = network, denoise

    def forward(self, points: Tensor) -> Tensor:
        if points.ndim != 3 or points.shape[2] != 3 or points.shape[1] < 2 or not points.is_floating_point():
            raise PcupError(f"points must be floats of the shape [B, N, 3] with N above 1, not {list(points.shape)}")
        exact = points.to(torch.promote_types(points.dtype, torch.float))
        centre = exact.mean(1, keepdim=True)
        radius = (exact - centre).norm(dim=-1, keepdim=True).amax(1, keepdim=True).clamp_min(1e-12)
        dense = (centre + radius * self._in_unit_ball(((exact - centre) / radius).float())).to(points.dtype)
        return torch.cat([points, dense[:, points.shape[1] :]], 1) if self.keeps_points else dense

    @property
    def keeps_points(self) -> bool:
        return isinstance(self.network, LocalNetwork) and not self.denoise

    def _in_unit_ball(self, points: Tensor) -> Tensor:
        if isinstance(self.network, BallNetwork):
            return self._run(points)
        batch, count, _ = points.shape
        turns = torch.arange(3 * count, dtype=torch.float, device=points.device).view(count, 3)
        points = points + JITTER * (turns * turns.remainder(7).add(1)).sin()
        keep = points.new_full((batch * count, 1), self.keeps_points)
        children = self._run(points.flatten(0, 1), feature_neighbours(points, NEIGHBOURS), keep)
        return children.view(batch, count, RATIO_PER_PASS, 3).transpose(1, 2).flatten(1, 2)

    def _run(self, *inputs: Tensor) -> Tensor:
        """The networks work in float32, whatever type their weights have been given."""
        tensors = {**dict(self.network.named_parameters()), **dict(self.network.named_buffers())}
        converted = {name: tensor.float() for name, tensor in tensors.items() if tensor.dtype != torch.float}
        output: Tensor = torch.func.functional_call(self.network, converted, inputs)
        return output


def load_model(name: str | Path = DEFAULT, *, denoise: bool = False) -> Upsampler:
    """A bundled model or a checkpoint as a `torch.nn.Module` from [B, N, 3] to [B, 4N, 3], on the CPU.

    Each call gives weights of its own, which can be trained. The first N points of the result are the input's, unless
    `denoise` is set or the network is one of the published ones, which regenerate every point.
    """
    network = checkpoint.load_model(name)
    if not isinstance(network, LocalNetwork | BallNetwork):
        raise PcupError(f"{name}: holds a judge, and no upsampling network")
    return Upsampler(network, denoise).eval()
