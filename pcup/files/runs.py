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
from pcup.files.tasks import Outgrown, Run, attempt, upsample_in_memory
from pcup.models.bundled import BUNDLED_NAMES
from pcup.pipeline.executor import Executor, Threads
from pcup.pipeline.model import Model
from pcup.runtime.scratch import scratch_beside
from pcup.runtime.threads import default_threads, run_on_threads

if TYPE_CHECKING:
    from pcup.files.cluster import Cluster


class Local:
    """This machine. A `Cluster` has the same methods."""

    def default_memory(self) -> int:
        return budget.default_memory()

    def run(self, work: Callable[[Executor], None], threads: int | None, most_threads: int) -> None:
        """Does `work` with an executor that has so many threads on each machine, or by default all."""
        run_on_threads(min(threads or default_threads(), most_threads), lambda: work(Threads()))


def run_files(files: list[File], request: Request, listener: Listener) -> None:
    if not request.scheduler:
        _run_on(Local(), files, request, listener)
        return
    from pcup.files.cluster import connected

    model, judge = (s if s in BUNDLED_NAMES else str(Path(s).absolute()) for s in (request.model, request.judge))
    checkpoints = [path for path in map(Path, (model, judge)) if path.is_absolute()]
    remote = replace(request, model=model, judge=judge, preview=request.preview and request.preview.absolute())
    files = list(map(_with_absolute_paths, files))
    with connected(request.scheduler) as cluster:  # its workers have other working folders
        cluster.check_paths([*checkpoints, *(p for file in files for p in (file.source, file.destination.parent))])
        _run_on(cluster, files, remote, listener)


def _with_absolute_paths(file: File) -> File:
    labels = tuple((source.absolute(), destination.absolute()) for source, destination in file.labels)
    return file._replace(source=file.source.absolute(), destination=file.destination.absolute(), labels=labels)


def _run_on(machines: Local | Cluster, files: list[File], request: Request, listener: Listener) -> None:
    model, memory = Model(request.model, request.device, request.judge), request.memory or machines.default_memory()
    machines.run(lambda executor: next(executor.map(model.check, [request.options])), 1, 1)
    total, done, outgrown = _weight(files), 0, list[File]()

    def run(work: Callable[..., None], group: list[File], shared: int = 0, each: int = 0) -> None:
        """`shared` bytes are held once, and `each` by every thread beside its tile."""
        each += max(budget.held_by_thread(request, file) for file in group)
        most, weight = max(1, budget.affordable_threads(memory, shared, each)), _weight(group)
        job = Run(request, model, listener, lambda share: progress(min(1, (done + share * weight) / total)))
        machines.run(partial(work, group, job), request.threads, most)

    def run_group(how: str, group: list[File]) -> None:
        held = max(budget.held_in_memory(request, file) for file in group)
        if how == "bag":
            from pcup.files.bags import upsample_bag

            run(upsample_bag, group, each=held)
        elif how == "streamed":
            from pcup.files.stream import upsample_streamed

            for file in group:
                budget.check_streams(request, file, memory)
            run(upsample_streamed, group)
        elif group[1:] and not request.scheduler:
            run(partial(_in_memory, outgrown), group, each=held)
        else:
            run(partial(_in_memory, outgrown), group, shared=held)

    with listener.progress(f"{len(files):,} files" if files[1:] else files[0].source.name) as progress:
        if request.mosaic:
            run_group("streamed", files)
            return
        for batch in (files, outgrown):
            for how, alike in groupby(batch, partial(_way, request, memory)):
                for group in [list(alike)] if how == "side by side" else [[file] for file in alike]:
                    waiting = _weight(outgrown)
                    with reporting(listener):
                        run_group(how, group)
                    done += _weight(group) - (_weight(outgrown) - waiting)


def _way(request: Request, memory: int, file: File) -> str:
    if file.is_bag:
        return "bag"
    can_resume = scratch_beside(file.destination).exists() and not budget.streaming_obstacle(request, file, memory)
    if can_resume or not budget.fits_in_memory(request, file, memory):
        return "streamed"
    return "side by side" if request.scheduler or budget.held_in_memory(request, file) <= budget.SMALL_FILE else "alone"


def _weight(files: list[File]) -> int:
    return sum(file.size.points + 1 for file in files)


def _in_memory(outgrown: list[File], files: list[File], run: Run, executor: Executor) -> None:
    request, model, listener, progress = run
    is_watched = len(files) == 1 and not executor.is_remote
    task = partial(_timed, partial(upsample_in_memory, request, model, run if is_watched else None))
    total, done = _weight(files), 0
    for file, outcome in zip(files, executor.map(partial(attempt, task), files), strict=True):
        if isinstance(outcome.error, Outgrown):
            outgrown.append(outcome.error.args[0])
            continue
        with reporting(listener):
            listener.finished(file, *outcome.result())
        done += _weight([file])
        progress(done / total)


def _timed(task: Callable[[File], str], file: File) -> tuple[str, float]:
    started = time.perf_counter()
    return task(file), time.perf_counter() - started
