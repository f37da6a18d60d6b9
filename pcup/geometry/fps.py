"""Exact farthest point sampling (FPS) in near-linear time."""

import math

import numpy as np
import torch
from torch import Tensor

from pcup.geometry import kdtree
from pcup.geometry.jit import FAST_MATH, inlined, kernel
from pcup.geometry.kdtree import DEPTH, LEAF, box_distance
from pcup.geometry.surface import take

LARGEST = 1e150  # of a gap or a weight, so that their product is finite
CELL = 32  # points, in spatial order, whose share of the picks is fixed
SPARE = 1.15  # picks for each that is kept


def farthest(
    points: Tensor,
    count: int,
    *,
    gaps: Tensor | None = None,
    weights: Tensor | None = None,
    counted: Tensor | None = None,
    first: int = 0,
) -> Tensor:
    """Rows of `count` points, each in turn the farthest from all that were picked before it.

    gaps:    [N] squared distances to a starting set. Without one, sampling starts at row `first`.
    weights: [N] positive factors on each point's squared distance.
    counted: [N] mask. The other points are picked in their turn too, but are neither counted nor returned.
    """
    if counted is None:
        counted = torch.ones(len(points), dtype=torch.bool)
    if count > int(counted.sum()):
        raise ValueError(f"can't pick {count} of {int(counted.sum())} points")
    if count == 0:
        return torch.empty(0, dtype=torch.long)
    points = points.double()
    if gaps is None:
        gaps = (points - points[first]).square().sum(1)
        gaps[first] = math.inf
    weights = torch.ones_like(gaps) if weights is None else weights.double()
    gaps, weights = gaps.nan_to_num(0).clamp(0, LARGEST), weights.nan_to_num(1).clamp(1 / LARGEST, LARGEST)
    tree = kdtree.build(points.numpy())
    state = np.empty((2, len(tree.leaves) * LEAF))
    state[0, : len(points)], state[1, : len(points)] = gaps.numpy()[tree.order], weights.numpy()[tree.order]
    state[0, len(points) :], state[1, len(points) :] = -1, 1
    picks = np.empty(count, np.int64)
    _pick(*tree[:3], state[0].reshape(-1, LEAF), state[1].reshape(-1, LEAF), counted.numpy()[tree.order], picks)
    return torch.from_numpy(tree.order[picks])


def follow_density(
    candidates: Tensor, count: int, gaps: Tensor | None, parents: Tensor, spacing: Tensor, share: Tensor, first: int = 0
) -> Tensor:
    """FPS that follows the scan's own density: rows of `count` candidates, in order.

    `spacing` and `share` are those of the `parents`, and a parent with no share gives only context.

    FPS weighs distances by the local spacing. On an even input the gaps are all alike, so the least error in that
    weight would serve whole areas first. Each cell therefore gets picks in proportion to its share.
    """
    counted, weights = take(share, parents) > 0, take(spacing, parents) ** -2
    spare = min(round(SPARE * count), int(counted.sum()))
    picks = farthest(candidates, spare, gaps=gaps, weights=weights, counted=counted, first=first)
    cell_shares = torch.nn.functional.pad(share, (0, -len(share) % CELL)).view(-1, CELL).sum(1)
    turns = np.empty(spare)
    _take_turns((take(parents, picks) // CELL).numpy(), cell_shares.numpy(), turns)
    last = np.partition(turns, count - 1)[count - 1] if count else -np.inf
    is_kept = turns < last
    is_kept[np.flatnonzero(turns == last)[: count - is_kept.sum()]] = True
    return torch.from_numpy(np.sort(picks.numpy()[is_kept]))


@kernel
def _take_turns(cells: np.ndarray, shares: np.ndarray, turns: np.ndarray) -> None:
    """How much of its cell's share is used up with each pick."""
    taken = np.zeros(len(shares))
    for n, cell in enumerate(cells):
        turns[n] = (taken[cell] + 0.5) / shares[cell]
        taken[cell] += 1


@inlined
def _refresh(best: np.ndarray, node: int, gaps: np.ndarray, weights: np.ndarray, leaf: int) -> None:
    """Stores a leaf's highest weighted gap and widest gap, and carries them towards the root."""
    score = gap = -1.0
    for i in range(LEAF):
        score, gap = max(score, gaps[leaf, i] * weights[leaf, i]), max(gap, gaps[leaf, i])
    at = np.uint64(node)
    while at and (best[at, 0] != score or best[at, 1] != gap):
        best[at, 0], best[at, 1] = score, gap
        score, gap = max(score, best[at ^ np.uint64(1), 0]), max(gap, best[at ^ np.uint64(1), 1])
        at >>= np.uint64(1)


@kernel(fastmath=FAST_MATH)
def _pick(
    leaves: np.ndarray,
    boxes: np.ndarray,
    leaf_of: np.ndarray,
    gaps: np.ndarray,
    weights: np.ndarray,
    counted: np.ndarray,
    picks: np.ndarray,
) -> None:
    """A pick updates only the leaves that lie nearer to it than their widest gap. Picked points get a gap of -1."""
    best = np.empty((len(boxes), 2))
    for n in range(len(boxes)):
        best[n, 0] = best[n, 1] = -1
    for n in range(len(boxes)):
        if leaf_of[n] >= 0:
            _refresh(best, n, gaps, weights, leaf_of[n])
    stack = np.empty(DEPTH, np.uint64)
    one = np.uint64(1)
    done = 0
    while done < len(picks):
        node = one
        while leaf_of[node] < 0:
            node = node + node + np.uint64(best[node + node + one, 0] > best[node + node, 0])
        leaf, slot = np.uint64(leaf_of[node]), 0
        for i in range(LEAF):
            slot = max(slot, i * (gaps[leaf, i] * weights[leaf, i] >= best[node, 0]))
        x, y, z = leaves[leaf, 0, slot], leaves[leaf, 1, slot], leaves[leaf, 2, slot]
        gaps[leaf, slot] = -1
        picks[done] = leaf_of[node] * LEAF + slot
        done += counted[picks[done]]

        stack[0], top = node, 1
        while node > one:
            stack[np.uint64(top)] = node ^ one
            top += box_distance(boxes, node ^ one, x, y, z) < best[node ^ one, 1]
            node >>= one
        while top:
            top -= 1
            node = stack[np.uint64(top)]
            if leaf_of[node] < 0:
                for child in range(node + node, node + node + one + one):
                    stack[np.uint64(top)] = child
                    top += box_distance(boxes, child, x, y, z) < best[child, 1]
                continue
            leaf = np.uint64(leaf_of[node])
            for i in range(LEAF):
                dx, dy, dz = leaves[leaf, 0, i] - x, leaves[leaf, 1, i] - y, leaves[leaf, 2, i] - z
                gaps[leaf, i] = min(gaps[leaf, i], dx * dx + dy * dy + dz * dz)
            _refresh(best, np.int64(node), gaps, weights, np.int64(leaf))
