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
    """Inside the block, the memory of what `empty_array` gave goes to a later call once nothing refers to it."""
    token = _spare.set(defaultdict(list))
    try:
        yield
    finally:
        _spare.reset(token)


def empty_array(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    size, spare = math.prod(shape) * np.dtype(dtype).itemsize, _spare.get()
    if spare is None:
        return np.empty(shape, dtype)
    room = 1 << size.bit_length()
    try:
        buffer = spare[room].pop()
    except IndexError:
        buffer = np.empty(room + 64, np.uint8)
        buffer = buffer[-buffer.ctypes.data % 64 :]  # rows that start on a cache line are read faster
    array: np.ndarray = np.ndarray(shape, dtype, buffer)
    weakref.finalize(array, spare[room].append, buffer)
    return array
