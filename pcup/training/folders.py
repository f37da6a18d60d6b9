"""The files of a data folder, and which part of a split each belongs to."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from pcup.errors import PcupError, note
from pcup.geometry.mesh import triangle_areas

PARTS = {"train": "train", "test": "test", "val": "validation", "valid": "validation", "validation": "validation"}


def list_files(root: Path, wanted: Callable[[Path], bool]) -> dict[str, Path]:
    """The wanted files at any depth, in order, by their path within `root`. Hidden files and folders don't count."""
    if not root.exists():
        raise PcupError(f"{root}: no such file or folder")
    if not root.is_dir():
        return {root.name: root}
    found, seen = [], set()
    for folder, inner, names in os.walk(root, followlinks=True):
        again = Path(folder).resolve() in seen  # through a link
        seen.add(Path(folder).resolve())
        inner[:] = [] if again else sorted(name for name in inner if not name.startswith("."))
        found += [] if again else [Path(folder, name) for name in names if not name.startswith(".")]
    return {path.relative_to(root).as_posix(): path for path in sorted(found) if wanted(path)}


def part_of(name: str) -> str | None:
    """ "train", "validation" or "test", if a folder in the relative path `name` says so."""
    return next((PARTS[folder.lower()] for folder in reversed(name.split("/")[:-1]) if folder.lower() in PARTS), None)


def held_out(names: Iterable[str], share: float) -> set[str]:
    """That share of the names, and at least one, by their hash: adding a file hardly changes the choice."""
    ordered = sorted(set(names), key=lambda name: hashlib.sha256(os.fsencode(name)).digest())
    return set(ordered[: max(1, math.floor(share * len(ordered) + 0.5))])


def unit_mesh(path: Path, vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The vertices, moved and scaled so that the triangles just fit the unit ball around their box's centre."""
    used = vertices[triangles.ravel()]
    if not len(used) or not np.abs(used).max() < 1e150:
        raise PcupError(f"{path}: {'some vertices are not finite' if len(used) else 'it has no triangles'}")
    centre = (used.min(0) + used.max(0)) / 2
    vertices = np.nan_to_num(vertices - centre) / (np.linalg.norm(used - centre, axis=1).max() or 1)
    if triangle_areas(vertices, triangles).sum() < 1e-6:
        raise PcupError(f"{path}: its triangles have no area")
    return vertices


def note_skipped(error: PcupError) -> None:
    note(f"skipped {error}")
