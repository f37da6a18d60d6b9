"""A streamed run, of one file or of a mosaic: digest, take in, share out, grow, write."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from pcup.errors import PcupError
from pcup.io.crs import parsed
from pcup.io.files import warn
from pcup.streaming import admission, budget
from pcup.streaming.intake import Scan, take_in
from pcup.streaming.output import Output, stage
from pcup.streaming.pieces import Piece, Survey, grow
from pcup.streaming.quotas import plan_pieces
from pcup.streaming.record import Record
from pcup.streaming.request import Done, File, Request
from pcup.streaming.scratch import Digest, Scratch, digest_of, holding, run_key
from pcup.streaming.workers import Workers, about

WAVE = 32  # pieces for each worker, after which the finished files are written and their pieces removed
MOSAIC_SCRATCH = ".pcup-scratch"


@dataclass
class Stream:
    request: Request
    workers: Workers
    reporting: Callable[[], AbstractContextManager[None]]  # reports one file's failure, so that the rest go on
    progress: Callable[[float], None]

    def file(self, file: File) -> Done | None:
        """Streams a file that doesn't fit, or that an earlier run left unfinished. None if it is neither."""
        with holding(admission.scratch_beside(file.destination), file.destination) as scratch:
            self._check_workers([file], scratch)
            inputs = [(file, next(self.workers.map(digest_of, self.request, None, [file.source])).result())]
            results = scratch.keep_only(run_key(self.request, inputs))
            if not any(results.iterdir()) and admission.fits(self.request, file):
                return None
            self._check_room(inputs)
            scan = next(self.workers.map(take_in, self.request, scratch.temporary, inputs)).result()
            if (breeding := scan.counts.valid - scan.counts.excluded) < 2 and scan.counts.excluded:
                raise PcupError(f"{file.source}: only {breeding} points are of a class that may be upsampled")
            survey, (output,) = self._plan([scan], results)
            self._check_plan(survey, [[output]])
            self._grow(survey, output.pieces, 0, sum(piece.quota for piece in output.pieces))
            staged, counts = next(self.workers.map(stage, self.request, (survey, scratch.temporary), [output])).result()
            staged.replace(file.destination.resolve())
            scratch.finished = True
            return Done(file, counts)

    def mosaic(self, files: Sequence[File], force: bool) -> Iterator[Done]:
        """Treats the files, whose destinations share a folder, as one cloud."""
        folder = files[0].destination.parent
        with holding(folder.resolve() / MOSAIC_SCRATCH, folder) as scratch:
            self._check_workers(files, scratch)
            inputs, sources = [], [file.source for file in files]
            for file, outcome in zip(files, self.workers.map(digest_of, self.request, None, sources), strict=True):
                with self.reporting():
                    inputs.append((file, outcome.result()))
            key, record, wanted = run_key(self.request, inputs), Record(folder), set()
            for file, _ in inputs:
                if record.is_finished(file.destination, key):
                    yield Done(file, None)
                elif file.destination.exists() and not force:
                    cause = ", and is not from these inputs and options" * (file.destination.name in record.outputs)
                    raise PcupError(f"{file.destination}: already exists{cause}; use --force to replace it")
                else:
                    wanted.add(file)
            results = scratch.keep_only(key)
            scratch.finished = not wanted
            if wanted:
                yield from self._unfinished(inputs, wanted, scratch, results, record)

    def _unfinished(
        self, inputs: list[tuple[File, Digest]], wanted: set[File], scratch: Scratch, results: Path, record: Record
    ) -> Iterator[Done]:
        self._check_room(inputs)
        scans = []
        for outcome in self.workers.map(take_in, self.request, scratch.temporary, inputs):
            with self.reporting():
                scans.append(outcome.result())
        if not scans:
            return
        _check_one_system(scans)
        survey, outputs = self._plan(scans, results)
        waves = _waves([output for output in outputs if output.scan.file in wanted], WAVE * (self.workers.count - 1))
        self._check_plan(survey, waves)
        ends = [0, *accumulate(sum(piece.quota for output in wave for piece in output.pieces) for wave in waves)]
        for wave, before in zip(waves, ends, strict=False):
            self._grow(survey, [piece for output in wave for piece in output.pieces], before, ends[-1])
            written = self.workers.map(stage, self.request, (survey, scratch.temporary), wave)
            for output, outcome in zip(wave, written, strict=True):
                file = output.scan.file
                with self.reporting():
                    staged, counts = outcome.result()
                    record.enter(file.destination, staged, results.name)
                    staged.replace(file.destination.resolve())
                    for piece in output.pieces:
                        survey.path(piece).unlink()
                if record.is_finished(file.destination, results.name):
                    yield Done(file, counts)
        scratch.finished = all(record.is_finished(scan.file.destination, results.name) for scan in scans)

    def _check_workers(self, files: Sequence[File], scratch: Scratch) -> None:
        self.workers.check_paths([*(file.source for file in files), scratch.temporary])

    def _check_room(self, inputs: Sequence[tuple[File, Digest]]) -> None:
        """For the input on disk: once in its order, and once in tiles."""
        budget.check_space(inputs[0][0].destination, sum(2 * file.size.points * file.size.row for file, _ in inputs))

    def _plan(self, scans: list[Scan], results: Path) -> tuple[Survey, list[Output]]:
        """Each file gets its own count, unless the options move new points from one place to another."""
        options = self.request.options
        tiles = [tile for scan in scans for tile in scan.tiles]
        survey = Survey(tiles, set().union(*(scan.measurements for scan in scans)), results)
        starts = dict(zip(scans, [0, *accumulate(len(scan.tiles) for scan in scans)], strict=False))
        pieces: dict[Path, list[Piece]] = {scan.file.source: [] for scan in scans}
        pooled = options.even or options.points or options.only_classes is not None
        for pool in [scans] if pooled else [[scan] for scan in scans]:
            source = pool[0].file.source
            numbers = [starts[scan] + number for scan in pool for number in range(len(scan.tiles))]
            with about(source.parent if pool[1:] else source):
                total = options.output_count(sum(len(scan.valid) for scan in pool))
                if not tiles:
                    raise PcupError("no points are of a class that may be upsampled")
            if not numbers:
                warn(source, "no points are of a class that may be upsampled, so it gets no new ones")
            elif new := total - sum(len(scan.kept) for scan in pool):
                for piece in plan_pieces(self.request, survey, numbers, new, self.workers):
                    pieces[tiles[piece.tile].origin.source].append(piece)
        return survey, [Output(scan, pieces[scan.file.source]) for scan in scans]

    def _check_plan(self, survey: Survey, waves: list[list[Output]]) -> None:
        outputs = [output for wave in waves for output in wave]
        for output in outputs:
            held = max(map(survey.held, output.pieces), default=0)
            if not budget.affordable_threads(self.request.memory, held):
                raise PcupError(f"{output.scan.file.source}: a tile of it {budget.shortage(self.request.memory, held)}")
        pending = ([piece for output in wave for piece in output.pieces] for wave in waves)
        tiles = [sum(survey.point_bytes(piece) for piece in own if not survey.is_finished(piece)) for own in pending]
        if outputs:
            files = sum(output.estimated_bytes(self.request.encoding) for output in outputs)
            budget.check_space(outputs[0].scan.file.destination, max(tiles) + files)

    def _grow(self, survey: Survey, pieces: list[Piece], before: int, total: int) -> None:
        pending = [piece for piece in pieces if not survey.is_finished(piece)]
        done = before + sum(piece.quota for piece in pieces) - sum(piece.quota for piece in pending)
        for piece, outcome in zip(pending, self.workers.map(grow, self.request, survey, pending), strict=True):
            outcome.result()
            done += piece.quota
            self.progress(done / total)


def _waves(outputs: list[Output], least: int) -> list[list[Output]]:
    waves: list[list[Output]] = []
    for output in outputs:
        if not waves or sum(len(earlier.pieces) for earlier in waves[-1]) >= least:
            waves.append([])
        waves[-1].append(output)
    return waves


def _check_one_system(scans: Sequence[Scan]) -> None:
    stated = {scan.valid.metadata.get("crs"): scan.file.source for scan in reversed(scans)}
    systems = [(crs.to_2d(), source) for text, source in stated.items() if (crs := parsed(text))]
    for crs, source in systems[1:]:
        first, first_source = systems[0]
        if not crs.equals(first, ignore_axis_order=True) and (crs.to_epsg() or 0) != first.to_epsg():
            raise PcupError(f"{source}: it is in {crs.name}, but {first_source} is in {first.name}; a mosaic needs one")
