"""One pass of a network over surfaces: seeds, patches, inference, merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pcup.geometry.fps import farthest
from pcup.geometry.frames import BROOD
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface
from pcup.models.network import BallNetwork
from pcup.pipeline.inference import Runner
from pcup.pipeline.regions import HALO
from pcup.pipeline.resample import follow_density
from pcup.threads import spans

OVERLAP = 3  # of unit-ball patches, as in the papers


@dataclass(frozen=True)
class Request:
    surface: Surface
    breeding: Tensor  # [N] mask of the points that get children
    keep: bool  # whether the points stay, with three children each, or give way to four
    start: int


class Brood(NamedTuple):
    points: Tensor  # [M, 3]
    parents: Tensor  # [M] rows of the surface


def breed(runner: Runner, requests: Sequence[Request], patch_size: int | None) -> list[Brood]:
    if isinstance(runner.network, BallNetwork):
        size = patch_size or runner.network.patch_size
        return runner.shrinking(lambda: _breed_in_balls(runner, requests, size))
    return runner.shrinking(lambda: _breed_in_cells(runner, requests, min(patch_size or runner.batch, runner.batch)))


def _breed_in_cells(runner: Runner, requests: Sequence[Request], size: int) -> list[Brood]:
    """Each point's children come from the one patch that owns it, which sees a halo around its points."""
    patches, keeps, picks, parents = [], [], [], []
    for request in requests:
        rows, total = request.breeding.nonzero()[:, 0], len(request.breeding)
        whole = total <= 1.5 * min(size, len(rows))  # such as a region, which has its halo already
        cells = [rows] if whole else [rows[run] for run in spans(len(rows), size)]
        patches += [request.surface if whole else request.surface.crop(cell, HALO)[0] for cell in cells]
        keeps += [request.keep] * len(cells)
        picks.append([rows if whole else slice(len(cell)) for cell in cells])
        parents.append(rows.repeat_interleave(BROOD - request.keep))
    results = iter(runner.local(patches, keeps))
    broods = []
    for request, cell_picks, rows in zip(requests, picks, parents, strict=True):
        children = torch.cat([next(results)[pick] for pick in cell_picks])
        broods.append(Brood(children[:, int(request.keep) :].reshape(-1, 3), rows))
    return broods


def _breed_in_balls(runner: Runner, requests: Sequence[Request], size: int) -> list[Brood]:
    """Patches overlap, so their children are merged and thinned by FPS."""
    trees = [Tree(request.surface.points) for request in requests]
    patches = [_covering_patches(tree, request, size) for tree, request in zip(trees, requests, strict=True)]
    merged: dict[int, Tensor] = {}
    for width in {group.shape[1] for group in patches}:  # a cloud may be smaller than one patch
        alike = [number for number, group in enumerate(patches) if group.shape[1] == width]
        children = runner.ball(torch.cat([patches[number] for number in alike]))
        merged.update(zip(alike, children.split([len(patches[number]) for number in alike]), strict=True))
    return [_thin(merged[number].flatten(0, 1), trees[number], request) for number, request in enumerate(requests)]


def _covering_patches(tree: Tree, request: Request, size: int) -> Tensor:
    """[B, size, 3] neighbourhoods of FPS seeds, and of further seeds until every breeding point is in one."""
    points, size = tree.points, min(size, len(tree.points))
    uncovered, patches = request.breeding.clone(), []
    while len(rows := uncovered.nonzero()[:, 0]):
        first = int((rows == request.start).int().argmax())
        seeds = rows[farthest(points[rows], max(1, OVERLAP * len(rows) // size), first=first)]
        patches.append(tree.nearest(points[seeds], size)[0])
        uncovered[patches[-1]] = uncovered[seeds] = False
    return points[torch.cat(patches)]


def _thin(candidates: Tensor, tree: Tree, request: Request) -> Brood:
    parents, gaps = (column[:, 0] for column in tree.nearest(candidates, 1))
    if request.keep:  # the children of an outlier, which was in a patch but must not breed, lie far from the rest
        near = gaps < request.surface.spacing[parents].square()
        candidates, parents, gaps = candidates[near], parents[near], gaps[near]
    counted = request.breeding[parents]
    count = min((BROOD - request.keep) * int(request.breeding.sum()), int(counted.sum()))
    if request.keep:
        picks = follow_density(candidates, count, gaps, parents, request.surface.spacing, request.breeding.double())
    else:  # plain FPS from the first point, as in the papers
        picks = farthest(candidates, count, counted=counted)
    return Brood(candidates[picks], parents[picks])
