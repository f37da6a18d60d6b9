"""Scoring files and folders of predictions against their ground truth."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError, note
from pcup.evaluation.loading import Reading, in_one_unit, read_truth, read_valid
from pcup.evaluation.metrics import THRESHOLD, Measurement, Mesh, Settings, mean_figures, measure
from pcup.evaluation.pairing import Shape, pair
from pcup.evaluation.results import HeatMaps, Results, Row


def compare(
    preds: list[Path],
    gt: Path,
    mesh: Path | None,
    settings: Settings,
    *,
    reading: Reading | None = None,
    pictures: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> Results:
    """Scores every pair that it can. The others go into `errors`, and each mean says how many shapes it covers."""
    shapes, errors = pair(preds, gt, mesh)
    title = f"{preds[0]} against {gt}" if len(preds) == 1 else f"Against {gt}"
    results = Results(title, settings.units, _convention(settings), len(shapes), errors=errors)
    unequal = []
    for done, shape in enumerate(shapes, 1):
        scored = _score(shape, settings, reading, errors) if shape.preds else {}
        for pred, (points, measurement) in scored.items():
            results.rows.append(Row(shape.name, str(pred), len(points), measurement.figures))
            if len(points) != len(measurement.truth):
                unequal.append(
                    f"{shape.preds[pred]} has {len(points):,} points for {len(measurement.truth):,} true ones"
                )
        if pictures and scored:
            results.heat_maps += _heat_maps(shape.name, scored)
        progress(done / len(shapes))
    if unequal and settings.units == "paper":
        more = f" (and {len(unequal) - 1} more)" if len(unequal) > 1 else ""
        note(f"{unequal[0]}{more}; the papers' figures are for equal counts")

    for method in map(str, preds):
        if rows := [row for row in results.rows if row.method == method]:
            name = "mean" if len(rows) == len(shapes) and not errors else f"mean of {len(rows)}"
            name += f" of {len(shapes)}" if len(rows) < len(shapes) else ""
            figures = mean_figures([row.figures for row in rows], [row.points or 0 for row in rows])
            results.means.append(Row(name, method, None, figures, len(rows)))
    return results


def _convention(settings: Settings) -> list[str]:
    within = f"{settings.threshold:g}" if settings.threshold else f"{THRESHOLD:.0%} of the ground truth's radius"
    if settings.units == "paper":
        lines = [
            "The convention of the PU-GAN and PU-GCN papers. All but the F-score are x 1e-3.",
            "CD, HD: each cloud in its own unit ball, squared distances, both directions added.",
            "CD shared: both clouds in the ground truth's unit ball, so a shift or a wrong scale shows.",
        ]
    else:
        lines = [
            "Plain distances, in the files' units.",
            "Accuracy: mean distance to the ground truth. Completeness: from it. CD: the mean of the two.",
            "HD: the largest distance in either direction.",
        ]
    lines.append("P2F: distance to the mesh, where there is one, in the files' units; its mean pools all points.")
    if settings.uniformity:
        lines.append("Uniformity: PU-GAN's, on 1,000 geodesic disks of each size, in the files' units.")
    return [*lines, f"F-score: within {within}. Higher is better here, and lower everywhere else."]


def _score(
    shape: Shape, settings: Settings, reading: Reading | None, errors: list[str]
) -> dict[Path, tuple[np.ndarray, Measurement]]:
    try:
        truth, mesh = _read_truths(shape, reading)
    except PcupError as error:
        errors.append(str(error))
        return {}
    scored = {}
    for pred, file in shape.preds.items():
        prefix = ""
        try:
            cloud = read_valid(file, reading)
            convert = in_one_unit(truth, shape.gt) if truth and "crs" in truth.metadata else in_one_unit(cloud, file)
            points, true_points = convert(cloud.xyz), convert(truth.xyz) if truth else None
            surface = (convert(mesh[0]), mesh[1]) if mesh else None
            prefix = f"{file} against {shape.mesh or shape.gt}: "  # a reader's errors name their file already
            scored[pred] = points, measure(points, true_points, surface, settings)
        except PcupError as error:
            errors.append(f"{prefix}{error}")
    return scored


def _read_truths(shape: Shape, reading: Reading | None) -> tuple[Cloud | None, Mesh | None]:
    truth = read_truth(shape.gt, reading)
    if shape.mesh is None:
        return (truth, None) if isinstance(truth, Cloud) else (None, truth)
    if not isinstance(truth, Cloud):
        raise PcupError(f"{shape.gt}: a mesh, but beside --mesh the ground truth must be a cloud")
    if isinstance(mesh := read_truth(shape.mesh), Cloud):
        raise PcupError(f"{shape.mesh}: not a mesh: it has no triangles")
    return truth, mesh


def _heat_maps(name: str, scored: dict[Path, tuple[np.ndarray, Measurement]]) -> list[HeatMaps]:
    from pcup.pictures.heat import heat_maps

    first = next(iter(scored.values()))[1]
    surface = "mesh" if "p2f" in first.figures else "nearest true point"
    errors = {str(pred): (points, measured.errors) for pred, (points, measured) in scored.items()}
    gaps = {str(pred): (measured.truth, measured.gaps) for pred, (_, measured) in scored.items()}
    return [
        HeatMaps(name, f"Predicted points, by distance to the {surface}", *heat_maps(errors, first.truth)),
        HeatMaps(name, "True points, by distance to the nearest predicted point", *heat_maps(gaps, first.truth)),
    ]
