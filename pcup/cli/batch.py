"""`pcup upsample`: taking files through the pipeline, where a bad one doesn't stop the rest."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import click

from pcup.cli import destinations
from pcup.cli.messages import FAILURES, printable, progress_bar, report, say
from pcup.errors import PcupError
from pcup.io import read, size_of
from pcup.models.bundled import BUNDLED, find_checkpoint
from pcup.pipeline.options import DEFAULT_RATIO, Options
from pcup.streaming import admission, budget, whole
from pcup.streaming.request import Done, File, Request
from pcup.streaming.workers import Local, Workers

SHARED_POINTS = 1_000_000  # output points of small files that are worked on together


@dataclass(frozen=True)
class Settings:
    model: str
    device: str
    threads: int | None
    columns: str | None
    encoding: str | None
    preview: Path | None
    force: bool
    quiet: bool
    memory: int | None
    mosaic: bool
    scheduler: str | None


class Batch:
    def __init__(self, options: Options, settings: Settings):
        self.settings, self.succeeded, self.started = settings, True, time.perf_counter()
        if settings.memory is not None and settings.memory < budget.LEAST_MEMORY:
            raise PcupError(f"--memory must be at least {budget.LEAST_MEMORY / 2**20:.0f}M")
        memory = settings.memory or budget.default_memory()
        machine = settings.model, settings.device, settings.threads, memory, budget.TILE_POINTS
        self.request = Request(options, *machine, settings.columns, settings.encoding, settings.preview)
        self.workers: Workers = Local()
        self.loaded = False

    def run(self, inputs: Sequence[Path], output: str | None) -> bool:
        """Whether every file succeeded."""
        from pcup.geometry.jit import when_compiling

        find_checkpoint(self.settings.model)
        if self.settings.mosaic and (output is None or not (inputs[1:] or inputs[0].is_dir())):
            raise PcupError("--mosaic takes a folder or several files, and an output folder: -o OUT")
        options = self.request.options
        tag = f"n{options.points}" if options.points else f"x{options.ratio or DEFAULT_RATIO:g}"
        with ExitStack() as stack:
            if self.settings.scheduler:
                self._connect(self.settings.scheduler, stack)
            files = self._measured(self._permitted(destinations.pair_up(inputs, output, tag)))
            stack.enter_context(when_compiling(self._announce_compiling))
            if files and self.settings.mosaic:
                self._mosaic(files)
            else:
                self._one_by_one(files)
        return self.succeeded

    def _connect(self, address: str, stack: ExitStack) -> None:
        if find_spec("distributed") is None:
            raise PcupError("--scheduler needs pcup's 'cluster' extra: pip install 'dask[distributed]'")
        from pcup.streaming.cluster import connected

        self.workers = cluster = stack.enter_context(connected(address))
        model, preview = self.settings.model, self.settings.preview
        self.request = replace(
            self.request,
            model=model if model in BUNDLED else str(Path(model).absolute()),
            memory=self.settings.memory or cluster.default_memory(),
            preview=preview and preview.absolute(),
        )

    def _load(self) -> None:
        """As late as can be, so that a bad path or file is reported without waiting for torch. Failure ends the run."""
        if not self.loaded:
            gc.disable()  # the libraries' million objects are no garbage: scanning them, now and at exit, takes 0.5 s
            try:
                self.workers.load(self.request)
            finally:
                gc.freeze()
                gc.enable()
            self.loaded = True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            report(error)
            self.succeeded = False

    def _announce_compiling(self) -> None:
        if not self.settings.quiet:
            say("Compiling kernels for this processor. It takes a few seconds, on first use only.")

    def _announce(self, done: Done) -> None:
        if not self.settings.quiet:
            seconds, self.started = time.perf_counter() - self.started, time.perf_counter()
            outcome = f"{done.counts} in {seconds:.1f} s" if done.counts else "finished already"
            click.echo(printable(f"{done.file.source} -> {done.file.destination}: {outcome}"))

    def _permitted(self, pairs: list[tuple[Path, Path]]) -> list[tuple[Path, Path]]:
        inputs = {destinations.identity(source) for source, _ in pairs if source.exists()}
        if preview := self.settings.preview:
            if len(pairs) > 1 or preview.suffix.lower() != ".png":
                raise PcupError(f"{preview}: --preview takes one input, and writes a .png file")
            destinations.check_free(preview, self.settings.force, inputs)
        force = self.settings.force or self.settings.mosaic  # a mosaic tells its own outputs from others later
        permitted: dict[object, tuple[Path, Path]] = {}
        for source, destination in pairs:
            with self._reporting():
                source.stat()
                destinations.check_destination(destination, self.settings.encoding, force, inputs)
                first, _ = permitted.setdefault(destinations.identity(destination), (source, destination))
                if first != source:
                    raise PcupError(f"{source}: {first} is already going to {destination}")
        return list(permitted.values())

    def _measured(self, pairs: list[tuple[Path, Path]]) -> list[File]:
        files = []
        for source, destination in pairs:
            if self.settings.scheduler:  # workers have other working folders
                source, destination = source.absolute(), destination.absolute()
            with self._reporting():
                files.append(File(source, destination, size_of(source)))
        return files

    def _mosaic(self, files: list[File]) -> None:
        for file in files:
            admission.check_streams(self.request, file, mosaic=True)
        self._load()
        from pcup.streaming.stream import Stream

        with progress_bar(f"{len(files):,} files", self.settings.quiet) as progress:
            for done in Stream(self.request, self.workers, self._reporting, progress).mosaic(
                files, self.settings.force
            ):
                self._announce(done)

    def _one_by_one(self, files: list[File]) -> None:
        small: list[File] = []
        large: list[File] = []
        for file in files:
            with self._reporting():
                (large if admission.may_stream(self.request, file) else small).append(file)
        for file in large:
            self._load()
            from pcup.streaming.stream import Stream

            with self._reporting():
                with progress_bar(file.source.name, self.settings.quiet) as progress:
                    done = Stream(self.request, self.workers, self._reporting, progress).file(file)
                if done:
                    self._announce(done)
                else:
                    small.append(file)
        if self.settings.scheduler:
            self._on_workers(small)
        else:
            self._in_groups(small)

    def _on_workers(self, files: list[File]) -> None:
        if files:
            self.workers.check_paths([path for file in files for path in (file.source, file.destination.parent)])
            self._load()
            for outcome in self.workers.map(whole.upsample_file, self.request, None, files):
                with self._reporting():
                    self._announce(outcome.result())

    def _in_groups(self, files: list[File]) -> None:
        group: list[whole.Item] = []
        for file in files:
            cloud = None
            with self._reporting():
                cloud = read(file.source, columns=self.settings.columns)
            if cloud is not None:
                self._load()
                with self._reporting():
                    group.append(whole.prepare(self.request, file, cloud))
            if group and (file is files[-1] or sum(item.assembly.counts.output for item in group) >= SHARED_POINTS):
                label = group[0].file.source.name + (f" and {len(group) - 1} more" if group[1:] else "")
                with progress_bar(label, self.settings.quiet) as progress:
                    results = whole.run(self.request, group, progress)
                while group:
                    with self._reporting():
                        self._announce(whole.save(self.request, group.pop(0), results.pop(0)))
