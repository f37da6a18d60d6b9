"""Which file each input's result goes to, and whether it may."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from pcup.errors import PcupError
from pcup.io import can_read, output_suffix
from pcup.io.files import RESULT_TAG

_COPC = re.compile(r"(?<=.)\.copc$", re.IGNORECASE)  # the output is plain LAZ


def pair_up(inputs: Sequence[Path], output: str | None, tag: str) -> list[tuple[Path, Path]]:
    """(source, destination) for every file that the arguments name. An output folder is created."""
    sources = list(dict.fromkeys(file for path in inputs for file in _files(path, beside=output is None)))
    if output is None:
        return [(source, source.with_name(f"{source.stem}_{tag}{output_suffix(source)}")) for source in sources]
    folder = Path(output)
    if len(inputs) == 1 and not inputs[0].is_dir() and not folder.is_dir() and not output.endswith(("/", os.sep)):
        return [(sources[0], folder)]
    if not folder.is_dir() and (folder.exists() or (can_read(folder) and not output.endswith(("/", os.sep)))):
        raise PcupError(f"{folder}: with a folder or several inputs, the output must be a folder")
    folder.mkdir(parents=True, exist_ok=True)
    return [(source, folder / f"{_COPC.sub('', source.stem)}{output_suffix(source)}") for source in sources]


def _files(path: Path, beside: bool) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if can_read(file) and not file.is_dir() and file.name[0] != ".")
    if beside:  # what an earlier run left there is no input
        stems = {file.stem for file in files}
        files = [f for f in files if not (RESULT_TAG.search(f.stem) and RESULT_TAG.sub("", f.stem) in stems)]
    if not files:
        raise PcupError(f"{path}: no point cloud files in this folder")
    return files


def identity(path: Path) -> tuple[int, int] | Path:
    """The same for all names of one file, through links too."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def check_free(path: Path, force: bool, inputs: Collection[object] = ()) -> None:
    """Raises unless a file can be created at `path` without loss. `inputs` holds the inputs' identities."""
    if identity(path) in inputs:
        raise PcupError(f"{path}: is an input, and pcup never overwrites an input")
    if path.exists() and not path.is_file():
        raise PcupError(f"{path}: not a regular file, so it can't be replaced")
    if path.exists() and not force:
        raise PcupError(f"{path}: already exists; use --force to replace it")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise PcupError(f"{path}: can't write in its folder: {error.strerror}") from error
