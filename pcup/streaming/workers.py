"""Running tasks in this process. `cluster.py` runs the same ones on Dask."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from pcup.errors import PcupError, PcupWarning
from pcup.streaming import budget
from pcup.streaming.request import Request

T = TypeVar("T")
Task = Callable[[Request, Any, T], Any]  # takes what all items share, and one item


class Outcome(NamedTuple):
    value: Any
    error: Exception | None
    notes: list[str]

    def result(self) -> Any:
        """The value, as if the task had been called here."""
        for note in self.notes:
            warnings.warn(note, PcupWarning, stacklevel=2)
        if self.error:
            raise self.error
        return self.value


class Workers(Protocol):
    count: int

    def map(self, task: Task[T], request: Request, shared: Any, items: Sequence[T]) -> Iterator[Outcome]:
        """Each item's outcome, in order."""

    def load(self, request: Request) -> None:
        """Raises unless the model loads on the device."""

    def check_paths(self, paths: Sequence[Path]) -> None:
        """Raises unless every worker sees these files as this process does."""


class Local:
    """One task at a time, each on all the threads."""

    count = 1

    def map(self, task: Task[T], request: Request, shared: Any, items: Sequence[T]) -> Iterator[Outcome]:
        return (attempt(task, request, shared, item) for item in items)

    def load(self, request: Request) -> None:
        load_model(request, None, 0)

    def check_paths(self, paths: Sequence[Path]) -> None:
        """This process is the only worker."""


def load_model(request: Request, _: None, __: int) -> str:
    return str(request.upsampler.runner.device)


def attempt(task: Task[T], request: Request, shared: Any, item: T) -> Outcome:
    value, error = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PcupWarning)
        try:
            value = task(request, shared, item)
        except (PcupError, OSError, MemoryError) as failure:
            error = failure
    return Outcome(value, error, [str(note.message) for note in caught])


@contextmanager
def about(source: Path) -> Iterator[None]:
    """Puts a file's path before the errors and notes of the pipeline, which knows no files."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PcupWarning)
            yield
    except PcupError as error:
        raise PcupError(f"{source}: {error}") from error
    for note in caught:
        warnings.warn(f"{source}: {note.message}", note.category, stacklevel=3)


@contextmanager
def threads_within(request: Request, held: int) -> Iterator[None]:
    """As many threads as were asked for, or as fit in the memory beside `held` bytes."""
    import torch

    from pcup.threads import thread_limit

    affordable = max(1, budget.affordable_threads(request.memory, held))
    with thread_limit(min(request.threads or torch.get_num_threads(), affordable)), torch.no_grad():
        yield
