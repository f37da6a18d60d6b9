"""One step of training, and the state that it carries from step to step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor

from pcup.models.network import Network
from pcup.runtime.threads import parallel_map
from pcup.training.cuda_graph import Replayed
from pcup.training.objective import Objective
from pcup.training.optimisers import make_optimisers
from pcup.training.recipe import Recipe
from pcup.training.scanner import Batch
from pcup.training.stream import split

PIECE = 2048  # input points that one CPU thread takes through the network, so that its layers stay in the cache
PIECES_AT_ONCE = 16
DISCRIMINATOR_RATE, DISCRIMINATOR_EVERY = 0.1, 2  # PU-GAN's: of the generator's learning rate, and of its steps
Gradients = list[Tensor | None]


def native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Trainer:
    def __init__(self, network: Network, recipe: Recipe, device: torch.device):
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(recipe.seed)
            self.objective = Objective(network, recipe.loss).to(device).train()
        self.device, self.recipe = device, recipe
        self.bfloat16 = native_bfloat16(device) if recipe.precision == "auto" else recipe.precision == "bfloat16"
        self.rate, self.rival_rate = torch.zeros((), device=device), torch.zeros((), device=device)
        dtype = torch.bfloat16 if self.bfloat16 else torch.float32
        self.weights: list[Tensor] = list(network.parameters())
        self.optimisers = make_optimisers(recipe.optimiser, self.weights, self.rate, dtype)
        self.rivals: list[Tensor] = []  # the discriminator's weights
        if self.objective.discriminator is not None:
            self.rivals = list(self.objective.discriminator.parameters())
            self.optimisers["discriminator"] = make_optimisers("adam", self.rivals, self.rival_rate, dtype)["adam"]
        self.graphed = device.type == "cuda" and recipe.compile
        self.terms = torch.compile(self.objective, dynamic=False) if self.graphed else self.objective
        self.steps: dict[tuple[int, bool], Callable[[Batch], dict[str, Tensor]]] = {}

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        """Takes step `number`, with the share `progress` of the run behind it, and returns the loss's terms."""
        recipe = self.recipe
        rising = (number + 1) / max(1, recipe.warmup_steps)
        falling = 0.01 + (1 - progress) / recipe.decay if recipe.decay else 1
        self.rate.fill_(recipe.learning_rate * min(1, rising, falling))
        self.rival_rate.copy_(DISCRIMINATOR_RATE * self.rate)
        stage = min(self.objective.stages, 1 + int(progress * self.objective.stages))
        phase = stage, bool(self.rivals) and number % DISCRIMINATOR_EVERY == 0
        if phase not in self.steps:
            self.steps[phase] = Replayed(partial(self._step, *phase)) if self.graphed else partial(self._step, *phase)
        with self._fast_products(), torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            return self.steps[phase](Batch(*(tensor.to(self.device) for tensor in batch)))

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

    def _step(self, stage: int, rival_too: bool, batch: Batch) -> dict[str, Tensor]:
        """The pieces' gradients are summed in one order, so the result doesn't depend on the number of threads."""
        patches, size, _ = batch.sparse.shape
        pieces = [batch] if self.graphed else split(batch, max(1, PIECE // size * (1 if batch.sparse.is_cpu else 4)))
        weights, terms = self.weights + self.rivals * rival_too, dict[str, Tensor]()
        for weight in weights:
            weight.grad = None
        work = partial(self._gradients, stage, rival_too, patches)
        for at in range(0, len(pieces), PIECES_AT_ONCE):
            some = pieces[at : at + PIECES_AT_ONCE]
            for parts, gradients in parallel_map(work, some) if batch.sparse.is_cpu else map(work, some):
                terms = {name: terms.get(name, 0) + part for name, part in parts.items()}
                for weight, gradient in zip(weights, gradients, strict=True):
                    if gradient is not None:
                        weight.grad = (torch.zeros_like(weight) if weight.grad is None else weight.grad).add_(gradient)
        for weight in weights:
            if weight.grad is not None:
                weight.grad.nan_to_num_(0, 0, 0)  # one degenerate patch must not end the run
        torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
        for name, optimiser in self.optimisers.items():
            if rival_too or name != "discriminator":
                optimiser.step()
        return terms

    @torch.enable_grad()
    def _gradients(
        self, stage: int, rival_too: bool, patches: int, piece: Batch
    ) -> tuple[dict[str, Tensor], Gradients]:
        share = len(piece.sparse) / patches
        terms, dense = self.terms(piece, stage, self.bfloat16)
        terms = {"loss": torch.stack(list(terms.values())).sum(), **terms}
        gradients: Gradients = [*torch.autograd.grad(share * terms["loss"], self.weights, allow_unused=True)]
        if rival_too:
            terms["discriminator"] = self.objective.discriminator_loss(dense, piece, self.bfloat16)
            gradients += torch.autograd.grad(share * terms["discriminator"], self.rivals)
        return {name: share * term.detach() for name, term in terms.items()}, gradients

    @contextmanager
    def _fast_products(self) -> Iterator[None]:
        """For the layers that stay in float32: TF32 on a GPU, and on a CPU oneDNN, twice as fast as MKL on AMD."""
        before = torch.get_float32_matmul_precision()
        if self.bfloat16:
            torch.set_float32_matmul_precision("medium" if self.device.type == "cpu" else "high")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(before)
