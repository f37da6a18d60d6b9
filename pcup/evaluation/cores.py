"""How many threads a measurement may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pcup.runtime.threads import checked_threads

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


def cores() -> int:
    return _limit.get() or os.process_cpu_count() or 1


@contextmanager
def on_cores(count: int | None) -> Iterator[None]:
    token = _limit.set(checked_threads(count) or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)
