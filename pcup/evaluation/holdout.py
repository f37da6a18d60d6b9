"""Testing an upsampler on a scan that has no ground truth, by hiding some of its points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pcup.errors import PcupError
from pcup.evaluation.cores import cores
from pcup.evaluation.metrics import checked_points
from pcup.evaluation.midpoint import midpoints
from pcup.evaluation.nearest import Tree
from pcup.evaluation.results import HeatMaps, Results, Row

type Upsampler = Callable[[np.ndarray, int], np.ndarray]  # points [N, 3] and a count -> points [count, 3]

NOTHING, MIDPOINTS = "do nothing", "midpoints"
FEWEST = 16  # points on either side of the split
FITTED = 16  # points that stand for the surface around a point
RIDGE = 1e-3 * np.eye(6)  # keeps the fit sane where they lie on a line
BLOCK = 1 << 16


@dataclass(frozen=True)
class Trial:
    """What one method made of the kept points. Distances are in the scan's units."""

    count: int
    figures: dict[str, float]
    gaps: np.ndarray  # from each hidden point to the nearest output point
    new: np.ndarray  # [K, 3] the output, less the kept points
    strays: np.ndarray  # [K] from each of those to the nearest point of the whole scan


@dataclass(frozen=True)
class Holdout:
    kept: np.ndarray
    hidden: np.ndarray
    roughness: float  # the mean distance from a hidden point to the surface through its neighbours
    trials: dict[str, Trial]


def split(points: np.ndarray, ratio: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Kept and hidden points, at random. Repeats go first: a hidden point's twin would give it away."""
    if not 1 < ratio < np.inf:
        raise PcupError(f"the ratio must be above 1, not {ratio:g}")
    points = np.unique(checked_points(points, "the scan"), axis=0)
    kept = round(len(points) / ratio)
    if min(kept, len(points) - kept) < FEWEST:
        raise PcupError(
            f"too few distinct points ({len(points):,}) to keep {FEWEST} and hide {FEWEST} at a ratio of {ratio:g}"
        )
    keep = np.random.default_rng(seed).permutation(len(points)) < kept
    return points[keep], points[~keep]


def hold_out(points: np.ndarray, methods: dict[str, Upsampler], ratio: float = 4, seed: int = 0) -> Holdout:
    """Keeps 1 / `ratio` of `points`, and has two baselines and each of `methods` restore the count."""
    kept, hidden = split(points, ratio, seed)
    given, wanted, scan = Tree(kept), Tree(hidden), KDTree(np.concatenate([kept, hidden]))
    untouched = given.distances(wanted).mean()
    trials = {}
    for name, method in {NOTHING: lambda points, count: points, MIDPOINTS: midpoints, **methods}.items():
        output = Tree(checked_points(method(kept, scan.n), f"the output of {name}"))
        gaps = output.distances(wanted)
        figures = {"gap": gaps.mean(), "gap_p95": np.percentile(gaps, 95), "gap_ratio": gaps.mean() / untouched}
        new = output.points[output.order[given.distances(output)[output.order] > 0]]
        strays = scan.query(new, workers=cores())[0]
        if len(new):
            off_surface = _off_surface(new, scan, skip=0).mean()
            figures |= {"stray": strays.mean(), "stray_p95": np.percentile(strays, 95), "off_surface": off_surface}
        figures = {key: float(value) for key, value in figures.items()}
        trials[name] = Trial(len(output.points), figures, gaps, new, strays)
    return Holdout(kept, hidden, float(_off_surface(hidden[wanted.order], scan, skip=1).mean()), trials)


def _off_surface(points: np.ndarray, scan: KDTree, skip: int) -> np.ndarray:
    """From each point to a quadric fitted to its nearest points in `scan`, after the first `skip`.

    A plane would not do: it cuts through a curved surface just as midpoints do, and would favour them.
    """
    distances = np.empty(len(points))
    for start in range(0, len(points), BLOCK):
        block = points[start : start + BLOCK]
        reach, rows = scan.query(block, k=np.arange(FITTED) + 1 + skip, workers=cores())
        local = (np.concatenate([block[:, None], scan.data[rows]], axis=1) - block[:, None]) / reach[:, -1:, None]
        local -= local[:, 1:].mean(axis=1, keepdims=True)  # [B, 1 + FITTED, 3]: the point, then its neighbours
        axes = np.linalg.eigh(local[:, 1:].mT @ local[:, 1:])[1]
        height, u, v = np.moveaxis(local @ axes, 2, 0)
        terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=2)
        fit = np.linalg.solve(terms[:, 1:].mT @ terms[:, 1:] + RIDGE, terms[:, 1:].mT @ height[:, 1:, None])
        above = np.abs(height[:, 0] - (terms[:, :1] @ fit)[:, 0, 0]) * reach[:, -1]
        distances[start : start + BLOCK] = np.minimum(above, reach[:, 0])  # beyond its points, a quadric runs wild
    return distances


def summarise(holdout: Holdout, name: str, pictures: bool = False) -> Results:
    kept, hidden = len(holdout.kept), len(holdout.hidden)
    convention = [
        f"Hid {hidden:,} of {kept + hidden:,} distinct points at random, and upsampled the other {kept:,}.",
        "Distances are in the scan's units, as the mean and the 95th percentile. Lower is better.",
        "Gap: from a hidden point to the result. Gap left: that mean, as a share of doing nothing.",
        "Stray: from a new point to the nearest point of the whole scan.",
        "Off surface: from a new point to a curved patch fitted to the whole scan around it.",
        f"The hidden points themselves lie {holdout.roughness:.3g} off surface: the scan's noise and fine detail.",
    ]
    rows = [Row(name, method, trial.count, trial.figures) for method, trial in holdout.trials.items()]
    results = Results(f"Hold-out test of {name}", "world", convention, rows=rows)
    if pictures:
        from pcup.pictures.heat import heat_maps

        gaps = {method: (holdout.hidden, trial.gaps) for method, trial in holdout.trials.items()}
        strays = {method: (trial.new, trial.strays) for method, trial in holdout.trials.items() if len(trial.new)}
        results.heat_maps = [
            HeatMaps(name, "Hidden points, by gap", *heat_maps(gaps, holdout.hidden)),
            HeatMaps(name, "New points, by stray", *heat_maps(strays, holdout.hidden)),
        ]
    return results
