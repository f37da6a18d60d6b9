"""One step of training an upsampling network."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor

from pcup.errors import PcupError
from pcup.models.checkpoint import load_model
from pcup.models.layers import in_bfloat16
from pcup.models.network import LocalNetwork, Network
from pcup.runtime.threads import parallel_map
from pcup.training.cuda_graph import Replayed
from pcup.training.dataset import Dataset
from pcup.training.learner import Learner
from pcup.training.objective import Objective
from pcup.training.optimisers import make_optimisers
from pcup.training.recipe import Recipe
from pcup.training.record import Figures
from pcup.training.scanner import Batch
from pcup.training.stream import split, training_batches, validation_batches
from pcup.training.validation import validate

PIECE = 2048  # input points that one CPU thread takes through the network, so that its layers stay in the cache
PIECES_AT_ONCE = 16
DISCRIMINATOR_RATE, DISCRIMINATOR_EVERY = 0.1, 2  # PU-GAN's: of the generator's learning rate, and of its steps
type Gradients = list[Tensor | None]


class Trainer(Learner):
    def __init__(self, network: Network, recipe: Recipe, device: torch.device):
        super().__init__(network, recipe, device)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(recipe.seed)
            self.objective = Objective(network, recipe.loss, self._teacher()).to(device).train()
        self.rival_rate = torch.zeros_like(self.rate)
        if self.objective.discriminator is not None:
            self.rivals = list(self.objective.discriminator.parameters())
            self.optimisers["discriminator"] = make_optimisers("adam", self.rivals, self.rival_rate, self.dtype)["adam"]
        self.graphed = device.type == "cuda" and recipe.compile
        self.terms = torch.compile(self.objective, dynamic=False) if self.graphed else self.objective
        self.steps: dict[tuple[int, bool], Callable[[Batch], dict[str, Tensor]]] = {}

    def _teacher(self) -> Network | None:
        if not self.recipe.teacher:
            return None
        teacher = load_model(self.recipe.teacher).requires_grad_(False)
        if not (isinstance(teacher, LocalNetwork) and isinstance(self.network, LocalNetwork)):
            raise PcupError("a teacher and its pupil must both work in local frames, as pugcn does")
        return (
            in_bfloat16(teacher) if self.bfloat16 and self.device.type == "cpu" and teacher.suits_bfloat16 else teacher
        )

    def batches(self, data: Dataset, first_step: int) -> Iterator[Batch]:
        return training_batches(data, first_step, self.device)

    def validation(self, data: Dataset) -> Callable[[], Figures]:
        return partial(validate, self.objective, validation_batches(data), self.device)

    def step(self, batch: Batch, number: int, progress: float) -> dict[str, Tensor]:
        self.set_rate(number, progress)
        self.rival_rate.copy_(DISCRIMINATOR_RATE * self.rate)
        stage = min(self.objective.stages, 1 + int(progress * self.objective.stages))
        phase = stage, bool(self.rivals) and number % DISCRIMINATOR_EVERY == 0
        if phase not in self.steps:
            self.steps[phase] = Replayed(partial(self._step, *phase)) if self.graphed else partial(self._step, *phase)
        with self._fast_products(), torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            return self.steps[phase](Batch(*(tensor.to(self.device) for tensor in batch)))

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
        self.descend(each for name, each in self.optimisers.items() if rival_too or name != "discriminator")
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
