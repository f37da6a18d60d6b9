"""A run on disk, of one large file or of a mosaic. Its finished tiles outlive it, so that the next one resumes."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pcup.errors import PcupError
from pcup.files import budget
from pcup.files.batch import reporting
from pcup.files.digests import Digest, digest_of, run_key, stamp
from pcup.files.record import Record
from pcup.files.request import File, Request
from pcup.files.tasks import Run, attempt, draw_preview, read_scan, write_dense
from pcup.io.crs import parsed
from pcup.io.formats import format_of
from pcup.pipeline.assemble import Dense
from pcup.pipeline.executor import Executor
from pcup.pipeline.select import Scan
from pcup.pipeline.tiles.store import Store, row_bytes
from pcup.pipeline.upsample import upsample
from pcup.runtime.atomic import publish, write_errors
from pcup.runtime.scratch import locked_scratch, scratch_beside

MOSAIC_SCRATCH = ".pcup-scratch"
OUTPUT_FACTORS = {"ascii": 2.5, "binary_compressed": 0.4}  # of a point's bytes in memory


def upsample_streamed(files: list[File], run: Run, executor: Executor) -> None:
    """Treats the files as one cloud."""
    request, model, listener, progress = run

    def for_each(task: Callable[[File], object], some: Sequence[File]) -> dict:
        """The results of the files that don't fail."""
        results = {}
        for file, outcome in zip(some, executor.map(partial(attempt, task), some), strict=True):
            with reporting(listener):
                results[file] = outcome.result()
        return results

    started, output = time.perf_counter(), files[0].destination
    if request.mosaic:
        output = Path(os.path.commonpath([file.destination.parent for file in files]))
    folder = output.resolve() / MOSAIC_SCRATCH if request.mosaic else scratch_beside(output)
    with locked_scratch(folder, output) as scratch:
        digests: dict[File, Digest] = for_each(lambda file: digest_of(file.source), files)
        key, record = run_key(request, digests), Record.of(output) if request.mosaic else None
        wanted = record.unfinished(list(digests), key, request.force) if record else set(digests)
        for file in filter(lambda file: file not in wanted, digests):
            listener.finished(file, "finished already", None)
        store = Store(scratch.temporary, scratch.keep_only(key))
        scratch.is_needed = bool(wanted)
        if not wanted:
            return

        budget.check_space(files[0].destination, sum(3 * file.size.points * file.size.row for file in digests))
        scans: dict[File, Scan] = for_each(partial(_read_unchanged, request, store, digests), list(digests))
        wanted &= scans.keys()
        if not wanted:
            return
        _check_one_system(scans)

        def approve(count: int) -> None:
            ratio = count / sum(len(scan.valid) for scan in scans.values())
            _check_space(
                request, {file: scans[file] for file in scans if file in wanted}, ratio, scratch.finished_bytes()
            )
            if request.options.wanted_density:
                listener.planned(str(output if request.mosaic else files[0].source), count)

        skip = {scan for file, scan in scans.items() if file not in wanted}
        clouds = upsample(list(scans.values()), model, request.options, executor, store, approve, progress, skip)
        ordered = [file for file in scans if file in wanted]
        staging = partial(attempt, partial(_stage, request, scratch.temporary))
        for file, outcome in zip(ordered, executor.map(staging, zip(ordered, clouds, strict=True)), strict=True):
            with reporting(listener):
                staged, summary, tile_files = outcome.result()
                with write_errors(file.destination):
                    if record:
                        record.enter(file.destination, staged, key)
                    publish(staged, file.destination, request.force)
                for path in tile_files:
                    path.unlink()
                wanted.remove(file)
                listener.finished(file, summary, None if request.mosaic else time.perf_counter() - started)
        scratch.is_needed = bool(wanted)


def _read_unchanged(request: Request, store: Store, digests: dict[File, Digest], file: File) -> Scan:
    scan = read_scan(request, store, file)
    if stamp(file.source) != digests[file].stamp:
        raise PcupError(f"{file.source}: it changed while it was being read")
    return scan


def _stage(request: Request, folder: Path, item: tuple[File, Dense]) -> tuple[Path, str, list[Path]]:
    """Writes a result among the scratch files, since a cluster may run a task twice, and only one may publish it."""
    (file, dense), staged = item, folder / f"{os.urandom(6).hex()}.part"
    with write_errors(file.destination), staged.open("xb") as stand_in:
        write_dense(request, file, dense, stand_in)
        stand_in.flush()
        os.fsync(stand_in.fileno())
    draw_preview(request, dense)
    return staged, dense.summary, dense.tile_files


def _check_space(request: Request, scans: dict[File, Scan], ratio: float, finished: int) -> None:
    """For the sorted inputs, the outputs, and the new points of the largest file, which go once it is written."""
    buckets, outputs, new = 0, 0.0, 0.0
    for file, scan in scans.items():
        size = len(scan.valid) * row_bytes(scan.valid)
        factor = OUTPUT_FACTORS.get(request.encoding or format_of(file.destination).encodings[0], 1.0)
        buckets, outputs, new = buckets + size, outputs + factor * ratio * size, max(new, (ratio - 1) * size)
    budget.check_space(file.destination, int(buckets + outputs + max(0, new - finished)))


def _check_one_system(scans: dict[File, Scan]) -> None:
    stated = {scan.valid.metadata.get("crs"): file.source for file, scan in reversed(scans.items())}
    systems = [(crs.to_2d(), source) for text, source in stated.items() if (crs := parsed(text))]
    for crs, source in systems[1:]:
        first, first_source = systems[0]
        if not crs.equals(first, ignore_axis_order=True) and (crs.to_epsg() or 0) != first.to_epsg():
            raise PcupError(f"{source}: it is in {crs.name}, but {first_source} is in {first.name}; a mosaic needs one")
