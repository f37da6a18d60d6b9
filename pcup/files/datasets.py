"""What a folder holds, at any depth: its clouds, and in the data sets that pcup knows, what belongs with them."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from pcup.errors import PcupError, note
from pcup.io import can_read
from pcup.io.colmap import is_model_part, model_in
from pcup.io.ros import is_bag

KITTI_SWEEPS = re.compile(r"velodyne(_reduced)?|velodyne_points")
NUSCENES_LABELS = ("lidarseg", "panoptic")


class Contents(NamedTuple):
    clouds: list[Path]
    labels: dict[Path, list[Path]]  # of those clouds that have any
    tables: list[Path]  # poses, calibration and so on, without which the data set's loaders don't work


def contents_of(root: Path, output: Path | None, wants_bags: bool) -> Contents:
    """Hidden files and the `output` folder are left out."""
    files = _files_in(root, {output.resolve()} - {root.resolve()} if output else set())
    if wants_bags:
        return Contents([path for path in files if is_bag(path)], {}, [])
    files = [path for path in files if not (is_model_part(path) and model_in(path.parent) not in (None, path))]
    if descriptions := [path for path in files if path.name == "sample_data.json"]:
        return _nuscenes(files, descriptions)
    if any(path.suffix == ".bin" and any(map(KITTI_SWEEPS.fullmatch, path.absolute().parts[-3:-1])) for path in files):
        return _kitti(files, root)
    return Contents([path for path in files if can_read(path)], {}, [])


def _files_in(folder: Path, seen: set[Path]) -> list[Path]:
    """Links are followed, but no folder is entered twice. A bag that is a folder counts as a file."""
    if (real := folder.resolve()) in seen:
        return []
    seen.add(real)
    with os.scandir(folder) as entries:
        found = sorted((entry.name, entry.is_dir()) for entry in entries if not entry.name.startswith("."))
    files = []
    for name, is_folder in found:
        files += _files_in(folder / name, seen) if is_folder and not is_bag(folder / name) else [folder / name]
    return files


def _kitti(files: list[Path], root: Path) -> Contents:
    """Its text files are no clouds, and neither are the .bin files of its voxel grids."""
    clouds = [path for path in files if can_read(path) and path.suffix != ".txt" and path.parent.name != "voxels"]
    beside = {path: path.parent.parent / "labels" / f"{path.stem}.label" for path in clouds if path.parent != root}
    present = set(files)
    if KITTI_SWEEPS.fullmatch(root.absolute().name) and (root.absolute().parent / "labels").is_dir():
        note(f"{root}: the labels beside this folder are left behind; give the folder above it to take them along")
    labels = {path: [label] for path, label in beside.items() if label in present and path.parent.name == "velodyne"}
    return Contents(clouds, labels, [path for path in files if path.suffix in (".txt", ".yaml")])


def _nuscenes(files: list[Path], descriptions: list[Path]) -> Contents:
    """Its tables say which labels belong to which sweep. Its other .bin and .pcd files are labels and radar."""
    labels, present = defaultdict(list), set(files)
    for description in descriptions:
        root, tables = description.parent.parent, [description.with_name(f"{name}.json") for name in NUSCENES_LABELS]
        if tables := [table for table in tables if table in present]:
            sweeps = _file_names(description, "token", ".pcd.bin")
            for table in tables:
                for token, name in _file_names(table, "sample_data_token", (".bin", ".npz")).items():
                    if token in sweeps and root / name in present:
                        labels[root / sweeps[token]].append(root / name)
    tables = [path for path in files if path.suffix == ".json" or path.parent.name == "maps"]
    return Contents([path for path in files if path.name.endswith(".pcd.bin")], dict(labels), tables)


def _file_names(table: Path, key: str, endings: str | tuple[str, ...]) -> dict[str, str]:
    """By each record's `key`. The full data set has millions of records, so none is kept whole."""
    names = {}

    def enter(record: dict[str, Any]) -> None:
        if record["filename"].endswith(endings) and record.get("is_key_frame", True):
            names[record[key]] = record["filename"]

    try:
        json.loads(table.read_bytes(), object_hook=enter)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise PcupError(f"{table}: damaged, or not a table of nuScenes") from error
    return names
