"""Streaming against a run in memory: time, peak memory and seams. Prints Markdown tables.

    python benchmarks/large.py [--sizes 5000000 50000000] [--only time memory seams] [--folder SCRATCH]

The input is generated in parts, so this script's own memory stays small. 50 million points need 20 GB of disk.
"""

import argparse
import resource
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree
from speed import MILLION, PCUP, header, row, run_process

import pcup
from pcup.cloud import COLOUR, Cloud
from pcup.io.lazy import cloud_of
from pcup.io.spool import gathered
from pcup.pipeline.options import Options
from pcup.pipeline.select import select_rows
from pcup.pipeline.tiles import limits
from pcup.pipeline.tiles.buckets import make_buckets
from pcup.pipeline.tiles.store import Store

MODEL = "pugcn-fast"
NEAREST, FARTHEST = 20, 632  # metres from the scanner: the density falls a thousandfold
BORDER_NEIGHBOURS = 16  # a point is at a border if one of these lies in another tile
LARGEST_IN_MEMORY = 10 * MILLION


def height(x, y):
    return 10 * np.sin(x / 30) * np.cos(y / 40) + np.sin(x / 5 + y / 10)


def spacing(xyz, total):
    return np.hypot(xyz[:, 0], xyz[:, 1]) * np.sqrt(2 * np.pi * np.log(FARTHEST / NEAREST) / total)


def ground(count, total, seed, noise=0.05):
    """`count` of the `total` random points of a terrestrial scan, to the millimetre. `noise` is in spacings."""
    random = np.random.default_rng(seed)
    distance, bearing = NEAREST * (FARTHEST / NEAREST) ** random.random(count), random.uniform(0, 2 * np.pi, count)
    x, y = distance * np.cos(bearing), distance * np.sin(bearing)
    xyz = np.stack([x, y, height(x, y)], 1)
    xyz[:, 2] += noise * spacing(xyz, total) * random.normal(size=count)
    return np.round(xyz, 3)


def write_input(path, total):
    def blocks():
        for start in range(0, total, MILLION):
            xyz = ground(min(MILLION, total - start), total, start)
            yield xyz, *(128 + 100 * np.sin(xyz.T / 10)).astype(np.uint8)

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        xyz, *colour = gathered(blocks(), Path(folder))
        pcup.write(path, cloud_of(xyz, dict(zip(COLOUR, colour, strict=True))))


def source_of(folder, total, suffix=".laz"):
    if not (path := folder / f"{total}{suffix}").exists():
        write_input(path, total)
    return path


def upsample(source, memory, *options):
    """Seconds, processor seconds and peak GB of the command, and its output."""
    output, before = source.with_stem("dense"), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, peak, _ = run_process([*PCUP, source, "-o", output, "--model", MODEL, "--memory", memory, *options])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak, output


def time(args, folder):
    header("Points in", "run", "seconds", "µs a point", "processor µs a point", "peak GB")
    for total in args.sizes:
        runs = {"in memory": "1T"} if total <= LARGEST_IN_MEMORY else {}
        for name, memory in (runs | {"`--memory 2G`": "2G"}).items():
            seconds, processor, peak, _ = upsample(source_of(folder, total), memory)
            row(f"{total:,}", name, f"{seconds:.0f}", seconds / total * 1e6, processor / total * 1e6, peak)


def memory(args, folder):
    header("`--memory`", "options", "peak GB", "peak over `--memory`")
    least = min(args.sizes)
    for gigabytes, total, options in (
        (1, least // 2, "--even"),
        (1, least // 10, "-r 16"),
        (1, least // 2, "--model pugcn"),
    ):
        peak = upsample(source_of(folder, total), f"{gigabytes}G", *options.split())[2]
        row(f"{gigabytes}G", f"{total:,} points {options}".strip(), peak, peak * 1e9 / (gigabytes << 30))


def at_borders(xyz, tile_points):
    """[N] mask of the points that have a close neighbour in another tile."""
    buckets = make_buckets(select_rows(Cloud(xyz), Options(), Store()), Store(), tile_points)
    tree, owner = KDTree(xyz), np.zeros(len(xyz), int)
    for number, bucket in enumerate(buckets):
        owner[tree.query(bucket.cloud.xyz)[1]] = number
    return (owner[tree.query(xyz, BORDER_NEIGHBOURS + 1, workers=-1)[1]] != owner[:, None]).any(1)


def seam_figures(measured, dense, border):
    """Each figure, near the borders and in the interior. Lengths are in local spacings."""
    total, tree, dense_tree = len(measured), KDTree(measured), KDTree(dense)
    new, truth = dense[total:], ground(4 * total, total, seed=1, noise=0)
    new_near, truth_near = (border[tree.query(points, workers=-1)[1]] for points in (new, truth))

    def means(lengths, points, near):
        return [(lengths / spacing(points, total))[rows].mean() for rows in (near, ~near)]

    return {
        "new points to the true surface": means(np.abs(new[:, 2] - height(*new.T[:2])), new, new_near),
        "true surface to the output": means(dense_tree.query(truth, workers=-1)[0], truth, truth_near),
        "new points to their nearest": means(dense_tree.query(new, 2, workers=-1)[0][:, 1], new, new_near),
        "new points for each measured": [new_near.sum() / border.sum(), (~new_near).sum() / (~border).sum()],
    }


def seams(args, folder):
    measured = ground(2 * MILLION, 2 * MILLION, seed=0)
    border, tiled = at_borders(measured, limits.TILE_POINTS), pcup.upsample(measured, model=MODEL)
    with patch.multiple(limits, TILE_POINTS=len(measured), TILE_QUOTA=len(tiled)):
        whole = seam_figures(measured, pcup.upsample(measured, model=MODEL), border)
    header(f"Mean at {border.sum():,} border points", "in tiles", "against the interior", "against one tile")
    for name, (near, inner) in seam_figures(measured, tiled, border).items():
        row(name, float(near), f"{near / inner - 1:+.1%}", f"{near / whole[name][0] - 1:+.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (time, memory, seams)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", type=int, default=[5 * MILLION, 50 * MILLION])
    parser.add_argument("--only", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--folder", help="where the files go  [default: the system's temporary folder]")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        for name in args.only:
            parts[name](args, Path(scratch))
