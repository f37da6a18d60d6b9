"""Which files in a mosaic's output folder are finished, and from what. It stays, so that a rerun can skip them."""

import json
from pathlib import Path

from pcup.atomic import replacing
from pcup.errors import PcupError
from pcup.streaming.scratch import FORMAT_VERSION, stamp

NAME = ".pcup-mosaic.json"


class Record:
    def __init__(self, folder: Path):
        self.path = folder / NAME
        self.outputs: dict[str, list[object]] = {}  # name: the run's key, the file's size and its time
        if self.path.exists():
            try:
                saved = json.loads(self.path.read_bytes())
                self.outputs = dict(saved["outputs"]) if saved["format_version"] == FORMAT_VERSION else {}
            except (ValueError, KeyError, TypeError) as error:
                raise PcupError(f"{self.path}: damaged; delete it, and use --force to make the outputs anew") from error

    def is_finished(self, destination: Path, key: str) -> bool:
        return destination.exists() and self.outputs.get(destination.name) == [key, *stamp(destination)]

    def enter(self, destination: Path, staged: Path, key: str) -> None:
        """Before the file moves to its place, which keeps its stamp: no output is ever there without its entry."""
        self.outputs[destination.name] = [key, *stamp(staged)]
        with replacing(self.path) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, "outputs": self.outputs}).encode())
