"""The two kinds of network that the pipeline can run."""

from typing import Any, ClassVar

from torch import Tensor, nn

RATIO_PER_PASS = 4  # points that one pass of a network makes from each
ARCHITECTURES: dict[str, type[Network]] = {}


class Network(nn.Module):
    """A subclass that names its `architecture` can be trained, saved and loaded under that name.

    `Config` is a frozen dataclass of the architecture's settings, and the constructor's one argument.
    `recipe` holds the training settings in which it departs from the defaults, as a TOML file would give them.
    """

    architecture: ClassVar[str]
    Config: ClassVar[type]
    recipe: ClassVar[dict[str, Any]] = {}
    suits_bfloat16: ClassVar[bool] = False  # whether `layers.in_bfloat16` may convert it
    config: Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "architecture" in vars(cls):
            ARCHITECTURES[cls.architecture] = cls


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
    recipe: ClassVar[dict[str, Any]] = {  # what the papers' recipes share
        "epochs": 100,
        "batch_size": 28,
        "patch_size": patch_size,
        "optimiser": "adam",
        "learning_rate": 1e-3,
        "warmup_steps": 0,
        "decay": 0.0,
        "scaling": 0.2,
        "loss": {"chamfer": 1.0},
        "scanner": {
            **dict.fromkeys(("lines", "raster", "one_sided", "holes", "wires", "outliers", "ranging"), 0.0),
            **{"even": 0.5, "random": 0.5, "noise": 1.0, "least_noise": 0.09, "most_noise": 0.09},
        },
    }
    stages = 1  # a network with more is trained progressively, through `up_to`

    def forward(self, patches: Tensor) -> Tensor:
        """[B, N, 3] -> [B, 4N, 3]."""
        raise NotImplementedError

    def up_to(self, patches: Tensor, stage: int) -> Tensor:
        """The output of the first `stage` stages."""
        return self(patches)
