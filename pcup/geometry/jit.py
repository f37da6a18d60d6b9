"""How pcup compiles its CPU kernels: with Numba, cached on disk, free of the GIL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba import extending
from numba.core import event

# Sums may be reordered and fused so that they vectorise. Infinities keep their meaning.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
intrinsic: Any = extending.intrinsic  # Numba's stubs count the typing context among a call's arguments


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with pcup's settings. Beside a read-only package, Numba caches in the user's cache folder."""
    if function is None:
        return lambda function: kernel(function, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder at all is writable
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any], has_lists: bool = False) -> Any:
    """A helper of kernels. It gets no Python entry point, which halves its compile time.

    Unless it `has_lists`, it counts no references, which would cost more than its work. So it can't make an array.
    """
    private: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": has_lists}
    return numba.njit(forceinline=True, error_model="numpy", **private)(function)


class _FirstCompile(event.Listener):
    def __init__(self, announce: Callable[[], None]):
        self.pending = [announce]

    def on_start(self, event: event.Event) -> None:
        while self.pending:
            self.pending.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def when_compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Calls `announce` once if a kernel has to be compiled inside the block."""
    with event.install_listener("numba:compile", _FirstCompile(announce)):
        yield
