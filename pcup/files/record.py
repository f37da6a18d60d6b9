"""Which files in a mosaic's output folder are finished, and from what. It stays, so that a rerun can skip them."""

import json
from pathlib import Path
from typing import NamedTuple

from pcup.errors import PcupError
from pcup.files.digests import stamp
from pcup.files.request import File
from pcup.runtime.atomic import replacing

NAME, FORMAT_VERSION = ".pcup-mosaic.json", 1


class Record(NamedTuple):
    path: Path
    outputs: dict[str, list[object]]  # name: the run's key, the file's size and its time

    @staticmethod
    def of(folder: Path) -> Record:
        path = folder / NAME
        try:
            saved = json.loads(path.read_bytes())
            return Record(path, dict(saved["outputs"]) if saved["format_version"] == FORMAT_VERSION else {})
        except FileNotFoundError:
            return Record(path, {})
        except (ValueError, KeyError, TypeError) as error:
            raise PcupError(f"{path}: damaged; delete it, and use --force to make the outputs anew") from error

    def unfinished(self, files: list[File], key: str, force: bool) -> set[File]:
        """The files whose outputs the run `key` has yet to make. Raises if that would cost another file."""
        existing = [file for file in files if file.destination.exists()]
        finished = {f for f in existing if self.outputs.get(self._name(f.destination)) == [key, *stamp(f.destination)]}
        if not force and (others := [file.destination for file in existing if file not in finished]):
            destination = others[0]
            cause = ", and is not from these inputs and options" * (self._name(destination) in self.outputs)
            raise PcupError(f"{destination}: already exists{cause}; use --force to replace it")
        return set(files) - finished

    def _name(self, destination: Path) -> str:
        return destination.relative_to(self.path.parent).as_posix()

    def enter(self, destination: Path, staged: Path, key: str) -> None:
        """Before the file moves to its place, which keeps its stamp: no output is ever there without its entry."""
        self.outputs[self._name(destination)] = [key, *stamp(staged)]
        with replacing(self.path) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, "outputs": self.outputs}).encode())
