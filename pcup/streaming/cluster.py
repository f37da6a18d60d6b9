"""Running tasks on a Dask cluster whose workers share this machine's storage."""

import logging
import os
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, get_worker
from filelock import FileLock, Timeout

from pcup.errors import PcupError
from pcup.models.bundled import BUNDLED
from pcup.streaming import budget
from pcup.streaming.request import Request
from pcup.streaming.workers import Outcome, T, Task, attempt, load_model

CONNECT_SECONDS = 4
WORKER_SECONDS = 10  # for the first worker to join

_one_task = threading.Lock()  # a task has all of its worker's threads and memory
_gpu_locks: list[Any] = []


class Cluster:
    def __init__(self, client: Client, address: str):
        self.client, self.address = client, address
        self.count = len(client.nthreads())

    def map(self, task: Task[T], request: Request, shared: Any, items: Sequence[T]) -> Iterator[Outcome]:
        # As bytes, so that the scheduler neither searches the arguments nor imports torch for them. What the items
        # share is a task's result, which Dask sends to each worker once and makes again if its holder dies.
        with self._failing():
            common = self.client.submit(bytes, cloudpickle.dumps((task, request, shared)), pure=False)
            futures = self.client.map(_work, [cloudpickle.dumps(item) for item in items], common=common, pure=False)
            while futures:
                yield pickle.loads(futures.pop(0).result())

    def check_paths(self, paths: Sequence[Path]) -> None:
        expected = _sizes(paths)
        for worker, sizes in self._everywhere(_sizes, paths).items():
            for path, here, there in zip(paths, expected, sizes, strict=True):
                if here != there:
                    raise PcupError(f"{path}: worker {worker} can't see it; all machines need it under the same path")

    def default_memory(self) -> int:
        return min(budget.default_memory(), *self._everywhere(budget.default_memory).values())

    def load(self, request: Request) -> None:
        if request.model not in BUNDLED:
            self.check_paths([Path(request.model)])
        for outcome in self.map(load_model, request, None, range(self.count)):
            outcome.result()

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


def _work(item: bytes, common: bytes) -> bytes:
    with _one_task:
        task, request, shared = pickle.loads(common)
        threads = request.threads or get_worker().state.nthreads
        device = _own_gpu() if request.device in ("auto", "cuda") else None
        request = replace(request, threads=threads, device=device or request.device)
        return bytes(cloudpickle.dumps(attempt(task, request, shared, pickle.loads(item))))


@cache
def _own_gpu() -> str | None:
    """The first GPU that no other worker on this machine has taken. Its lock lasts as long as the process."""
    import torch

    count = torch.cuda.device_count()
    for index in range(count):
        name = f"pcup-gpu-{torch.cuda.get_device_properties(index).uuid}.lock"
        with suppress(Timeout, PermissionError):
            lock = FileLock(Path(tempfile.gettempdir()) / name, thread_local=False)
            lock.acquire(blocking=False)
            _gpu_locks.append(lock)
            return f"cuda:{index}"
    return f"cuda:{os.getpid() % count}" if count else None
