"""Telling whether the finished work of an earlier run is what this one would make."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

from pcup.files.request import File, Request
from pcup.io.files import opened
from pcup.models.bundled import find_checkpoint, for_light_work
from pcup.pipeline.tiles import limits


class Digest(NamedTuple):
    content: str
    stamp: list[int]


def stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def digest_of(path: Path) -> Digest:
    with opened(path) as source:
        before = stamp(path)
        return Digest(hashlib.file_digest(cast(BufferedReader, source.file), "sha256").hexdigest(), before)


def run_key(request: Request, inputs: dict[File, Digest]) -> str:
    networks = request.model, for_light_work(request.model), request.judge
    weights = [digest_of(find_checkpoint(source)).content for source in networks]
    program = [version("pcup"), *weights, limits.TILE_POINTS]
    settings = [asdict(request.options), request.device, request.columns, request.crs, request.encoding]
    files = [(file.source.name, digest.content) for file, digest in inputs.items()]
    return hashlib.sha256(json.dumps([program, settings, files]).encode()).hexdigest()[:32]
