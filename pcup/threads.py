"""One block of work a thread. Inside a block everything is serial, so no two thread pools fight for the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Inside the block, `parallel_map` has `count` threads (by default as many as PyTorch), and PyTorch has one."""
    torch_threads, outer = torch.get_num_threads(), getattr(_local, "count", None)
    _local.count = count or outer or torch_threads
    torch.set_num_threads(1)
    try:
        yield
    finally:
        _local.count = outer
        torch.set_num_threads(torch_threads)


def thread_count() -> int:
    return getattr(_local, "count", None) or 1


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` over the threads that `thread_limit` allows. Serial outside it, and so within its own workers."""
    count = min(thread_count(), len(items))
    if count <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(torch.no_grad()(function), items))
    finally:
        pool.shutdown(cancel_futures=True)


def packed(sizes: Sequence[int], room: int) -> list[slice]:
    """Runs of items whose sizes sum to at most `room`. A larger item has a run of its own."""
    starts, left = [], -1
    for number, size in enumerate(sizes):
        if size > left:
            starts.append(number)
            left = room
        left -= size
    return [slice(start, stop) for start, stop in pairwise([*starts, len(sizes)])]


def spans(count: int, most: int) -> list[slice]:
    """Equal runs of at most `most` rows. Their number is a power of two, so runs of tree order are tree cells."""
    parts = 1 << (max(1, -(-count // most)) - 1).bit_length()
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
