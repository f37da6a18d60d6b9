"""A data set by the PU600 protocol, in the published layout."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from pcup import io
from pcup.errors import PcupError
from pcup.geometry.fps import farthest
from pcup.geometry.mesh import sample_poisson
from pcup.geometry.neighbours import Tree
from pcup.io.mesh import SUFFIXES, read_mesh
from pcup.models.network import RATIO_PER_PASS
from pcup.runtime.scratch import locked_scratch, scratch_beside
from pcup.runtime.threads import parallel_map, thread_limit
from pcup.training.folders import held_out, list_files, note_skipped, part_of, unit_mesh
from pcup.training.patch_file import FORMAT_VERSION, PatchWriter

TEST_SHARE = 69 / 620  # PU600's
PATCH = 256
MESH_POINTS = 2500  # input points on a whole training mesh, as in PU1K
PATCHES_A_SAMPLING = 25  # more would show the same points again and again
TEST_SIZES = (256, 2048)
PATCH_FILE = f"poisson_{PATCH}_poisson_{RATIO_PER_PASS * PATCH}.h5"
AT_ONCE = 16  # meshes


def prepare(
    meshes: Path,
    output: Path,
    *,
    patches: int = 200,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[int, int]:
    """Returns the numbers of training and test meshes. `output` appears whole or not at all."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise PcupError(f"{output}: exists already; name a new or empty folder")
    if output.resolve() == Path.cwd():
        raise PcupError(f"{output}: the working folder can't be replaced; name a folder within it")
    files = list_files(meshes, lambda path: path.suffix.lower() in SUFFIXES)
    if not files:
        raise PcupError(f"{meshes}: no mesh files in it ({' '.join(SUFFIXES)})")
    stems = {name: name.rpartition(".")[0] for name in files}
    tested = {stems[name] for name in files if part_of(name) == "test"}
    if not tested and len(set(stems.values())) > 1:
        tested = held_out(stems.values(), TEST_SHARE)
    labels = _labels(stems)

    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with locked_scratch(scratch_beside(output), output) as scratch, thread_limit(threads):
        root, split = scratch.temporary / "data", dict[str, str]()
        (root / "train").mkdir(parents=True)

        def work(name: str) -> list[np.ndarray] | PcupError:
            try:
                vertices, triangles = read_mesh(files[name])
                vertices = unit_mesh(files[name], vertices, triangles)
            except PcupError as error:
                return error
            rng = np.random.default_rng([seed, *hashlib.sha256(os.fsencode(name)).digest()])
            if stems[name] in tested:
                _write_test_shape(root / "test", labels[name], vertices, triangles, rng)
                return []
            return cut_pairs(vertices, triangles, patches, rng)

        with (root / "train" / PATCH_FILE).open("w+b") as file, closing(PatchWriter(file)) as writer:
            for start in range(0, len(files), AT_ONCE):
                names = list(files)[start : start + AT_ONCE]
                for name, result in zip(names, parallel_map(work, names), strict=True):
                    if isinstance(result, PcupError):
                        note_skipped(result)
                        continue
                    split[name] = "train" if result else "test"
                    if result:
                        writer.add(stems[name], *result)
                progress((start + len(names)) / len(files))
        counts = Counter(split.values())
        if not split:
            raise PcupError(f"{meshes}: none of its meshes could be used")
        if not counts["train"]:
            (root / "train" / PATCH_FILE).unlink()
        about = {"format_version": FORMAT_VERSION, "patches_a_mesh": patches, "seed": seed, "split": split}
        (root / "dataset.json").write_text(json.dumps(about, indent=1) + "\n")
        if output.exists():
            output.rmdir()  # it is empty, but Windows renames nothing onto a folder
        root.rename(output)
    return counts["train"], counts["test"]


def cut_pairs(vertices: np.ndarray, triangles: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Inputs [count, 256, 3] and targets [count, 1024, 3]: independent samplings around the same FPS seeds."""
    samplings = -(-count // PATCHES_A_SAMPLING)
    inputs, targets, seeds = np.empty((count, PATCH, 3)), np.empty((count, RATIO_PER_PASS * PATCH, 3)), None
    for first in range(samplings):
        for patches in (targets, inputs):
            size = patches.shape[1]
            points = torch.from_numpy(sample_poisson(vertices, triangles, MESH_POINTS * size // PATCH, rng)[0])
            seeds = points[farthest(points, count)] if seeds is None else seeds
            patches[first::samplings] = points[Tree(points).nearest(seeds[first::samplings], size)[0]].numpy()
    return [inputs, targets]


def _labels(stems: dict[str, str]) -> dict[str, str]:
    """A file name for each mesh: its own where that is unique, and otherwise one with a number."""
    labels, used = {}, set()
    for name, stem in stems.items():
        label, number = stem.rpartition("/")[2], 1
        while label.lower() in used:
            number += 1
            label = f"{stem.rpartition('/')[2]}-{number}"
        used.add(label.lower())
        labels[name] = label
    return labels


def _write_test_shape(
    folder: Path, label: str, vertices: np.ndarray, triangles: np.ndarray, rng: np.random.Generator
) -> None:
    def target(*parts: str) -> Path:
        folder.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
        return folder.joinpath(*parts)

    for size in TEST_SIZES:
        for kind, count in (("input", size), ("gt", RATIO_PER_PASS * size)):
            points = sample_poisson(vertices, triangles, count, rng)[0].astype(np.float32)
            io.write(target(f"input_{size}", f"{kind}_{count}", f"{label}.xyz"), points)
    with target("original_meshes", f"{label}.off").open("w") as file:
        file.write(f"OFF\n{len(vertices)} {len(triangles)} 0\n")
        np.savetxt(file, vertices, "%.9g")
        np.savetxt(file, triangles, "3 %d %d %d")
