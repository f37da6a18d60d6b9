"""Training the judge: places are built around the user's meshes, scanned, and turned into questions with answers."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple, cast

import torch
from torch import Tensor

from pcup.models.bundled import FAST
from pcup.models.checkpoint import load_model
from pcup.models.judge.network import Judge
from pcup.models.network import LocalNetwork
from pcup.runtime.threads import parallel_map
from pcup.training.dataset import Dataset
from pcup.training.judge.examples import LinkExamples, PointExamples, examples_of
from pcup.training.judge.losses import judge_terms
from pcup.training.learner import Learner
from pcup.training.patches import Shape
from pcup.training.random import Random
from pcup.training.record import Figures
from pcup.training.scenes.mix import random_scans

PROPOSER = FAST  # whose children the judge practises on
LINKS_A_BATCH, POINTS_A_BATCH = 256, 64  # times the batch size
LINKS_A_PLACE = 16_000  # about
PATCHES_A_PLACE = 16  # of the recipe's validation patches
BUILDING, DRAWING, VALIDATING = range(3)  # parts of the random numbers' keys


class Examples(NamedTuple):
    links: LinkExamples
    points: PointExamples

    def to(self, device: torch.device) -> Examples:
        links, points = ([part.to(device) for part in kind] for kind in self)
        return Examples(LinkExamples(*links), PointExamples(*points))

    def drawn(self, size: int, random: Random) -> Examples:
        def some(kind: tuple[Tensor, ...], count: int) -> list[Tensor]:
            rows = torch.from_numpy(random.numpy.integers(len(kind[0]), size=count))
            return [part.index_select(0, rows) for part in kind]

        links, points = some(self.links, size * LINKS_A_BATCH), some(self.points, size * POINTS_A_BATCH)
        return Examples(LinkExamples(*links), PointExamples(*points))


class JudgeTrainer(Learner):
    def batches(self, data: Dataset, first_step: int) -> Iterator[Examples]:
        recipe = self.recipe
        steps = recipe.pool_reuse * recipe.pool_size * LINKS_A_PLACE // (recipe.batch_size * LINKS_A_BATCH)
        for number in count(first_step // steps):
            pool = simulate(data, data.training, recipe.pool_size, (recipe.seed, BUILDING, number))
            for step in range(max(first_step, number * steps), (number + 1) * steps):
                yield pool.drawn(recipe.batch_size, Random(recipe.seed, DRAWING, step))
            del pool

    def validation(self, data: Dataset) -> Callable[[], Figures]:
        places = -(-self.recipe.validation_patches // PATCHES_A_PLACE)
        held_out = simulate(data, data.validation, places, (VALIDATING,)).to(self.device)
        return torch.no_grad()(lambda: {name: float(term) for name, term in self._terms(held_out).items()})

    @torch.enable_grad()
    def step(self, batch: Examples, number: int, progress: float) -> dict[str, Tensor]:
        self.set_rate(number, progress)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            terms = self._terms(batch.to(self.device))
        for weight, gradient in zip(self.weights, torch.autograd.grad(terms["loss"], self.weights), strict=True):
            weight.grad = gradient
        self.descend(self.optimisers.values())
        return {name: term.detach() for name, term in terms.items()}

    def _terms(self, examples: Examples) -> dict[str, Tensor]:
        terms = judge_terms(cast(Judge, self.network), *examples)
        return {"loss": torch.stack(list(terms.values())).sum(), **terms}


def simulate(data: Dataset, shapes: list[Shape], places: int, key: tuple[int, ...]) -> Examples:
    proposer = cast(LocalNetwork, load_model(PROPOSER))

    @torch.no_grad()
    def at_place(number: int) -> list[tuple[LinkExamples, PointExamples]]:
        random = Random(*key, number).numpy
        scans = random_scans(random, data.mesh_picker(shapes, random))
        return list(examples_of(scans, proposer, random))

    links, points = zip(*(pair for pairs in parallel_map(at_place, range(places)) for pair in pairs), strict=True)
    joined = [[torch.cat(column) for column in zip(*kind, strict=True)] for kind in (links, points)]
    return Examples(LinkExamples(*joined[0]), PointExamples(*joined[1]))
