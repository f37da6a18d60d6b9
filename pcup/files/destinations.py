"""Which file each input's result goes to, and whether it may."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from pcup.errors import PcupError
from pcup.files.datasets import Contents, contents_of
from pcup.files.request import File, Request
from pcup.io import can_read, output_suffix
from pcup.io.colmap import model_in
from pcup.io.files import RESULT_TAG
from pcup.io.ros import is_bag

_COPC = re.compile(r"(?<=.)\.copc$", re.IGNORECASE)  # the output is plain LAZ


def pair_up(inputs: Sequence[Path], output: str | None, request: Request) -> tuple[list[File], list[tuple[Path, Path]]]:
    """Every file that the arguments name, and the (source, destination) of each table that is to be copied.

    An output folder mirrors the tree of an input folder.
    """
    folder = None if output is None else Path(output)
    names_file = folder and not folder.is_dir() and not str(output).endswith(("/", os.sep))
    inputs = [model_in(path) or path if names_file and can_read(str(output)) else path for path in inputs]
    if (
        folder
        and not inputs[1:]
        and (names_file if not inputs[0].is_dir() else is_bag(inputs[0]) and not folder.is_dir())
    ):
        return [File(inputs[0], folder, is_bag=is_bag(inputs[0]))], []
    if folder and not folder.is_dir() and (folder.exists() or (names_file and (can_read(folder) or is_bag(folder)))):
        raise PcupError(f"{folder}: with a folder or several inputs, the output must be a folder")

    def place(source: Path, root: Path, suffix: str) -> Path:
        if folder is None:
            return source.with_name(f"{source.stem}_{request.options.tag}{suffix}")
        return folder / source.parent.relative_to(root) / f"{_COPC.sub('', source.stem)}{suffix}"

    files, tables = dict[Path, File](), list[tuple[Path, Path]]()
    for path in inputs:
        root, contents = (path, _contents(path, folder, request)) if _is_folder(path) else (path.parent, None)
        for source in contents.clouds if contents else [path]:
            labels = contents.labels.get(source, []) if contents else []
            destination = place(source, root, source.suffix if is_bag(source) else output_suffix(source))
            label_pairs = tuple((label, place(label, root, label.suffix)) for label in labels)
            files.setdefault(source, File(source, destination, labels=label_pairs, is_bag=is_bag(source)))
        tables += (
            [(table, place(table, root, table.suffix)) for table in contents.tables] if contents and folder else []
        )
    places = [file.destination for file in files.values()] + [to for _, to in tables]
    for parent in {path.parent for path in places + [to for file in files.values() for _, to in file.labels]}:
        if folder:
            parent.mkdir(parents=True, exist_ok=True)
    return list(files.values()), tables


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_bag(path)


def _contents(root: Path, output: Path | None, request: Request) -> Contents:
    contents = contents_of(root, output, wants_bags=request.topic is not None)
    if output is None:  # what an earlier run left there is no input
        stems = {str(path.with_suffix("")) for path in contents.clouds}
        results = {stem for stem in stems if RESULT_TAG.search(stem) and RESULT_TAG.sub("", stem) in stems}
        contents.clouds[:] = [path for path in contents.clouds if str(path.with_suffix("")) not in results]
    if not contents.clouds:
        raise PcupError(f"{root}: no {'bags' if request.topic else 'point cloud files'} in this folder")
    return contents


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
