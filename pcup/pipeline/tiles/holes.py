"""Closing holes before the work proper, so that the pipeline finds a whole surface.

A hole may be wider than a tile's halo. So every bucket lends the others the bands of points along its rims, and each
keeps the part of a patch that lies nearest to its own points.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pcup.cloud import Cloud
from pcup.geometry.neighbours import Tree
from pcup.geometry.rims import on_rims
from pcup.geometry.surface import NEIGHBOURS
from pcup.pipeline.executor import Executor
from pcup.pipeline.options import Options
from pcup.pipeline.select import Scan
from pcup.pipeline.steps.attributes import with_confidence, with_fields
from pcup.pipeline.steps.holes import LONGEST, frames_of, points_in_holes
from pcup.pipeline.steps.rounding import choose_rounding
from pcup.pipeline.study import build_surface
from pcup.pipeline.tiles.buckets import Bucket, sort_into_buckets
from pcup.pipeline.tiles.halo import with_halo
from pcup.pipeline.tiles.store import Store, concatenated


def close_holes(scans: Sequence[Scan], options: Options, executor: Executor, store: Store) -> list[Scan]:
    buckets, numbers = sort_into_buckets(scans, executor, store)
    bands = list(executor.map(partial(_band, buckets, store), range(len(buckets))))
    patches = list(executor.map(partial(_patches, buckets, bands, options, store), range(len(buckets))))

    def closed(scan: Scan) -> Scan:
        own = [n for n in numbers[scan] if len(patches[n])]
        if not own:
            return scan
        layers = {
            is_ground: concatenated([layer, *(patches[n] for n in own if buckets[n].is_ground == is_ground)])
            for is_ground, layer in scan.layers.items()
        }
        return replace(scan, layers=layers, in_holes=concatenated([patches[n] for n in own]))

    return list(map(closed, scans))


def _band(buckets: list[Bucket], store: Store, number: int) -> Any:
    """[n, 3] the points on the bucket's rims, and their neighbours."""
    bucket = buckets[number]
    if sum(other.is_ground == bucket.is_ground for other in buckets) == 1 or len(bucket.cloud) <= NEIGHBOURS:
        return np.empty((0, 3))
    xyz = with_halo(buckets, number, slice(0, len(bucket.cloud))).xyz
    surface, rows = build_surface(xyz, bucket.scan.frame)
    rims = on_rims(surface, frames_of(surface), np.flatnonzero(rows < len(bucket.cloud)))
    return store.keep(Cloud(xyz[rows.numpy()[np.union1d(rims, surface.neighbours.numpy()[rims])]])).xyz


def _patches(buckets: list[Bucket], bands: list[Any], options: Options, store: Store, number: int) -> Cloud:
    bucket, scan = buckets[number], buckets[number].scan
    if len(bucket.cloud) <= NEIGHBOURS:
        return bucket.cloud.select(slice(0, 0))
    assert options.fill_holes
    reach = 2 * LONGEST * options.fill_holes * scan.scale[2] / scan.scale
    low, high = bucket.bounds + np.outer([-1, 1], reach)
    tile = with_halo(buckets, number, slice(0, len(bucket.cloud)))
    parts = [tile.xyz]
    for other, band in zip(buckets, bands, strict=True):
        is_near = (other.bounds[0] <= high).all() and (other.bounds[1] >= low).all()
        if is_near and other is not bucket and other.is_ground == bucket.is_ground:
            band = band[0 : len(band)]
            parts.append(band[((band >= low) & (band <= high)).all(1)])

    surface, rows = build_surface(np.concatenate(parts), scan.frame)
    is_own = (rows < len(bucket.cloud)).numpy()
    points = points_in_holes(surface, is_own, options.in_metres(scan.frame).fill_holes or 0)
    points = points[is_own[Tree(surface.points).nearest(points, 1)[0][:, 0].numpy()]]
    measured = tile.select(rows.numpy().clip(max=len(tile) - 1))  # the bands have no fields, and are never the nearest
    new = with_fields(choose_rounding(surface, 0, options)(points), surface, measured, scan.treatments)
    new.xyz = scan.frame.from_metric(new.xyz) if scan.frame else new.xyz
    return store.keep(with_confidence(new, torch.zeros(len(new), dtype=torch.float)))  # nothing vouches for them
