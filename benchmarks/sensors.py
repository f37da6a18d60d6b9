"""Does pcup invent geometry? Scans a known scene with five sensors, upsamples, and measures.

python benchmarks/sensors.py [MODEL]
"""

import sys

import numpy as np
import scene
from scipy.spatial import KDTree

import pcup


def scene_figures(scan, **options):
    """Lengths are in local input spacings. NaN stands for something that this sensor doesn't see."""
    dense = pcup.upsample(pcup.Cloud(scan.xyz, {"classification": scan.labels}), **options)
    new, labels = dense.xyz[len(scan.xyz) :], dense.fields["classification"][len(scan.xyz) :]
    moved, nearest = KDTree(scan.xyz).query(new)
    distances = np.array([surface.distance(new) for surface in scene.SURFACES])
    off, truth = distances.min(0), np.array([surface.label for surface in scene.SURFACES])[distances.argmin(0)]
    natural = np.isin(truth, (scene.GROUND, scene.VEGETATION))
    figures = {
        "on surface": np.mean(off <= scan.spacing[nearest] / 2),
        "veil points": np.sum(off > scan.spacing[nearest]),
        "right class": np.mean((labels == truth)[natural]),
        "filled": np.mean(moved > scan.spacing[nearest] / 4),
        "opening kept": np.nan,
        "wire": np.nan,
    }
    for centre, half in scene.WINDOW, scene.SKYLIGHT:
        rim = np.abs(scan.xyz - centre).max(1) < 1.3 * half
        if rim.sum() > 20 and 2 * half > 5 * np.median(scan.spacing[rim]):
            figures["opening kept"] = np.fmin(figures["opening kept"], np.abs(new - centre).max(1).min() / half)
    to_pole = KDTree([scene.CABLE.start, scene.CABLE.end]).query(new)[0]
    wire = (labels == scene.WIRE) & (to_pole > 4 * scan.spacing[nearest])
    if wire.any():
        figures["wire"] = np.max(scene.CABLE.distance(new[wire]) / scan.spacing[nearest][wire])
    return figures


def sheet(pattern, seed, size=40):
    """A gently curved square with one point to a unit of area, centred on the origin."""
    random = np.random.default_rng(seed)
    xy = np.stack(np.meshgrid(*[np.arange(size) - size / 2] * 2), -1).reshape(-1, 2) + random.random(2)
    xy = {
        "grid": xy,
        "jittered": xy + random.uniform(-0.3, 0.3, xy.shape),
        "random": size * (random.random(xy.shape) - 0.5),
    }
    return np.c_[xy[pattern], np.sin(xy[pattern] / 9).sum(1)]


def sheet_figures(pattern, seeds=range(8), width=5, **options):
    """The worst over several sheets, each with a round hole so many spacings wide."""
    kept, growth = [], []
    for seed in seeds:
        xyz = sheet(pattern, seed)
        xyz = xyz[np.hypot(*xyz[:, :2].T) > width / 2]
        new = pcup.upsample(xyz, **options)[len(xyz) :]
        kept.append(np.hypot(*new[:, :2].T).min() / (width / 2))
        growth.append(np.maximum(new.max(0) - xyz.max(0), xyz.min(0) - new.min(0))[:2].max())
    return {"hole's radius kept": min(kept), "border growth": max(growth)}


def power_lines(seed):
    """Two to seven sagging wires over ground, side by side or stacked: the points, the true wires, and their step."""
    random = np.random.default_rng(seed)
    count, step = random.integers(2, 8), random.uniform(0.25, 0.8)
    gap, lift, sag = step * random.uniform(3.5, 9), random.uniform(6, 15), random.uniform(0, 0.004)
    is_stacked = random.random() < 0.25
    ground = 0.9 * np.mgrid[:70, :40].reshape(2, -1).T - [31, 18]
    ground = np.c_[ground + random.uniform(-0.3, 0.3, ground.shape), np.zeros(len(ground))]

    def wire(x, number):
        offset = [0, 0, number * gap] if is_stacked else [0, (number - count / 2) * gap, 0]
        return np.c_[x, 0 * x, lift + sag * x**2] + offset

    places = np.arange(-30, 30, step)
    wires = np.concatenate([wire(places + random.random() * step * (seed % 2), n) for n in range(count)])
    wires += random.normal(0, random.choice([0, 0.01, 0.03]), wires.shape)
    return np.r_[ground, wires], np.concatenate([wire(np.arange(-31, 31, 0.02), n) for n in range(count)]), step


def share_off_wires(seed, **options):
    """Of the new points above the ground, those over half a step from every wire."""
    xyz, truth, step = power_lines(seed)
    new = pcup.upsample(xyz, **options)[len(xyz) :]
    return np.mean(KDTree(truth).query(new[new[:, 2] > 1])[0] > step / 2)


def print_table(title, rows):
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join('' if np.isnan(v) else f'{v:.4g}' for v in figures.values())} |")


if __name__ == "__main__":
    options = {"model": sys.argv[1]} if sys.argv[1:] else {}
    print_table("Sensor", {name: scene_figures(scan(), **options) for name, scan in scene.sensors().items()})
    for width in 5, 8:
        sheets = {pattern: sheet_figures(pattern, width=width, **options) for pattern in ("grid", "jittered", "random")}
        print_table(f"Sampling, hole of {width}", sheets)
    shares = np.array([share_off_wires(seed, **options) for seed in range(100, 200)])
    bundles = {
        "no point off": np.mean(shares == 0),
        "under 1%": np.mean(shares < 0.01),
        "over 10%": np.mean(shares > 0.1),
    }
    print_table("Share of the scenes", {"power lines": bundles})
