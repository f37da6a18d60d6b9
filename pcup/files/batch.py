"""From the arguments to a batch of files that can be upsampled. A bad one doesn't stop the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from pcup.errors import FAILURES, PcupError
from pcup.files import budget, destinations
from pcup.files.request import File, Listener, Request
from pcup.io import check_writable, size_of
from pcup.models.bundled import find_checkpoint
from pcup.pipeline.options import DEFAULT_RATIO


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
    options = request.options
    tag = f"n{options.points}" if options.points else f"x{options.ratio or DEFAULT_RATIO:g}"
    return _permitted(destinations.pair_up(inputs, output, tag), request, listener)


@contextmanager
def reporting(listener: Listener) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        listener.failed(error)


def _permitted(pairs: list[tuple[Path, Path]], request: Request, listener: Listener) -> list[File]:
    """The files that can be read, and whose results can be written without loss."""
    inputs = {destinations.identity(source) for source, _ in pairs if source.exists()}
    if request.preview:
        if len(pairs) > 1 or request.preview.suffix.lower() != ".png":
            raise PcupError(f"{request.preview}: --preview takes one input, and writes a .png file")
        destinations.check_free(request.preview, request.force, inputs)
    force = request.force or request.mosaic  # a mosaic tells its own outputs from others later
    files: dict[object, File] = {}
    for source, destination in pairs:
        with reporting(listener):
            source.stat()
            check_writable(destination, request.encoding)
            destinations.check_free(destination, force, inputs)
            if (place := destinations.identity(destination)) in files:
                raise PcupError(f"{source}: {files[place].source} is already going to {destination}")
            files[place] = File(source, destination, size_of(source))
    return list(files.values())
