"""How many threads a measurement may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pcup.errors import PcupError

_limit: ContextVar[int | None] = ContextVar("limit", default=None)


def cores() -> int:
    return _limit.get() or os.process_cpu_count() or 1


@contextmanager
def on_cores(count: int | None) -> Iterator[None]:
    if count is not None and count < 1:
        raise PcupError(f"the number of threads must be at least 1, not {count}")
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)
