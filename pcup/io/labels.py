"""Files beside a sweep that hold one label for each of its points, as SemanticKITTI and nuScenes have them."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcup.io.files import FormatError, library_errors, opened

_SEMANTIC_KITTI = np.dtype([("label", "<u2"), ("instance", "<u2")])
_LIDARSEG = np.dtype([("label", "u1")])
_PANOPTIC = np.dtype([("panoptic", "<u2")])
_RECORDS = {".label": _SEMANTIC_KITTI, ".bin": _LIDARSEG, ".npz": _PANOPTIC}


def label_fields(path: Path) -> tuple[str, ...]:
    return _RECORDS[path.suffix].names or ()


def read_labels(path: Path, count: int) -> dict[str, np.ndarray]:
    """As fields of a sweep with `count` rows."""
    record = _RECORDS[path.suffix]
    with opened(path) as source:
        if record is _PANOPTIC:
            with library_errors("a NumPy archive"), np.load(source.file) as archive:
                given = archive["data"]
                data = (labels := given.astype("<u2")).tobytes()
            if not np.array_equal(labels, given):
                raise FormatError("its labels are not all whole numbers from 0 to 65,535, as nuScenes' are")
        else:
            data = source.file.read(count * record.itemsize + 1)
        if len(data) != count * record.itemsize:
            raise FormatError(f"doesn't hold one label for each of its sweep's {count:,} points")
    return {name: np.frombuffer(data, record)[name].copy() for name in label_fields(path)}


def write_labels(file: BinaryIO, like: Path, fields: dict[str, np.ndarray]) -> None:
    rows = np.rec.fromarrays([fields[name] for name in label_fields(like)], _RECORDS[like.suffix])
    if like.suffix == ".npz":
        np.savez_compressed(file, data=rows["panoptic"])
    else:
        file.write(rows.tobytes())
