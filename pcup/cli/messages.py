"""Everything that the commands say: results, errors, notes and progress."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TextIO

import click

from pcup.errors import FAILURES, PcupWarning


def printable(text: object) -> str:
    """Text from a user's file, with its control characters spelled out so that the terminal ignores them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(message: object) -> None:
    _print(message, sys.stderr)  # a live progress bar redirects sys.stderr


def show(line: object) -> None:
    _print(line, sys.stdout)


def _print(line: object, stream: TextIO) -> None:
    """When its reader has gone, as `head` does, the work goes on and the rest is not shown."""
    try:
        stream.write(printable(line) + "\n")
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def report(error: BaseException) -> None:
    if isinstance(error, MemoryError):
        say("error: out of memory")
    elif isinstance(error, OSError) and error.filename:
        say(f"error: {error.filename}: {error.strerror}")
    else:
        say(f"error: {error}")


class Group(click.Group):
    """Turns every expected failure of a subcommand into one line and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", PcupWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"note: {message}")
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                say(f"error: {error.format_message()}")
                ctx.exit(2)
            except KeyboardInterrupt, CancelledError:
                say("stopped")
                ctx.exit(130)
            except BrokenPipeError:
                raise  # click ends quietly
            except FAILURES as error:
                report(error)
                ctx.exit(1)


@contextmanager
def progress_bar(label: str, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the finished share of the work, 0 to 1. Draws only on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    display: dict[str, Any] = {
        "console": Console(stderr=True),
        "transient": True,
        "redirect_stdout": sys.stdout.isatty(),
    }
    with Progress(*columns, TextColumn("left"), **display) as progress:
        progress.console.show_cursor()  # Ctrl-C may leave no time to bring it back
        task = progress.add_task(printable(label), total=1)
        yield lambda share: progress.update(task, completed=share)
