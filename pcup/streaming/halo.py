"""The points around a piece of a tile, from whatever tiles and files they lie in.

The halo is so many neighbours deep, not so many metres, so it follows the density. It is found among the leaves
of the tiles' trees, each stood for by one of its points, which makes the search thirty times smaller.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.geometry.kdtree import LEAF
from pcup.geometry.neighbours import Tree
from pcup.streaming.tiles import Tile

# 2,048 points: 17 spacings on an even surface, and two scan lines that are up to 100 times denser along than across.
DEPTH = 64  # leaves
PROBE = 2 * LEAF  # points that search as one
STRAY = 0.6  # of a probe's reach: a point that lies farther from it searches for itself


def with_halo(tiles: Sequence[Tile], number: int, rows: slice) -> Cloud:
    """The `rows` of one of the tiles, then their halo."""
    own = tiles[number].load().select(rows)
    clouds = [own]
    for other, leaves in _near_leaves(tiles, number, rows, own.xyz):
        tile = tiles[other]
        found = (leaves[:, None] * LEAF + np.arange(LEAF)).ravel()
        found = found[found < tile.points]
        borrowed = tile.load().select(slice(found[0], found[-1] + 1)).select(found - found[0])
        clouds.append(_conformed(borrowed, own, tiles[number].origin.scale))
    fields = {name: np.concatenate([cloud.fields[name] for cloud in clouds]) for name in own.fields}
    return Cloud(np.concatenate([cloud.xyz for cloud in clouds]), fields)


def _near_leaves(tiles: Sequence[Tile], number: int, rows: slice, xyz: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For each tile that has any, its leaves that are among the nearest to a probe. `rows` are whole leaves."""
    xyz = xyz * tiles[number].origin.scale
    own, starts = Tree(torch.from_numpy(xyz[::LEAF].copy())), np.arange(0, len(xyz), PROBE)
    sizes = np.diff(starts, append=len(xyz))
    centres = np.add.reduceat(xyz, starts) / sizes[:, None]
    found, reach = _search(tiles, number, rows, own, torch.from_numpy(centres))
    offsets = xyz - centres.repeat(sizes, 0)
    strays = xyz[np.einsum("ij,ij->i", offsets, offsets) > (STRAY**2 * reach.numpy()).repeat(sizes)]
    if len(strays):
        found = torch.cat([found, _search(tiles, number, rows, own, torch.from_numpy(strays))[0]])
    chosen, others = np.divmod(found.unique().numpy(), len(tiles))
    for other in np.unique(others).tolist():
        yield other, chosen[others == other]


def _search(tiles: Sequence[Tile], number: int, rows: slice, own: Tree, probes: Tensor) -> tuple[Tensor, Tensor]:
    """The probes' nearest leaves outside the piece, as leaf * len(tiles) + tile, and each probe's squared reach."""
    scale = tiles[number].origin.scale
    squares = own.nearest_in_order(probes, min(DEPTH, len(own.points)))[1]
    squares = torch.nn.functional.pad(squares, (0, DEPTH - squares.shape[1]), value=torch.inf)
    found = torch.full(squares.shape, -1)
    boxes = torch.from_numpy(np.stack([tile.bounds for tile in tiles]) * scale)
    apart = _squared_gaps(probes.amin(0), probes.amax(0), boxes[:, 0], boxes[:, 1])
    for other in apart.argsort(stable=True).tolist():
        if apart[other] > squares[:, -1].max():
            break
        asking = (_squared_gaps(probes, probes, *boxes[other]) < squares[:, -1]).nonzero()[:, 0]
        leaves = torch.arange(-(-tiles[other].points // LEAF))
        if other == number:
            leaves = leaves[(leaves * LEAF < rows.start) | (leaves * LEAF >= rows.stop)]
        if len(asking) and len(leaves):
            marks = torch.from_numpy(tiles[other].load().xyz[::LEAF] * scale)[leaves]
            nearest, distances = Tree(marks).nearest(probes[asking], min(DEPTH, len(marks)))
            squares[asking], order = torch.cat([squares[asking], distances], 1).topk(DEPTH, largest=False)
            found[asking] = torch.cat([found[asking], leaves[nearest] * len(tiles) + other], 1).gather(1, order)
    return found[found >= 0], squares[:, -1]


def _squared_gaps(low: Tensor, high: Tensor, other_low: Tensor, other_high: Tensor) -> Tensor:
    return torch.maximum(other_low - high, low - other_high).clamp_min(0).square().sum(-1)


def _conformed(borrowed: Cloud, own: Cloud, scale: np.ndarray) -> Cloud:
    """Points with the fields of `own`. Where their file has no such field, they take the nearest own point's."""
    fields = {
        name: values.astype(own.fields[name].dtype, copy=False)
        for name, values in borrowed.fields.items()
        if name in own.fields
        and values.shape[1:] == own.fields[name].shape[1:]
        and values.dtype.kind == own.fields[name].dtype.kind
        and values.itemsize <= own.fields[name].itemsize
    }
    if len(fields) < len(own.fields):
        nearest = Tree(torch.from_numpy(own.xyz * scale)).nearest(torch.from_numpy(borrowed.xyz * scale), 1)[0]
        fields = own.select(nearest[:, 0].numpy()).fields | fields
    return Cloud(borrowed.xyz, fields)
