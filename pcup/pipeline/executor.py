"""Who runs the tiles: this process's threads, or the Dask cluster of `pcup.files.cluster`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from pcup.runtime.threads import ordered_map


class Executor(Protocol):
    is_remote: bool  # whether tasks are copied to other processes

    def map[T, R](self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Each item's result, in order. It works only a few items ahead of what has been asked for."""


class Threads:
    is_remote = False

    def map[T, R](self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return ordered_map(task, items)
