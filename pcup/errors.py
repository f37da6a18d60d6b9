"""The error and the warning that pcup raises on purpose. The command line prints each as one line."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_prefix = ContextVar("prefix", default="")


class PcupError(Exception):
    """Bad input, a bad option or a missing resource. The message names the file, if any, and the cause."""


class PcupWarning(UserWarning):
    """Something that the user should know about a result that is still sound."""


FAILURES = (PcupError, OSError, MemoryError)  # what a sound program can meet, and reports without a traceback


def note(message: str) -> None:
    warnings.warn(_prefix.get() + message, PcupWarning, stacklevel=2)


@contextmanager
def errors_prefixed(name: object) -> Iterator[None]:
    """Puts a file's name, if there is one, before the errors and notes of code that knows no files."""
    token = _prefix.set(f"{name}: " if name else "")
    try:
        yield
    except PcupError as error:
        raise PcupError(f"{_prefix.get()}{error}") from error
    finally:
        _prefix.reset(token)
