"""The two kinds of network that the pipeline can run."""

from typing import Any, ClassVar

from torch import Tensor, nn


class Network(nn.Module):
    """`Config` is a frozen dataclass of the architecture's settings, and the constructor's one argument."""

    architecture: ClassVar[str]
    Config: ClassVar[type]
    config: Any


class LocalNetwork(Network):
    """Works in each point's own frame, and so on patches of any size."""

    def forward(self, points: Tensor, index: Tensor, keep: Tensor) -> Tensor:
        """[N, 3] points and their [N, 30] neighbours -> [N, 4, 3] children.

        Where `keep` ([N, 1], 0 or 1) is set, child 0 is the point itself.
        """
        raise NotImplementedError


class BallNetwork(Network):
    """Works on small patches that are centred and scaled to the unit ball, as the published networks do."""

    patch_size: ClassVar[int] = 256

    def forward(self, patches: Tensor) -> Tensor:
        """[B, N, 3] -> [B, 4N, 3]."""
        raise NotImplementedError
