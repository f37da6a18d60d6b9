"""Running tasks on a Dask cluster whose workers share this machine's storage."""

import logging
import os
import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, get_worker

from pcup.errors import PcupError, PcupWarning, note
from pcup.files import budget
from pcup.files.tasks import attempt
from pcup.pipeline.executor import Executor
from pcup.runtime.devices import claim_gpu
from pcup.runtime.threads import run_on_threads

CONNECT_SECONDS = 4
WORKER_SECONDS = 10  # for a worker to join, when there is none
POLL_SECONDS = 0.5
LOOK_AHEAD = 8  # tasks for each worker

_one_task = threading.Lock()  # a task has all of its worker's threads and memory


@dataclass
class Cluster:
    client: Client
    address: str
    threads: int | None = None
    most_threads: int = 1
    is_remote: bool = True

    def run(self, work: Callable[[Executor], None], threads: int | None, most_threads: int) -> None:
        work(replace(self, threads=threads, most_threads=most_threads))

    def map[T, R](self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        # As bytes, so that the scheduler neither searches the arguments nor imports torch for them. What the items
        # share is a task's result, which Dask sends to each worker once and makes again if its holder dies.
        pending: deque[Future] = deque()
        with self._failing():
            shared = self.client.submit(bytes, cloudpickle.dumps((task, self.threads, self.most_threads)), pure=False)
            ahead = LOOK_AHEAD * max(1, len(self.client.nthreads()))
        for item in items:
            with self._failing():
                pending.append(self.client.submit(_work, shared, cloudpickle.dumps(item), pure=False))
            while pending and (pending[0].done() or len(pending) > ahead):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def check_paths(self, paths: Sequence[Path]) -> None:
        """Raises unless every worker sees these files as this process does."""
        expected = _sizes(paths)
        for worker, sizes in self._everywhere(_sizes, paths).items():
            for path, here, there in zip(paths, expected, sizes, strict=True):
                if here != there:
                    raise PcupError(f"{path}: worker {worker} can't see it; all machines need it under the same path")

    def default_memory(self) -> int:
        return min([budget.default_memory(), *self._everywhere(budget.default_memory).values()])

    def _result(self, future: Future) -> Any:
        """As if the task had been called here. Dask itself would wait for ever for a worker to come back."""
        last_seen = time.monotonic()
        with self._failing():
            while True:
                with suppress(TimeoutError):
                    outcome, notes = pickle.loads(future.result(POLL_SECONDS))
                    break
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > WORKER_SECONDS:
                    raise PcupError(f"{self.address}: all of its workers have gone; the same command resumes")
        for message in notes:
            note(message)
        return outcome.result()

    def _everywhere(self, function: Any, *arguments: Any) -> dict[str, Any]:
        with self._failing():
            return dict(self.client.run(function, *arguments))

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise PcupError(
                f"{self.address}: workers keep dying on one task; is their memory below --memory?"
            ) from error
        except (CancelledError, OSError) as error:
            raise PcupError(f"{self.address}: lost the Dask scheduler; the same command resumes") from error


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs, with tracebacks, what it also raises
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = "no Dask scheduler answers there" if isinstance(error, OSError) else f"not an address: {error}"
        raise PcupError(f"{address}: {cause}") from error
    try:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise PcupError(f"{address}: the Dask scheduler has no workers") from error
        for worker, found in client.run(version, "pcup", on_error="return").items():
            if found != version("pcup"):
                raise PcupError(f"{address}: worker {worker} needs pcup {version('pcup')} installed")
        yield Cluster(client, address)
    finally:
        client.close(timeout=CONNECT_SECONDS)


def _sizes(paths: Sequence[Path]) -> list[int | None]:
    """Of each file that can be read. 0 for a folder that can be written."""
    usable = (os.access(path, os.W_OK if path.is_dir() else os.R_OK) for path in paths)
    return [path.stat().st_size * path.is_file() if seen else None for path, seen in zip(paths, usable, strict=True)]


_unpickled = lru_cache(2)(pickle.loads)  # a large survey's plan takes longer to unpack than to compare


def _work(shared: bytes, item: bytes) -> bytes:
    with _one_task, warnings.catch_warnings(record=True, action="always", category=PcupWarning) as caught:
        claim_gpu()
        task, threads, most_threads = _unpickled(shared)
        count = min(threads or get_worker().state.nthreads, most_threads)
        outcome = run_on_threads(count, partial(attempt, task, pickle.loads(item)))
    return bytes(cloudpickle.dumps((outcome, [str(warning.message) for warning in caught])))
