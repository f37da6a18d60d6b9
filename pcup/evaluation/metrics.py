"""Distances between a predicted cloud and its ground truth, on arrays in memory."""

from dataclasses import dataclass

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.evaluation.cores import on_cores
from pcup.evaluation.nearest import Tree
from pcup.evaluation.uniformity import DISK_SHARES, uniformity
from pcup.geometry.closest import closest_on_mesh
from pcup.geometry.mesh import sample_poisson

type Mesh = tuple[np.ndarray, np.ndarray]  # vertices [V, 3] and triangles [T, 3]

SCALES = {"paper": 1e3, "world": 1.0}
THRESHOLD = 0.01  # of the ground truth's radius
LARGEST = 1e70  # beyond it, the square of a triangle's area overflows


@dataclass(frozen=True)
class Settings:
    """The options of `evaluate`."""

    units: str = "paper"
    threshold: float | None = None
    uniformity: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.units not in SCALES:
            raise PcupError(f"units must be 'paper' or 'world', not {self.units!r}")
        if self.threshold is not None and not 0 < self.threshold < np.inf:
            raise PcupError(f"the F-score's threshold must be a positive distance, not {self.threshold}")


@dataclass(frozen=True)
class Measurement:
    figures: dict[str, float]
    truth: np.ndarray  # [M, 3] as given, or as sampled from the mesh
    errors: np.ndarray  # [N] from each predicted point to the mesh or, without one, to the nearest true point
    gaps: np.ndarray  # [M] from each true point to the nearest predicted one


def evaluate(
    pred: Cloud | np.ndarray,
    gt: Cloud | np.ndarray | None = None,
    *,
    mesh: Mesh | None = None,
    units: str = "paper",
    threshold: float | None = None,
    uniformity: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> dict[str, float]:
    """The figures that `pcup eval` prints for one cloud, by name.

    gt:         true points. Without them, `mesh` is Poisson-disk sampled to the count of `pred`.
    mesh:       vertices and triangles of the true surface, for P2F and uniformity.
    units:      "paper" for the conventions of PU-GAN and PU-GCN, times 1,000; "world" for plain distances.
    threshold:  the F-score's distance, in the clouds' units. By default 1% of the ground truth's radius.
    threads:    the most to search on. Distances to a mesh follow the environment variable IGL_NUM_THREADS instead.
    """
    with on_cores(threads):
        return measure(pred, gt, mesh, Settings(units, threshold, uniformity, seed)).figures


def measure(
    pred: Cloud | np.ndarray, gt: Cloud | np.ndarray | None, mesh: Mesh | None, settings: Settings
) -> Measurement:
    """As `evaluate`, with the distances behind the figures."""
    units, threshold, seed = settings.units, settings.threshold, settings.seed
    points = checked_points(pred, "the prediction")
    mesh = None if mesh is None else _checked_mesh(*mesh)
    if gt is not None:
        truth = checked_points(gt, "the ground truth")
    elif mesh is not None:
        truth = sample_poisson(*mesh, len(points), seed)[0]
    else:
        raise PcupError("there is nothing to compare with: give true points, a mesh or both")

    ours, theirs = Tree(points), Tree(truth)
    errors, gaps = theirs.distances(ours), ours.distances(theirs)
    figures = _paper_figures(ours, theirs, errors, gaps) if units == "paper" else _world_figures(errors, gaps)
    fscore = _fscore(errors, gaps, threshold or THRESHOLD * unit_ball(truth)[1])
    if mesh is not None:
        errors[ours.order] = point_to_mesh(points[ours.order], mesh)
        figures |= {"p2f": SCALES[units] * errors.mean(), "p2f_std": SCALES[units] * errors.std()}
    figures["fscore"] = fscore
    if settings.uniformity:
        figures |= _uniformity_figures(points, mesh, SCALES[units], seed)
    return Measurement({name: float(value) for name, value in figures.items()}, truth, errors, gaps)


def mean_figures(figures: list[dict[str, float]], counts: list[int]) -> dict[str, float]:
    """The papers' summary of several shapes: equal weights, but P2F pooled over all `counts` points.

    A figure that some shape lacks has no mean.
    """
    columns = {name: np.array([row.get(name, np.nan) for row in figures]) for row in figures for name in row}
    means = {name: values.mean() for name, values in columns.items()}
    if "p2f" in columns:
        means["p2f"] = np.average(columns["p2f"], weights=counts)
        variances = columns["p2f_std"] ** 2 + (columns["p2f"] - means["p2f"]) ** 2
        means["p2f_std"] = np.sqrt(np.average(variances, weights=counts))
    return {name: float(value) for name, value in means.items()}


def point_to_mesh(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """[N] exact distances to the nearest triangle."""
    vertices, triangles = mesh
    origin = vertices[triangles[0, 0]]
    return np.sqrt(closest_on_mesh(points - origin, vertices - origin, triangles).squares)


def unit_ball(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The centroid and the largest distance from it, by which the papers normalise a cloud."""
    centre = points[0] + (points - points[0]).mean(axis=0)
    return centre, float(np.linalg.norm(points - centre, axis=1).max())


def checked_points(cloud: Cloud | np.ndarray, what: str) -> np.ndarray:
    points = (cloud if isinstance(cloud, Cloud) else Cloud(cloud)).xyz
    if not len(points):
        raise PcupError(f"{what} has no points")
    if not np.abs(points).max() < LARGEST:
        raise PcupError(f"{what} has coordinates that are NaN, infinite or beyond {LARGEST:g}")
    return points


def _checked_mesh(vertices: np.ndarray, triangles: np.ndarray) -> Mesh:
    """libigl checks nothing, and crashes on an index out of range."""
    vertices, triangles = Cloud(vertices).xyz, np.asarray(triangles)
    if triangles.shape[1:] != (3,) or not len(triangles) or triangles.dtype.kind not in "iu":
        raise PcupError("a mesh needs triangles: integers of the shape [T, 3]")
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise PcupError("the mesh has triangles that refer to missing vertices")
    checked_points(vertices[triangles.ravel()], "the mesh")
    return vertices, triangles.astype(np.int64)


def _paper_figures(ours: Tree, theirs: Tree, errors: np.ndarray, gaps: np.ndarray) -> dict[str, float]:
    (centre, radius), (true_centre, true_radius) = unit_ball(ours.points), unit_ball(theirs.points)
    if not radius or not true_radius:
        what = "the ground truth" if radius else "the prediction"
        raise PcupError(f"{what} is a single point, which can't be scaled to the unit ball; use world units")
    # Moving one cloud into the other's ball, rather than both into the unit ball, lets the trees serve again.
    there = theirs.distances(ours, (ours.points - centre) * (true_radius / radius) + true_centre) / true_radius
    back = ours.distances(theirs, (theirs.points - true_centre) * (radius / true_radius) + centre) / radius
    figures = {
        "cd": np.mean(there**2) + np.mean(back**2),
        "hd": there.max() ** 2 + back.max() ** 2,
        "cd_shared": (np.mean(errors**2) + np.mean(gaps**2)) / true_radius**2,
    }
    return {name: SCALES["paper"] * value for name, value in figures.items()}


def _world_figures(errors: np.ndarray, gaps: np.ndarray) -> dict[str, float]:
    return {
        "cd": (errors.mean() + gaps.mean()) / 2,
        "hd": max(errors.max(), gaps.max()),
        "accuracy": errors.mean(),
        "completeness": gaps.mean(),
    }


def _fscore(errors: np.ndarray, gaps: np.ndarray, threshold: float) -> float:
    precision, recall = np.mean(errors <= threshold), np.mean(gaps <= threshold)
    return float(2 * precision * recall / (precision + recall)) if precision else 0.0


def _uniformity_figures(points: np.ndarray, mesh: Mesh | None, scale: float, seed: int) -> dict[str, float]:
    if mesh is None:
        raise PcupError("uniformity is measured on a mesh, and the ground truth has none")
    values = scale * uniformity(points, *mesh, seed)
    return {f"uniformity_{100 * share:.1f}": value for share, value in zip(DISK_SHARES, values, strict=True)}
