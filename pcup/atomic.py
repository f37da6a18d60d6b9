"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pcup.errors import PcupError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file beside `path` that takes its place once the block ends without an error."""
    target = path.resolve()
    partial = target.with_name(f".pcup-{secrets.token_hex(6)}.part")
    try:
        if target.exists() and not target.is_file():
            raise PcupError(f"{path}: not a regular file, so it can't be replaced")
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise PcupError(f"{path}: can't write: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()
