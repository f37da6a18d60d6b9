"""Deciding how each file runs: in memory or streamed, beside other files or alone, and on how many threads."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from pcup.files import budget
from pcup.files.batch import reporting
from pcup.files.request import File, Listener, Request
from pcup.files.tasks import Run, attempt, upsample_in_memory
from pcup.models.bundled import BUNDLED_NAMES
from pcup.pipeline.executor import Executor, Threads
from pcup.pipeline.model import Model
from pcup.runtime.scratch import scratch_beside
from pcup.runtime.threads import default_threads, run_on_threads

if TYPE_CHECKING:
    from pcup.files.cluster import Cluster

SMALL_FILE = 100_000_000  # bytes in memory, up to which files run side by side


class Local:
    """This machine. A `Cluster` has the same methods."""

    def default_memory(self) -> int:
        return budget.default_memory()

    def run(self, work: Callable[[Executor], None], threads: int | None, most_threads: int) -> None:
        """Does `work` with an executor that has so many threads on each machine, or by default all."""
        run_on_threads(min(threads or default_threads(), most_threads), lambda: work(Threads()))


def upsample_files(files: list[File], request: Request, listener: Listener) -> None:
    if not request.scheduler:
        _run_on(Local(), files, request, listener)
        return
    from pcup.files.cluster import connected

    model, judge = (s if s in BUNDLED_NAMES else str(Path(s).absolute()) for s in (request.model, request.judge))
    checkpoints = [path for path in map(Path, (model, judge)) if path.is_absolute()]
    remote = replace(request, model=model, judge=judge, preview=request.preview and request.preview.absolute())
    files = [File(source.absolute(), destination.absolute(), size) for source, destination, size in files]
    with connected(request.scheduler) as cluster:  # its workers have other working folders
        cluster.check_paths([*checkpoints, *(p for file in files for p in (file.source, file.destination.parent))])
        _run_on(cluster, files, remote, listener)


def _run_on(machines: "Local | Cluster", files: list[File], request: Request, listener: Listener) -> None:
    model, memory = Model(request.model, request.device, request.judge), request.memory or machines.default_memory()
    machines.run(lambda executor: next(executor.map(model.check, [request.options])), 1, 1)

    def run(work: Callable[..., None], group: list[File], shared: int = 0, each: int = 0) -> None:
        """`shared` bytes are held once, and `each` by every thread beside its tile."""
        each += max(budget.held_by_thread(request, file) for file in group)
        most = max(1, budget.affordable_threads(memory, shared, each))
        with listener.progress(f"{len(group):,} files" if group[1:] else group[0].source.name) as progress:
            machines.run(partial(work, group, Run(request, model, listener, progress)), request.threads, most)

    def stream(group: list[File]) -> None:
        from pcup.files.stream import upsample_streamed

        for file in group:
            budget.check_streams(request, file, memory)
        run(upsample_streamed, group)

    def way(file: File) -> str:
        can_resume = scratch_beside(file.destination).exists() and not budget.streaming_obstacle(request, file, memory)
        if can_resume or not budget.fits_in_memory(request, file, memory):
            return "streamed"
        return "side by side" if request.scheduler or budget.held_in_memory(request, file) <= SMALL_FILE else "alone"

    if request.mosaic:
        stream(files)
        return
    for how, alike in groupby(files, way):
        for group in [list(alike)] if how == "side by side" else [[file] for file in alike]:
            with reporting(listener):
                held = max(budget.held_in_memory(request, file) for file in group)
                if how == "streamed":
                    stream(group)
                elif group[1:] and not request.scheduler:
                    run(_in_memory, group, each=held)
                else:
                    run(_in_memory, group, shared=held)


def _in_memory(files: list[File], run: Run, executor: Executor) -> None:
    request, model, listener, progress = run
    is_watched = len(files) == 1 and not executor.is_remote
    task = partial(_timed, partial(upsample_in_memory, request, model, progress if is_watched else None))
    total, done = sum(file.size.points + 1 for file in files), 0
    for file, outcome in zip(files, executor.map(partial(attempt, task), files), strict=True):
        with reporting(listener):
            listener.finished(file, *outcome.result())
        done += file.size.points + 1
        progress(done / total)


def _timed(task: Callable[[File], str], file: File) -> tuple[str, float]:
    started = time.perf_counter()
    return task(file), time.perf_counter() - started
