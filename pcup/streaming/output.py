"""Writing one dense file from its kept points and its finished pieces."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcup.cloud import SYNTHETIC, Cloud
from pcup.errors import PcupError
from pcup.io import note_left_out, write_into
from pcup.io.formats import format_of
from pcup.io.lazy import cloud_of, constant, joined
from pcup.pipeline.assembly import Counts
from pcup.streaming import tables
from pcup.streaming.intake import Scan
from pcup.streaming.pieces import Piece, Survey
from pcup.streaming.request import Request

PREVIEW_POINTS = 1_000_000


class Output(NamedTuple):
    scan: Scan
    pieces: list[Piece]

    @property
    def points(self) -> int:
        return len(self.scan.kept) + sum(piece.quota for piece in self.pieces)

    def estimated_bytes(self, encoding: str | None) -> int:
        encoding = encoding or format_of(self.scan.file.destination).encodings[0]
        factor = {"ascii": 2.5, "binary_compressed": 0.4}.get(encoding, 1.0)
        return int(factor * self.points * (tables.row_bytes(self.scan.kept) + 1))


def stage(request: Request, shared: tuple[Survey, Path], output: Output) -> tuple[Path, Counts]:
    """Writes the file among the scratch files, where even `kill -9` leaves nothing that passes for a result."""
    survey, folder = shared
    dense, destination = _dense(survey, output), output.scan.file.destination
    staged = folder / f"{os.urandom(6).hex()}.part"
    try:
        with staged.open("xb") as file:
            left_out = write_into(file, destination, dense, request.encoding)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        staged.unlink(missing_ok=True)
        raise PcupError(f"{destination}: can't write: {error.strerror or error}") from error
    note_left_out(destination, left_out)
    if request.preview:
        from pcup.pictures.preview import write_preview

        sample = slice(None, None, len(dense) // PREVIEW_POINTS + 1)
        write_preview(request.preview, output.scan.valid.select(sample), dense.select(sample))
    isolated = sum(survey.isolated(piece) for piece in output.pieces)
    return staged, replace(output.scan.counts, output=len(dense), isolated=isolated)


def _dense(survey: Survey, output: Output) -> Cloud:
    kept, new = output.scan.kept, [survey.new_points(piece) for piece in output.pieces]
    marker = kept.fields.get(SYNTHETIC, constant(len(kept), np.zeros((), np.uint8)))
    marks = constant(output.points - len(kept), np.ones(marker.shape[1:], marker.dtype))
    fields = {
        name: joined([values, *([marks] if name == SYNTHETIC else (cloud.fields[name] for cloud in new))])
        for name, values in (kept.fields | {SYNTHETIC: marker}).items()
    }
    return cloud_of(joined([kept.xyz, *(cloud.xyz for cloud in new)]), fields, kept.metadata)
