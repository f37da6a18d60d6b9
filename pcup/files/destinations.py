"""Which file each input's result goes to, and whether it may."""

import os
import re
import tempfile
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

from pcup.errors import PcupError
from pcup.files.datasets import Contents, contents_of
from pcup.files.request import File, Request
from pcup.io import can_read, output_suffix
from pcup.io.colmap import model_in
from pcup.io.files import RESULT_TAG
from pcup.io.ros import is_bag

_COPC = re.compile(r"(?<=.)\.copc$", re.IGNORECASE)  # the output is plain LAZ
type Copy = tuple[Path, Path]  # its source and its destination


def pair_up(inputs: Sequence[Path], output: str | None, request: Request) -> tuple[list[File], list[Copy]]:
    """Every file that the arguments name, and the tables that are to be copied.

    An output folder mirrors the tree of an input folder.
    """
    if output is None:
        return _in_folders(inputs, None, request)
    target = Path(output)
    may_be_file = not target.is_dir() and not output.endswith(("/", os.sep))
    if may_be_file and can_read(output):
        inputs = [model_in(path) or path for path in inputs]
    first, *others = inputs
    is_bag_folder = first.is_dir() and is_bag(first)
    if not others and (not target.is_dir() if is_bag_folder else may_be_file and not first.is_dir()):
        return [File(first, target, is_bag=is_bag(first))], []
    if (target.exists() and not target.is_dir()) or (may_be_file and (can_read(target) or is_bag(target))):
        raise PcupError(f"{target}: with a folder or several inputs, the output must be a folder")
    files, tables = _in_folders(inputs, target, request)
    copies = [to for _, to in chain(tables, *(file.labels for file in files))]
    for parent in {path.parent for path in [file.destination for file in files] + copies}:
        parent.mkdir(parents=True, exist_ok=True)
    return files, tables


def _in_folders(inputs: Sequence[Path], folder: Path | None, request: Request) -> tuple[list[File], list[Copy]]:
    """Without a `folder`, each result goes beside its source."""

    def place(source: Path, root: Path, suffix: str) -> Path:
        if folder is None:
            return source.with_name(f"{source.stem}_{request.options.tag}{suffix}")
        return folder / source.parent.relative_to(root) / f"{_COPC.sub('', source.stem)}{suffix}"

    files, tables = dict[Path, File](), list[Copy]()
    for path in inputs:
        root, contents = path.parent, Contents([path], {}, [])
        if path.is_dir() and not is_bag(path):
            root, contents = path, _contents(path, folder, request)
        for source in contents.clouds:
            bag = is_bag(source)
            destination = place(source, root, source.suffix if bag else output_suffix(source))
            labels = tuple((label, place(label, root, label.suffix)) for label in contents.labels.get(source, []))
            files.setdefault(source, File(source, destination, labels=labels, is_bag=bag))
        if folder:
            tables += [(table, place(table, root, table.suffix)) for table in contents.tables]
    return list(files.values()), tables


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
