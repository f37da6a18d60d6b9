"""Large arrays that are used again. Fresh pages from the system cost as much as the network that fills them."""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_spare: ContextVar[dict[int, list[np.ndarray]] | None] = ContextVar("spare", default=None)


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Inside the block, the memory of what `empty_floats` gave goes to a later call once nothing refers to it."""
    token = _spare.set(defaultdict(list))
    try:
        yield
    finally:
        _spare.reset(token)


def empty_floats(*shape: int) -> np.ndarray:
    size, spare = math.prod(shape), _spare.get()
    if spare is None:
        return np.empty(shape, np.float32)
    room = 1 << size.bit_length()
    try:
        buffer = spare[room].pop()
    except IndexError:
        buffer = np.empty(room + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4  # rows that start on a cache line are read faster
    array = buffer[start : start + size].reshape(shape)
    weakref.finalize(array, spare[room].append, buffer)
    return array
