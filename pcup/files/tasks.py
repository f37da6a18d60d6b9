"""What is done to one file, here or on a cluster's worker: reading it, writing its result, or the whole job."""

from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from pcup.errors import FAILURES, PcupError
from pcup.files import budget
from pcup.files.request import File, Listener, Request
from pcup.io import note_left_out, read_lazily, write_into
from pcup.io.formats import format_of
from pcup.io.labels import label_fields, read_labels, write_labels
from pcup.io.lazy import LazyCloud
from pcup.pipeline.assemble import Dense
from pcup.pipeline.executor import Threads
from pcup.pipeline.model import Model
from pcup.pipeline.select import Scan, select_rows
from pcup.pipeline.tiles.store import Store
from pcup.pipeline.upsample import Progress, upsample
from pcup.runtime.atomic import replacing
from pcup.runtime.threads import team_size

LEAST_BYTES_A_POINT = {".laz": 1}  # 12 in the other formats
PREVIEW_POINTS = 4_000_000


class Run(NamedTuple):
    """What the files of one call share."""

    request: Request
    model: Model
    listener: Listener
    progress: Progress


class Outcome(NamedTuple):
    value: Any
    error: BaseException | None = None

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def attempt[T](task: Callable[[T], Any], item: T) -> Outcome:
    """Returns a failure instead of raising it, so that a map goes on."""
    try:
        return Outcome(task(item))
    except FAILURES as error:
        return Outcome(None, error)


class Outgrown(PcupError):
    """A spacing or a density takes more memory than was allowed for. The argument is the file, with its count."""


def upsample_in_memory(request: Request, model: Model, watcher: Run | None, file: File) -> str:
    """Returns the summary."""

    def approve(count: int) -> None:
        if request.options.wanted_density:
            known = file._replace(output_points=count)
            if budget.held_in_memory(request, known) > max(budget.SMALL_FILE, budget.held_in_memory(request, file)):
                raise Outgrown(known)
        budget.check_space(file.destination, count * LEAST_BYTES_A_POINT.get(file.destination.suffix.lower(), 12))
        if watcher and request.options.wanted_density:
            watcher.listener.planned(str(file.source), count)

    store = Store(spare=budget.spare_memory(request, file, team_size()) if request.options.is_even else 0)
    scan, progress = read_scan(request, store, file), watcher.progress if watcher else None
    (dense,) = upsample([scan], model, request.options, Threads(), store, approve, progress)
    for source, destination in file.labels:  # first, so that a sweep that is there has its labels
        with replacing(destination, request.force or request.skip_existing) as stand_in:
            write_labels(stand_in, source, {name: dense.cloud.fields.pop(name) for name in label_fields(source)})
    with replacing(file.destination, request.force) as stand_in:
        write_dense(request, file, dense, stand_in)
    draw_preview(request, dense)
    return dense.summary


def read_scan(request: Request, store: Store, file: File) -> Scan:
    cloud = read_lazily(file.source, store.folder, request.columns, request.crs)
    if store.folder and not isinstance(cloud, LazyCloud):  # a format that is read whole
        cloud = store.keep(cloud)
    for source, _ in file.labels:
        cloud.fields |= read_labels(source, len(cloud))
    return select_rows(cloud, request.options, store, str(file.source))


def write_dense(request: Request, file: File, dense: Dense, stand_in: BinaryIO) -> None:
    cloud = dense.organised() if format_of(file.destination).holds_grid else dense.cloud
    note_left_out(file.destination, write_into(stand_in, file.destination, cloud, request.encoding))


def draw_preview(request: Request, dense: Dense) -> None:
    if request.preview:
        from pcup.pictures.preview import preview

        step = len(dense.cloud) // PREVIEW_POINTS + 1
        picture = preview(*(cloud.select(slice(0, len(cloud), step)) for cloud in (dense.scan.valid, dense.cloud)))
        with replacing(request.preview, request.force) as stand_in:
            picture.save(stand_in, format="PNG", compress_level=3)
