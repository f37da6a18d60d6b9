"""`pcup upsample`: taking files through the pipeline, where a bad one doesn't stop the rest."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pcup.cli import destinations
from pcup.cli.messages import FAILURES, printable, progress_bar, report, say
from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.io import read, write
from pcup.models.bundled import find_checkpoint
from pcup.pipeline.options import DEFAULT_RATIO, Options

if TYPE_CHECKING:
    from pcup.pipeline.api import Upsampler
    from pcup.pipeline.assembly import Assembly
    from pcup.pipeline.job import Table

SHARED_POINTS = 1_000_000  # output points of small files that are worked on together
LEAST_BYTES_A_POINT = {".laz": 1}  # 12 in the other formats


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


@dataclass(frozen=True)
class Item:
    source: Path
    destination: Path
    cloud: Cloud
    assembly: "Assembly"


class Batch:
    def __init__(self, options: Options, settings: Settings):
        self.options, self.settings, self.succeeded = options, settings, True
        self.started = time.perf_counter()

    @cached_property
    def upsampler(self) -> "Upsampler":
        """Built on first use, so that a bad path or file is reported without waiting for torch."""
        gc.disable()  # the libraries' million objects are no garbage: scanning them, now and at exit, takes 0.5 s
        try:
            from pcup.pipeline.api import Upsampler

            return Upsampler(self.settings.model, self.options, self.settings.device, self.settings.threads)
        finally:
            gc.freeze()
            gc.enable()

    def run(self, inputs: Sequence[Path], output: str | None) -> bool:
        """Whether every file succeeded."""
        from pcup.geometry.jit import when_compiling

        find_checkpoint(self.settings.model)
        tag = f"n{self.options.points}" if self.options.points else f"x{self.options.ratio or DEFAULT_RATIO:g}"
        pairs = self._permitted(destinations.pair_up(inputs, output, tag))
        with when_compiling(self._announce_compiling):
            for group in self._groups(pairs):
                label = group[0].source.name + (f" and {len(group) - 1} more" if group[1:] else "")
                with progress_bar(label, self.settings.quiet) as progress:
                    results = self.upsampler.run([item.assembly for item in group], progress)
                while group:
                    with self._reporting():
                        self._save(group.pop(0), results.pop(0))
        return self.succeeded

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

    def _permitted(self, pairs: list[tuple[Path, Path]]) -> list[tuple[Path, Path]]:
        inputs = {destinations.identity(source) for source, _ in pairs if source.exists()}
        if preview := self.settings.preview:
            if len(pairs) > 1 or preview.suffix.lower() != ".png":
                raise PcupError(f"{preview}: --preview takes one input, and writes a .png file")
            destinations.check_free(preview, self.settings.force, inputs)
        permitted: dict[object, tuple[Path, Path]] = {}
        for source, destination in pairs:
            with self._reporting():
                source.stat()
                destinations.check_destination(destination, self.settings.encoding, self.settings.force, inputs)
                first, _ = permitted.setdefault(destinations.identity(destination), (source, destination))
                if first != source:
                    raise PcupError(f"{source}: {first} is already going to {destination}")
        return list(permitted.values())

    def _groups(self, pairs: list[tuple[Path, Path]]) -> Iterator[list[Item]]:
        group: list[Item] = []
        for source, destination in pairs:
            cloud = None
            with self._reporting():
                cloud = read(source, columns=self.settings.columns)
            if cloud is None:
                continue
            upsampler = self.upsampler  # a bad model or device ends the whole run
            with self._reporting():
                group.append(Item(source, destination, cloud, _prepare(upsampler, cloud, source, destination)))
            if sum(item.assembly.counts.output for item in group) >= SHARED_POINTS:
                yield group
                group = []
        if group:
            yield group

    def _save(self, item: Item, result: "Table") -> None:
        from pcup.pipeline.api import as_cloud

        dense = as_cloud(result, item.cloud)
        write(item.destination, dense, encoding=self.settings.encoding)
        if self.settings.preview:
            from pcup.geometry.validity import valid_rows
            from pcup.pictures.preview import write_preview

            write_preview(self.settings.preview, item.cloud.select(valid_rows(item.cloud.xyz)), dense)
        if not self.settings.quiet:
            seconds, self.started = time.perf_counter() - self.started, time.perf_counter()
            click.echo(printable(f"{item.source} -> {item.destination}: {item.assembly.counts} in {seconds:.1f} s"))


def _prepare(upsampler: "Upsampler", cloud: Cloud, source: Path, destination: Path) -> "Assembly":
    try:
        assembly = upsampler.prepare(cloud)
    except PcupError as error:
        raise PcupError(f"{source}: {error}") from error
    destinations.check_space(
        destination, assembly.counts.output * LEAST_BYTES_A_POINT.get(destination.suffix.lower(), 12)
    )
    return assembly
