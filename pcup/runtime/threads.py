"""A fixed team of threads that shares nested work: files, their tiles, and the tiles' regions.

PyTorch has one thread inside each of ours, so no two thread pools fight for the cores. A thread that waits for its own
tasks runs them, or others that lie as deep, so no more tiles are ever open than there are threads.
PyTorch is imported late, because scoring uses the k-d tree without it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, NamedTuple

from pcup.errors import PcupError
from pcup.runtime.buffers import reusing_buffers

LOOK_AHEAD = 4  # tasks for each thread that a map starts before it needs their results
POLL_SECONDS = 0.2  # Windows delivers Ctrl-C only between waits

_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_depth = ContextVar("depth", default=0)
_starting = threading.Lock()


class _Task(NamedTuple):
    depth: int
    owner: int  # the thread that awaits it
    future: Future
    call: Callable[[], Any]


class _Team:
    def __init__(self, size: int):
        self.size, self.stopped = size, False
        self.queue: list[_Task] = []
        self.changed = threading.Condition()

    def submit[R](self, call: Callable[[], R]) -> Future[R]:
        context = copy_context()
        context.run(_depth.set, _depth.get() + 1)
        task = _Task(context[_depth], threading.get_ident(), Future(), partial(context.run, call))
        with self.changed:
            self.queue.append(task)
            self.changed.notify_all()
        return task.future

    def work_until(self, done: Callable[[], bool]) -> None:
        while task := self._next_task(done):
            if task.future.set_running_or_notify_cancel():
                try:
                    task.future.set_result(task.call())
                except BaseException as error:
                    task.future.set_exception(error)
            del task  # its result may be large, and must not outlive its use while this thread waits
            with self.changed:
                self.changed.notify_all()

    def _next_task(self, done: Callable[[], bool]) -> _Task | None:
        """The thread's own tasks come first, and then the largest pieces of work."""
        with self.changed:
            while not done() and not self.stopped:
                if deeper := [task for task in self.queue if task.depth > _depth.get()]:
                    task = min(deeper, key=lambda task: (task.owner != threading.get_ident(), task.depth))
                    self.queue.remove(task)
                    return task
                self.changed.wait()
        return None

    def stop(self) -> None:
        with self.changed:
            self.stopped = True
            self.changed.notify_all()


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """A lazy `map` over the team's threads. Without a team, it is the plain one."""
    team = _team.get()
    if team is None:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()

    def first_result() -> R:
        team.work_until(pending[0].done)
        if team.stopped:
            raise CancelledError
        return pending.popleft().result()

    try:
        for item in items:
            pending.append(team.submit(partial(function, item)))
            while pending and (pending[0].done() or len(pending) > LOOK_AHEAD * (team.size - 1)):
                yield first_result()
        while pending:
            yield first_result()
    finally:
        wait([future for future in pending if not future.cancel()])


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(ordered_map(function, items))


def run_on_threads[R](count: int | None, work: Callable[[], R]) -> R:
    """Runs `work` on pcup's own threads, which the caller's autocast, default device and gradient mode don't reach.

    The caller only waits, so Ctrl-C reaches it at once. The threads then stop after the tasks that they have in hand.
    """

    def lead(team: _Team) -> R:
        with _member_of(team), reusing_buffers():
            return work()

    with _new_team(count) as team:
        future = _pool().submit(lead, team)
        while not wait([future], POLL_SECONDS).done:
            pass
        return future.result()


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Makes the calling thread one of a team, for the length of the block."""
    import torch

    before = torch.get_num_threads()
    with _new_team(count) as team, _member_of(team):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def stop_team() -> None:
    """Makes the calling thread's maps raise CancelledError, once the tasks in hand are done. For a signal's handler."""
    if team := _team.get():
        team.stop()


def team_size() -> int:
    return team.size if (team := _team.get()) else 1


def default_threads() -> int:
    import torch

    with _starting:  # a thread's first question fixes its answer, which must not be the 1 of `_start_thread`
        return torch.get_num_threads()


@contextmanager
def _new_team(count: int | None) -> Iterator[_Team]:
    if count is not None and count < 1:
        raise PcupError(f"the number of threads must be at least 1, not {count}")
    team = _Team(count or default_threads())
    try:
        for _ in range(team.size - 1):
            _pool().submit(team.work_until, lambda: False)
        yield team
    finally:
        team.stop()


@contextmanager
def _member_of(team: _Team) -> Iterator[None]:
    token = _team.set(team)
    try:
        yield
    finally:
        _team.reset(token)


def _start_thread() -> None:
    """PyTorch's thread count belongs to each thread, but setting it also sets the default for later ones."""
    import torch

    torch.set_grad_enabled(False)
    with _starting:
        restore = threading.Thread(target=torch.set_num_threads, args=[torch.get_num_threads()])
        torch.set_num_threads(1)
        restore.start()
        restore.join()


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads are started as needed and then kept, with the code that oneDNN has generated for them."""
    return ThreadPoolExecutor(4096, "pcup", _start_thread)


@cache
def _device_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "pcup-device", _start_thread)


def on_device_thread[R](call: Callable[[], R]) -> Future[R]:
    """One thread owns the GPU, because Apple's MPS is not safe from several."""
    with _starting:
        return _device_pool().submit(call)


if hasattr(os, "register_at_fork"):  # a forked child, such as a data loader's, has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_device_pool.cache_clear)


def spans(count: int, most: int) -> list[slice]:
    """Equal runs of at most `most` rows. Their number is a power of two, so runs of tree order are compact."""
    parts = 1 << (max(1, -(-count // most)) - 1).bit_length()
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
