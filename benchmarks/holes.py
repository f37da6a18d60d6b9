"""How well `--fill-holes` restores discs that are cut out of real scans, beside a linear TIN.

python benchmarks/holes.py SCAN...

A scan with a ground class is reduced to that. Discs are cut only where the scan covers them, and is a height field.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree

import pcup

WIDTHS = (8, 16, 32)  # in pitches, the distance between the rows of a grid as dense as the scan
DISCS = 24
SIDE = 2.0  # of the piece around a disc that is upsampled, in the disc's widths


def load(path):
    cloud = pcup.read(path)
    is_ground = cloud.fields.get("classification", np.zeros(len(cloud))) == 2
    xyz = cloud.xyz[is_ground] if is_ground.any() else cloud.xyz
    return np.unique(xyz[np.isfinite(xyz).all(1)], axis=0)


def discs(xyz, width):
    """Pieces of the scan in their own plane and pitch, each as the points outside its disc and those inside."""
    tree, random = KDTree(xyz), np.random.default_rng(0)
    for centre in xyz[random.permutation(len(xyz))[: 40 * DISCS]]:
        count = int(np.pi * (width / 2) ** 2)
        reach, rows = tree.query(centre, count)
        axes = np.linalg.eigh(np.cov(xyz[rows].T))[1][:, ::-1]
        piece = (xyz[tree.query_ball_point(centre, (2 * SIDE + 1) * reach[-1])] - centre) @ axes * width / 2 / reach[-1]
        radii = np.linalg.norm(piece[:, :2], axis=1)
        ring = piece[(radii > width / 2) & (radii < width / 2 + 4)]
        sectors = np.bincount((np.arctan2(ring[:, 1], ring[:, 0]) / np.pi * 6 + 6).astype(int) % 12, minlength=12)
        if sectors.min() > 0.3 * sectors.mean() > 0 and np.abs(piece[radii < width / 2 + 4, 2]).max() < width / 3:
            yield piece[radii >= width / 2], piece[radii < width / 2]


def errors(outside, inside, width):
    """Mean errors of the heights at the hidden points, for pcup and the TIN; or None if the hole stayed open."""
    new = pcup.upsample(outside, fill_holes=2 * width)[len(outside) :]
    if np.quantile(KDTree(new[:, :2]).query(inside[:, :2])[0], 0.95) > 1:
        return None
    near = [points[np.abs(points[:, 2]) < width / 2] for points in (np.r_[outside, new], outside)]
    heights = [LinearNDInterpolator(points[:, :2], points[:, 2])(inside[:, :2]) for points in near]
    return np.nanmean(np.abs(heights - inside[:, 2]), axis=1)


if __name__ == "__main__":
    print("| Scan | Width | Closed | pcup | Linear TIN |\n| --- | --- | --- | --- | --- |")
    for path in map(Path, sys.argv[1:]):
        xyz = load(path)
        for width in WIDTHS:
            found = [errors(*pair, width) for pair, _ in zip(discs(xyz, width), range(DISCS), strict=False)]
            if closed := [pair for pair in found if pair is not None]:
                ours, tin = np.mean(closed, 0)
                print(f"| {path.stem} | {width} | {len(closed)} of {len(found)} | {ours:.3f} | {tin:.3f} |")
