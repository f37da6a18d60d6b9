"""What every kind of training has: a network, its optimisers, the learning rate's schedule and a state to save."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from pcup.models.network import Network
from pcup.training.dataset import Dataset
from pcup.training.optimisers import make_optimisers
from pcup.training.recipe import Recipe
from pcup.training.record import Figures


def native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Learner(ABC):
    def __init__(self, network: Network, recipe: Recipe, device: torch.device):
        self.network, self.device, self.recipe = network.to(device).train(), device, recipe
        self.bfloat16 = native_bfloat16(device) if recipe.precision == "auto" else recipe.precision == "bfloat16"
        self.rate = torch.zeros((), dtype=torch.float, device=device)
        self.dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.weights: list[Tensor] = list(network.parameters())
        self.optimisers = make_optimisers(recipe.optimiser, self.weights, self.rate, self.dtype)
        self.rivals: list[Tensor] = []  # a discriminator's weights

    @abstractmethod
    def batches(self, data: Dataset, first_step: int) -> Iterator[Any]:
        """Without end. Each depends only on the recipe, the data and its step."""

    @abstractmethod
    def validation(self, data: Dataset) -> Callable[[], Figures]:
        """A function that measures the network as it then is, always on the same held-out data."""

    @abstractmethod
    def step(self, batch: Any, number: int, progress: float) -> dict[str, Tensor]:
        """Takes step `number`, with the share `progress` of the run behind it, and returns the loss's terms."""

    def set_rate(self, number: int, progress: float) -> None:
        rising = (number + 1) / max(1, self.recipe.warmup_steps)
        falling = 0.01 + (1 - progress) / self.recipe.decay if self.recipe.decay else 1
        self.rate.fill_(self.recipe.learning_rate * min(1, rising, falling))

    def descend(self, optimisers: Iterable[torch.optim.Optimizer]) -> None:
        """Applies the weights' gradients."""
        for weight in self.weights + self.rivals:
            if weight.grad is not None:
                weight.grad.nan_to_num_(0, 0, 0)  # one degenerate patch must not end the run
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        for optimiser in optimisers:
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        """Everything but the network's weights."""
        state = {f"discriminator/{number}": weight for number, weight in enumerate(self.rivals)}
        for name, optimiser in self.optimisers.items():
            for number, slots in optimiser.state_dict()["state"].items():
                state |= {f"optimiser/{name}/{number}/{slot}": value for slot, value in slots.items()}
        return state

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        for number, weight in enumerate(self.rivals):
            weight.copy_(state[f"discriminator/{number}"])
        for key, value in state.items():
            if key.startswith("optimiser/"):
                _, name, place, slot = key.split("/")
                weight = self.optimisers[name].param_groups[0]["params"][int(place)]
                if value.shape != (() if slot == "step" else weight.shape) or value.dtype != weight.dtype:
                    raise ValueError(f"{key} is not like its weight")
                self.optimisers[name].state[weight][slot] = value.to(self.device, copy=True)
