"""Whatever a user has, as shapes to cut patches from, split into training and validation."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import torch

from pcup import io
from pcup.cloud import SYNTHETIC, Cloud
from pcup.errors import PcupError, note
from pcup.geometry.duplicates import first_occurrences
from pcup.geometry.neighbours import Tree
from pcup.io import mesh
from pcup.io.validity import valid_rows
from pcup.models.network import RATIO_PER_PASS
from pcup.runtime.memory import total_memory
from pcup.runtime.threads import parallel_map, spans
from pcup.training import patch_file
from pcup.training.folders import held_out, list_files, note_skipped, part_of, unit_mesh
from pcup.training.patches import MESH_DENSITY, SCAN_DENSITY, Mesh, Scan, Shape, Stored, with_normals
from pcup.training.recipe import Recipe
from pcup.training.spill import Spill

CELL = 1 << 16  # most points in a part of a scan
FEWEST_CELLS = 4  # so that a lone scan can spare one for validation
SURFACE_DENSITY = 8  # the fewest stored points for each input point with which the surface loss is used


@dataclass(frozen=True)
class Dataset:
    training: list[Shape]
    validation: list[Shape]
    recipe: Recipe  # as the data allows it
    density: int  # the most surface points that a patch has for each input point
    description: str

    def odds(self, shapes: list[Shape]) -> np.ndarray:
        """Each shape's chance of being drawn: by its patches in an epoch, times the first of `draws` that matches."""
        patterns, size = self.recipe.draws.items(), self.recipe.patch_size
        factors = [next((f for pattern, f in patterns if fnmatchcase(shape.name, pattern)), 1) for shape in shapes]
        weights = np.array([shape.patches_an_epoch(size) for shape in shapes]) * factors
        if not weights.sum():
            raise PcupError("the draws table leaves nothing to train or validate on")
        return weights / weights.sum()

    def mesh_picker(
        self, shapes: list[Shape], random: np.random.Generator
    ) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        """A function that draws one of the meshes among the shapes, to stand in a simulated place."""
        meshes = [shape for shape in shapes if isinstance(shape, Mesh)]
        if not meshes:
            raise PcupError("simulated places are built around meshes, so training on them needs two or more meshes")
        odds = self.odds([*meshes])
        return lambda: meshes[random.choice(len(meshes), p=odds)].load()

    def patches_an_epoch(self) -> float:
        return sum(shape.patches_an_epoch(self.recipe.patch_size) for shape in self.training)

    def fingerprint(self) -> str:
        shapes = [(s.name, s.digest) for s in (*self.training, *self.validation)]
        return hashlib.sha256(ascii(shapes).encode()).hexdigest()


def load_dataset(root: Path, recipe: Recipe, spill: Spill, progress: Callable[[float], None]) -> Dataset:
    """Reads every file once. Folders named `test` are left alone, and patch files go before other files."""
    files = list_files(root, lambda path: _is_patch_file(path) or io.can_read(path) or _is_mesh_file(path))
    files = {name: path for name, path in files.items() if part_of(name) != "test"}
    if any(part_of(name) == "train" for name in files):
        files = {name: path for name, path in files.items() if part_of(name)}
    if patch_files := {name: path for name, path in files.items() if _is_patch_file(path)}:
        if len(patch_files) < len(files):
            note(f"{root}: using its HDF5 patches, and none of its {len(files) - len(patch_files):,} other files")
        files = patch_files

    shapes: list[Shape] = []
    for number, (name, path) in enumerate(files.items()):
        try:
            shapes += _read_stored(name, path) if patch_files else [_read_shape(name, path, recipe.patch_size, spill)]
        except PcupError as error:
            if not root.is_dir():
                raise
            note_skipped(error)
        progress((number + 1) / len(files))
    if not shapes:
        raise PcupError(f"{root}: no mesh, scan or HDF5 patch file to train on (folders named test don't count)")

    for pattern in recipe.draws:
        if not any(fnmatchcase(shape.name, pattern) for shape in shapes):
            note(f"{root}: no file matches {pattern!r} of the draws table")
    training, validation = _split(root, shapes, recipe.validation_share)
    if stored := [shape.points for shape in shapes if isinstance(shape, Stored)]:
        recipe = _fitted_to_patches(recipe, min(stored))
        density = min(MESH_DENSITY, min(stored) // recipe.patch_size)
    else:
        density = MESH_DENSITY if any(isinstance(shape, Mesh) for shape in shapes) else SCAN_DENSITY
    needed = 24 * density * recipe.patch_size * (recipe.pool_size + 3 * recipe.validation_patches)  # six floats a point
    if needed > total_memory() / 2:
        raise PcupError(f"the patches would take {needed / 2**30:.0f} GiB, over half the memory: lower pool_size")
    description = f"{_count(training)} for training, {_count(validation)} for validation"
    return Dataset(training, validation, recipe, density, description)


def _is_patch_file(path: Path) -> bool:
    return path.suffix.lower() in patch_file.SUFFIXES


def _is_mesh_file(path: Path) -> bool:
    return path.suffix.lower() in mesh.SUFFIXES


def _read_stored(name: str, path: Path) -> list[Shape]:
    points, rows, names = patch_file.survey(path)
    if names is None or len(set(names)) == 1:
        return [Stored(name, path, points, rows, named=False)]
    shapes, which = np.unique(names, return_inverse=True)
    folder = name[: name.rfind("/") + 1]
    return [Stored(folder + shape, path, points, rows[which == n], named=True) for n, shape in enumerate(shapes)]


def _read_shape(name: str, path: Path, size: int, spill: Spill) -> Shape:
    if _is_mesh_file(path):
        vertices, triangles = mesh.read_mesh(path)
        if len(triangles):
            vertices = unit_mesh(path, vertices, triangles)
            return Mesh(name, spill.add(vertices.astype(np.float32)), spill.add(triangles.astype(np.int32)))

    points = _measured_points(io.read(path))
    if len(points) < RATIO_PER_PASS * size:
        raise PcupError(
            f"{path}: {len(points):,} distinct points are fewer than the {RATIO_PER_PASS * size:,} of one patch"
        )
    order = Tree(points).order
    most = min(CELL, max(-(-len(points) // FEWEST_CELLS), 2 * RATIO_PER_PASS * size))
    cells = [order[run] for run in spans(len(points), most)]

    def describe(rows: torch.Tensor) -> np.ndarray:
        offsets = points[rows] - points[rows].median(0).values
        return with_normals(offsets / offsets.abs().max()).numpy()

    return Scan(name, parallel_map(lambda rows: spill.add(describe(rows)), cells))


def _measured_points(cloud: Cloud) -> torch.Tensor:
    """Each once, and without those that pcup made."""
    rows = valid_rows(cloud.xyz)
    if SYNTHETIC in cloud.fields:
        rows &= ~cloud.fields[SYNTHETIC].reshape(len(cloud), -1).any(1)
    xyz = cloud.xyz[rows]
    return torch.from_numpy(xyz[first_occurrences(xyz)])


def _split(root: Path, shapes: list[Shape], share: float) -> tuple[list[Shape], list[Shape]]:
    validation = [shape for shape in shapes if part_of(shape.name) == "validation"]
    training = [shape for shape in shapes if part_of(shape.name) != "validation"]
    if not training:
        raise PcupError(f"{root}: every shape in it is for validation")
    if validation:
        return training, validation

    blocks = [shape for shape in shapes if isinstance(shape, Stored) and not shape.named]
    whole = [shape for shape in shapes if not isinstance(shape, Stored) or shape.named]
    stems = [shape.name if isinstance(shape, Stored) else shape.name.rpartition(".")[0] for shape in whole]
    chosen = held_out(stems, share) if len(set(stems)) > 1 else set()  # chair.obj and chair.off are one shape
    training = [shape for shape, stem in zip(whole, stems, strict=True) if stem not in chosen]
    validation = [shape for shape, stem in zip(whole, stems, strict=True) if stem in chosen]
    for block in blocks:  # a shape's patches are consecutive
        last = max(1, round(share * len(block.rows)))
        training += [replace(block, rows=block.rows[:-last])] * (len(block.rows) > last)
        validation.append(replace(block, rows=block.rows[-last:]))
    if not validation and isinstance(scan := training[0], Scan) and len(scan.cells) > 1:
        last = max(1, round(share * len(scan.cells)))
        training, validation = [replace(scan, cells=scan.cells[:-last])], [replace(scan, cells=scan.cells[-last:])]
        note(f"{root}: only one scan, so one end of it serves for validation")
    if not (training and validation):
        raise PcupError(f"{root}: too little data to set some aside for validation; two shapes are the least")
    return training, validation


def _fitted_to_patches(recipe: Recipe, points: int) -> Recipe:
    """Stored patches allow only so many input points, and sparse ones no surface loss."""
    size = min(recipe.patch_size, points // RATIO_PER_PASS)
    loss = recipe.loss
    if loss.surface and points < SURFACE_DENSITY * size:
        loss = replace(loss, surface=0.0, chamfer=loss.chamfer or 100 * loss.surface)  # of like magnitude
        note(f"the stored targets have only {points // size} points for each input point: using Chamfer loss")
    return replace(recipe, patch_size=size, loss=loss)


def _count(shapes: list[Shape]) -> str:
    counts = {
        ("mesh", "meshes"): sum(isinstance(shape, Mesh) for shape in shapes),
        ("scan", "scans"): sum(isinstance(shape, Scan) for shape in shapes),
        ("patch", "patches"): sum(len(shape.rows) for shape in shapes if isinstance(shape, Stored)),
    }
    return " and ".join(f"{count:,} {words[count > 1]}" for words, count in counts.items() if count)
