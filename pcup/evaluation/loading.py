"""Reading the files to be measured or looked at."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from pcup import io
from pcup.cloud import Cloud
from pcup.errors import PcupError, errors_prefixed, note
from pcup.evaluation.metrics import Mesh
from pcup.io.crs import metric_frame
from pcup.io.mesh import SUFFIXES, read_mesh
from pcup.io.validity import valid_rows

type Reading = Mapping[str, str | None]  # the keywords of `pcup.read`


def read_valid(path: Path, reading: Reading | None = None) -> Cloud:
    """The file's points, less the rows that are no measurements."""
    return _only_valid(io.read(path, **(reading or {})), path)


def read_truth(path: Path, reading: Reading | None = None) -> Cloud | Mesh:
    """A mesh if the file has triangles, and otherwise its points."""
    if path.suffix.lower() not in SUFFIXES:
        return read_valid(path, reading)
    vertices, triangles = read_mesh(path)
    return (vertices, triangles) if len(triangles) else _only_valid(Cloud(vertices), path)


def in_one_unit(like: Cloud, path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Converts coordinates to metres if those of `like` mix units, as degrees with heights do. Others stay."""
    with errors_prefixed(path):
        frame = metric_frame(like)
    if frame is None:
        return lambda xyz: xyz
    note(f"{path}: its axes differ in unit, so distances are in metres")
    return frame.to_metric


def _only_valid(cloud: Cloud, path: Path) -> Cloud:
    valid = valid_rows(cloud.xyz)
    if not valid.any():
        raise PcupError(f"{path}: no valid points")
    if valid.all():
        return cloud
    skipped = f"{len(cloud) - valid.sum():,} of {len(cloud):,} rows"
    note(f"{path}: left out {skipped}: not finite, no-data or missing returns")
    return cloud.select(valid)
