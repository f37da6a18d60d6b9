"""Batches without end. Each depends only on the recipe, the data and its step, so a run can resume anywhere."""

from collections.abc import Iterator
from itertools import count

import torch

from pcup.runtime.threads import parallel_map
from pcup.training.dataset import Dataset
from pcup.training.patches import PER_CUT, Patch, Shape, Stored, lattice_patch, wire_patch
from pcup.training.random import Random
from pcup.training.scanner import Batch, Pool, scan
from pcup.training.scenes.patches import scene_patches

CUTTING, SHUFFLING, SCANNING, VALIDATING = range(4)  # parts of the random numbers' keys
GPU_DRAW = 1024  # patches that a GPU scans at once, since its FPS takes as long for few as for many
PER_PLACE = 24  # patches from one simulated place
CPU_DRAWS = 8  # batches that the CPU's threads share


def cut_pool(data: Dataset, shapes: list[Shape], patches: int, key: tuple[int, ...], per_cut: int = PER_CUT) -> Pool:
    size, settings, odds = data.recipe.patch_size, data.recipe.scanner, data.odds(shapes)
    width, of_shapes = data.density * size, patches - round(settings.scenes * patches)
    pool = Pool(
        torch.empty(patches, width, 6, dtype=torch.float),
        torch.empty(patches, dtype=torch.long),
        torch.full((patches, size, 3), torch.nan, dtype=torch.float),
        torch.zeros(patches, dtype=torch.bool),
    )

    def from_shapes(random: Random) -> Iterator[Patch]:
        cut = list[Patch]()
        while len(cut) < per_cut:
            shape = shapes[random.numpy.choice(len(shapes), p=odds)]
            cut += shape.cut(per_cut - len(cut), size, settings, random)
        for patch in cut:
            if isinstance(shape, Stored):  # a benchmark's patches are all that it trains on
                yield patch
            elif random.chance(settings.wires):
                yield wire_patch(size, data.density, random)
            elif settings.lattices and random.chance(settings.lattices):
                yield lattice_patch(size, data.density, random)
            else:
                yield patch

    def from_scenes(random: Random) -> Iterator[Patch]:
        return scene_patches(size, random.numpy, data.mesh_picker(shapes, random.numpy))

    def fill(rows: range) -> None:
        source = from_shapes if rows.start < of_shapes else from_scenes
        for row, patch in zip(rows, source(Random(*key, rows.start)), strict=False):
            pool.surface[row] = patch.surface.repeat(-(-width // len(patch.surface)), 1)[:width]
            pool.distinct[row], pool.is_scanned[row] = min(width, len(patch.surface)), patch.is_scanned
            if patch.given is not None:
                pool.given[row] = patch.given

    parallel_map(fill, _runs(of_shapes, patches, PER_PLACE) + _runs(0, of_shapes, per_cut))
    return pool


def _runs(start: int, stop: int, length: int) -> list[range]:
    return [range(first, min(first + length, stop)) for first in range(start, stop, length)]


def training_batches(data: Dataset, first_step: int, device: torch.device) -> Iterator[Batch]:
    recipe = data.recipe
    steps = recipe.pool_reuse * recipe.pool_size // recipe.batch_size  # that one pool serves
    for number in count(first_step // steps):
        yield from _from_pool(data, number, steps, max(0, first_step - number * steps), device)


def _from_pool(data: Dataset, number: int, steps: int, skip: int, device: torch.device) -> Iterator[Batch]:
    recipe, on_cuda = data.recipe, device.type == "cuda"
    home = device if on_cuda else torch.device("cpu")
    pool = Pool(*(t.to(home) for t in cut_pool(data, data.training, recipe.pool_size, (recipe.seed, CUTTING, number))))
    random = Random(recipe.seed, SHUFFLING, number, device=home)
    order = torch.cat([random.order(recipe.pool_size) for _ in range(recipe.pool_reuse)])[: steps * recipe.batch_size]
    per_draw = max(1, GPU_DRAW // recipe.batch_size) if on_cuda else 1
    with_target = bool(recipe.loss.chamfer or recipe.loss.emd or recipe.loss.adversarial)

    def draw(step: int) -> list[Batch]:
        rows = order[step * recipe.batch_size : (step + per_draw) * recipe.batch_size]
        random = Random(recipe.seed, SCANNING, number, step, device=home)
        scanned = scan(Pool(*(t.index_select(0, rows) for t in pool)), recipe, random, with_target)
        return split(scanned, recipe.batch_size)[max(0, skip - step) :]

    draws, together = range(skip - skip % per_draw, steps, per_draw), 1 if on_cuda else CPU_DRAWS
    for at in range(0, len(draws), together):
        for batches in parallel_map(draw, draws[at : at + together]):
            yield from batches


def validation_batches(data: Dataset) -> list[Batch]:
    """The same for every seed, so that runs can be compared."""
    pool = cut_pool(data, data.validation, data.recipe.validation_patches, (VALIDATING,), per_cut=2)

    def draw(first: int) -> Batch:
        some = Pool(*(t[first : first + 4] for t in pool))
        batch = scan(some, data.recipe, Random(VALIDATING, SCANNING, first), with_target=True)
        return batch._replace(zoom=torch.ones_like(batch.zoom))

    return parallel_map(draw, range(0, len(pool.distinct), 4))


def split(batch: Batch, patches: int) -> list[Batch]:
    return [Batch(*parts) for parts in zip(*(t.split(patches) for t in batch), strict=True)]
