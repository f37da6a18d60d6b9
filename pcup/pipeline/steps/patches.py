"""One pass of a network over a surface, in patches of the kind that the network takes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pcup.geometry.fps import farthest, follow_density
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import Surface
from pcup.models.network import RATIO_PER_PASS, BallNetwork
from pcup.pipeline.model import Model
from pcup.pipeline.runner import Runner
from pcup.runtime.threads import parallel_map, spans

OVERLAP = 3  # of unit-ball patches, as in the papers


def predict(
    model: Model,
    surface: Surface,
    is_parent: Tensor,
    keep: bool,
    start: int,
    patch_size: int | None,
    halo: Sequence[int],
) -> tuple[Tensor, Tensor]:
    """[M, 3] children, and the row of each one's parent. A parent that is to `keep` its place gets three, not four."""
    runner = model.runner
    if isinstance(runner.network, BallNetwork):
        size = patch_size or runner.network.patch_size
        return runner.shrinking(lambda: _in_balls(runner, surface, is_parent, keep, start, size))
    return runner.shrinking(lambda: _in_cells(runner, surface, is_parent, keep, patch_size or runner.batch, halo))


def _in_cells(
    runner: Runner, surface: Surface, is_parent: Tensor, keep: bool, size: int, halo: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Each point's children come from the one patch that owns it, which sees a halo around its points."""

    def in_cell(run: slice) -> Tensor:
        return runner.children(surface.crop(rows[run], halo)[0], keep)[: run.stop - run.start]

    rows, size = is_parent.nonzero()[:, 0], min(size, runner.batch)
    if len(is_parent) <= 1.5 * min(size, len(rows)):  # such as a region, which has its halo already
        children = runner.children(surface, keep).index_select(0, rows)
    else:
        children = torch.cat(parallel_map(in_cell, spans(len(rows), size)))
    return children[:, int(keep) :].reshape(-1, 3), rows.repeat_interleave(RATIO_PER_PASS - keep)


def _in_balls(
    runner: Runner, surface: Surface, is_parent: Tensor, keep: bool, start: int, size: int
) -> tuple[Tensor, Tensor]:
    """Patches overlap, so their children are merged and thinned by FPS."""
    tree = Tree(surface.points)
    children = runner.in_unit_balls(_covering_patches(tree, is_parent, start, size)).flatten(0, 1)
    parents, gaps = (column[:, 0] for column in tree.nearest(children, 1))
    if keep:  # an outlier is in a patch too, but its children lie far from the rest
        near = gaps < surface.spacing[parents].square()
        children, parents, gaps = children[near], parents[near], gaps[near]
    count = min((RATIO_PER_PASS - keep) * int(is_parent.sum()), int(is_parent[parents].sum()))
    if keep:
        picks = follow_density(children, count, gaps, parents, surface.spacing, is_parent.double())
    else:  # plain FPS from the first point, as in the papers
        picks = farthest(children, count, counted=is_parent[parents])
    return children[picks], parents[picks]


def _covering_patches(tree: Tree, is_parent: Tensor, start: int, size: int) -> Tensor:
    """[B, size, 3] neighbourhoods of FPS seeds, and of further seeds until every parent is in one."""
    points, size = tree.points, min(size, len(tree.points))
    uncovered, patches = is_parent.clone(), []
    while len(rows := uncovered.nonzero()[:, 0]):
        first = int((rows == start).int().argmax())
        seeds = rows[farthest(points[rows], max(1, OVERLAP * len(rows) // size), first=first)]
        patches.append(tree.nearest(points[seeds], size)[0])
        uncovered[patches[-1]] = uncovered[seeds] = False
    return points[torch.cat(patches)]
