"""The halo of a tile: the points around it, from whatever buckets and files they lie in.

The halo is so many neighbours deep, not so many metres, so it follows the density. It is found among the leaves
of the buckets' trees, each stood for by one of its points, which makes the search thirty times smaller.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.geometry.kdtree import LEAF
from pcup.geometry.neighbours import Tree
from pcup.pipeline.select import Scan
from pcup.pipeline.tiles.buckets import Bucket

# 2,048 points: 17 spacings on an even surface, and two scan lines that are up to 100 times denser along than across.
DEPTH = 64  # leaves
PROBE = 2 * LEAF  # points that search as one
STRAY = 0.6  # of a probe's reach: a point that lies farther from it searches for itself


def with_halo(buckets: Sequence[Bucket], number: int, rows: slice) -> Cloud:
    """The `rows` of one of the buckets, then their halo. Ground borrows only from ground, and the rest never does."""
    own = buckets[number].cloud.select(rows)
    alike = [other for other, bucket in enumerate(buckets) if bucket.is_ground == buckets[number].is_ground]
    if len(alike) > 1 or len(buckets[number].cloud) > 1:  # a mosaic's file of one point has a count to meet too
        buckets, number = [buckets[other] for other in alike], alike.index(number)
    if len(buckets) == 1 and len(own) == len(buckets[0].cloud):
        return own
    clouds = [own]
    for other, leaves in _near_leaves(buckets, number, rows, own.xyz):
        lender = buckets[other]
        found = (leaves[:, None] * LEAF + np.arange(LEAF)).ravel()
        found = found[found < len(lender.cloud)]
        borrowed = lender.cloud.select(slice(found[0], found[-1] + 1)).select(found - found[0])
        clouds.append(_conformed(borrowed, lender.scan, own, buckets[number].scan))
    fields = {name: np.concatenate([cloud.fields[name] for cloud in clouds]) for name in own.fields}
    return Cloud(np.concatenate([cloud.xyz for cloud in clouds]), fields)


def _near_leaves(
    buckets: Sequence[Bucket], number: int, rows: slice, xyz: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """For each bucket that has any, its leaves that are among the nearest to a probe. `rows` are whole leaves."""
    xyz = xyz * buckets[number].scan.scale
    own, starts = Tree(torch.from_numpy(xyz[::LEAF].copy())), np.arange(0, len(xyz), PROBE)
    sizes = np.diff(starts, append=len(xyz))
    centres = np.add.reduceat(xyz, starts) / sizes[:, None]
    found, reach = _search(buckets, number, rows, own, torch.from_numpy(centres))
    offsets = xyz - centres.repeat(sizes, 0)
    strays = xyz[np.einsum("ij,ij->i", offsets, offsets) > (STRAY**2 * reach.numpy()).repeat(sizes)]
    if len(strays):
        found = torch.cat([found, _search(buckets, number, rows, own, torch.from_numpy(strays))[0]])
    chosen, others = np.divmod(found.unique().numpy(), len(buckets))
    for other in np.unique(others).tolist():
        yield other, chosen[others == other]


def _search(buckets: Sequence[Bucket], number: int, rows: slice, own: Tree, probes: Tensor) -> tuple[Tensor, Tensor]:
    """The probes' nearest leaves outside the tile, as leaf * len(buckets) + bucket, and their squared reach."""
    scale = buckets[number].scan.scale
    squares = own.nearest_in_order(probes, min(DEPTH, len(own.points)))[1]
    squares = torch.nn.functional.pad(squares, (0, DEPTH - squares.shape[1]), value=torch.inf)
    found = torch.full(squares.shape, -1)
    boxes = torch.from_numpy(np.stack([bucket.bounds for bucket in buckets]) * scale)
    apart = _squared_gaps(probes.amin(0), probes.amax(0), boxes[:, 0], boxes[:, 1])
    for other in apart.argsort(stable=True).tolist():
        if apart[other] > squares[:, -1].max():
            break
        asking = (_squared_gaps(probes, probes, *boxes[other]) < squares[:, -1]).nonzero()[:, 0]
        leaves = torch.arange(-(-len(buckets[other].cloud) // LEAF))
        if other == number:
            leaves = leaves[(leaves * LEAF < rows.start) | (leaves * LEAF >= rows.stop)]
        if len(asking) and len(leaves):
            marks = torch.from_numpy(buckets[other].cloud.xyz[::LEAF] * scale)[leaves]
            nearest, distances = Tree(marks).nearest(probes[asking], min(DEPTH, len(marks)))
            squares[asking], order = torch.cat([squares[asking], distances], 1).topk(DEPTH, largest=False)
            found[asking] = torch.cat([found[asking], leaves[nearest] * len(buckets) + other], 1).gather(1, order)
    return found[found >= 0], squares[:, -1]


def _squared_gaps(low: Tensor, high: Tensor, other_low: Tensor, other_high: Tensor) -> Tensor:
    return torch.maximum(other_low - high, low - other_high).clamp_min(0).square().sum(-1)


def _conformed(borrowed: Cloud, lender: Scan, own: Cloud, scan: Scan) -> Cloud:
    """Points with the fields of `own`. One that their file lacks, or has in another form, comes from `own`."""
    fields = {
        name: values
        for name, values in borrowed.fields.items()
        if lender.treatments[name] == scan.treatments.get(name)
        and (values.dtype, values.shape[1:]) == (own.fields[name].dtype, own.fields[name].shape[1:])
    }
    if len(fields) < len(own.fields):
        tree = Tree(torch.from_numpy(own.xyz * scan.scale))
        nearest = tree.nearest(torch.from_numpy(borrowed.xyz * scan.scale), 1)[0]
        fields = own.select(nearest[:, 0].numpy()).fields | fields
    return Cloud(borrowed.xyz, fields)
