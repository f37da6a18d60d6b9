"""From the arguments to a batch of files that can be upsampled. A bad one doesn't stop the rest."""

import filecmp
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from pcup.errors import FAILURES, PcupError
from pcup.files import budget, destinations
from pcup.files.request import File, Listener, Request
from pcup.io import check_writable, size_of
from pcup.io.files import Size
from pcup.io.ros import check_convertible
from pcup.models.bundled import find_checkpoint
from pcup.runtime.atomic import replacing

BAG_MESSAGE = Size(1 << 18, 48, 0)  # a sweep of 128 beams
NOT_FOR_BAGS = ("normals", "confidence", "mosaic", "scheduler", "preview", "encoding", "columns", "crs")


def check_files(inputs: Sequence[Path], output: str | None, request: Request, listener: Listener) -> list[File]:
    """Raises if nothing can be done. A file's own failure goes to the listener."""
    find_checkpoint(request.model)
    find_checkpoint(request.judge)
    if request.memory is not None and request.memory < budget.LEAST_MEMORY:
        raise PcupError(f"--memory must be at least {budget.LEAST_MEMORY / 2**20:.0f}M")
    if request.mosaic and (output is None or not (inputs[1:] or inputs[0].is_dir())):
        raise PcupError("--mosaic takes a folder or several files, and an output folder: -o OUT")
    if request.scheduler and find_spec("distributed") is None:
        raise PcupError("--scheduler needs pcup's 'cluster' extra: pip install 'dask[distributed]'")
    if request.skip_existing and request.force:
        raise PcupError("--skip-existing keeps the outputs that exist, and --force replaces them; give one")
    if request.mosaic and request.options.beams:
        raise PcupError("--beams takes each sweep alone, so it doesn't go with --mosaic")
    files, tables = destinations.pair_up(inputs, output, request)
    sources = [file.source for file in files] + [label for file in files for label, _ in file.labels]
    identities = {destinations.identity(path) for path in sources + [table for table, _ in tables] if path.exists()}
    if request.preview:
        if files[1:] or request.preview.suffix.lower() != ".png":
            raise PcupError(f"{request.preview}: --preview takes one input, and writes a .png file")
        destinations.check_free(request.preview, request.force, identities)
    if request.skip_existing and not request.mosaic:  # a mosaic needs every input, and skips by its own record
        is_done = [
            file.destination.exists() and destinations.identity(file.destination) not in identities for file in files
        ]
        files = [file for file, done in zip(files, is_done, strict=True) if not done]
        listener.skipped(sum(is_done))
    for source, destination in tables:
        with reporting(listener):
            _copy(source, destination, request, identities)
    return _permitted(files, request, identities, listener)


@contextmanager
def reporting(listener: Listener) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        listener.failed(error)


def _copy(source: Path, destination: Path, request: Request, inputs: Collection[object]) -> None:
    if not (destination.is_file() and (request.skip_existing or filecmp.cmp(source, destination, shallow=False))):
        destinations.check_free(destination, request.force, inputs)
        if not source.is_file():
            raise PcupError(f"{source}: not a regular file")
        with source.open("rb") as table, replacing(destination, request.force) as copy:
            shutil.copyfileobj(table, copy)


def _permitted(given: list[File], request: Request, inputs: Collection[object], listener: Listener) -> list[File]:
    """The files that can be read, and whose results can be written without loss."""
    force = request.force or request.mosaic  # a mosaic tells its own outputs from others later
    files: dict[object, File] = {}
    for file in given:
        with reporting(listener):
            file.source.stat()
            _check_kind(file, request)
            destinations.check_free(file.destination, force, inputs)
            for _, destination in file.labels:  # a stopped run may have left them without their sweep
                destinations.check_free(destination, force or request.skip_existing, inputs)
            if (place := destinations.identity(file.destination)) in files:
                raise PcupError(f"{file.source}: {files[place].source} is already going to {file.destination}")
            files[place] = file._replace(size=BAG_MESSAGE if file.is_bag else size_of(file.source))
    return list(files.values())


def _check_kind(file: File, request: Request) -> None:
    if not file.is_bag:
        if request.topic:
            raise PcupError(f"{file.source}: --topic is for ROS bags")
        check_writable(file.destination, request.encoding)
        return
    for name in NOT_FOR_BAGS:
        if getattr(request, name, None) or getattr(request.options, name, None):
            raise PcupError(f"{file.source}: --{name} doesn't apply to a bag")
    check_convertible(file.source, file.destination)
