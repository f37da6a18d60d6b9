"""Reading the files to be measured or looked at."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pcup import io
from pcup.cloud import Cloud
from pcup.errors import PcupError, PcupWarning
from pcup.evaluation.metrics import Mesh
from pcup.geometry.validity import valid_rows
from pcup.io.crs import metric_frame
from pcup.io.mesh import SUFFIXES, read_mesh


def read_valid(path: Path, columns: str | None = None) -> Cloud:
    """The file's points, less the rows that are no measurements."""
    return _only_valid(io.read(path, columns=columns), path)


def read_truth(path: Path, columns: str | None = None) -> Cloud | Mesh:
    """A mesh if the file has triangles, and otherwise its points."""
    if path.suffix.lower() not in SUFFIXES:
        return read_valid(path, columns)
    vertices, triangles = read_mesh(path)
    return (vertices, triangles) if len(triangles) else _only_valid(Cloud(vertices), path)


def in_one_unit(like: Cloud, path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Converts coordinates to metres if those of `like` mix units, as degrees with heights do. Others stay."""
    frame = metric_frame(like)
    if frame is None:
        return lambda xyz: xyz
    warnings.warn(f"{path}: its axes differ in unit, so distances are in metres", PcupWarning, stacklevel=2)
    return frame.to_metric


def _only_valid(cloud: Cloud, path: Path) -> Cloud:
    valid = valid_rows(cloud.xyz)
    if not valid.any():
        raise PcupError(f"{path}: no valid points")
    if valid.all():
        return cloud
    skipped = f"{len(cloud) - valid.sum():,} of {len(cloud):,} rows"
    warnings.warn(f"{path}: left out {skipped}: not finite, or missing returns", PcupWarning, stacklevel=2)
    return cloud.select(valid)
