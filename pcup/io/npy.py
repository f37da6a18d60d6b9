"""NumPy's .npy: an [N, 3+] table, an organised [H, W, 3+] one, or named records."""

import io
import math
import warnings

import numpy as np

from pcup.cloud import Cloud
from pcup.io.columns import bare_columns, from_columns, from_named, in_source_order, names_for, numeric_only
from pcup.io.files import MAX_HEADER_BYTES, FormatError, Source, Target, library_errors
from pcup.io.guess import refuse_leading_labels
from pcup.io.numbers import coordinate_type, fits
from pcup.io.records import write_records


def read(source: Source) -> Cloud:
    head = io.BytesIO(source.file.read(MAX_HEADER_BYTES))  # NumPy would set aside any length that the file claims
    with library_errors("a NumPy array"), warnings.catch_warnings(action="ignore"):  # about files from Python 2
        major, _ = np.lib.format.read_magic(head)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(head)
    source.file.seek(head.tell())
    if dtype.hasobject:
        raise FormatError("holds Python objects, which pcup never loads; save a plain array of numbers")
    if not dtype.itemsize or min(shape, default=0) < 0:
        raise FormatError(f"has the shape {list(shape)} and the type {dtype}, which hold no numbers")
    size = math.prod(shape) * dtype.itemsize
    source.require(size, math.prod(shape), "values")
    array = np.frombuffer(source.file.read(size), dtype).reshape(shape, order="F" if fortran_order else "C")
    if dtype.names:
        return from_named({name: array.ravel()[name] for name in dtype.names}, {"records": True})
    if array.ndim == 3:
        array = array.reshape(shape[0] * shape[1], shape[2])
    cloud = from_columns(array, names_for(array.shape[1], source.columns) if array.ndim == 2 else None)
    if source.columns is None:
        refuse_leading_labels(list(array.T))
    return cloud


def write(target: Target, cloud: Cloud) -> None:
    if cloud.metadata.get("records"):
        columns = numeric_only(in_source_order(cloud), target.left_out)
        types = [coordinate_type(cloud.xyz)] * 3 + [values.dtype for values in list(columns.values())[3:]]
        dtype: np.dtype = np.dtype(list(zip(columns, types, strict=True)))
        shape = [len(cloud)]
    else:
        columns = numeric_only(bare_columns(cloud, cloud.metadata.get("format") == "npy"), target.left_out)
        dtype = np.dtype(np.float32 if all(fits(values, np.float32) for values in columns.values()) else np.float64)
        types, shape = [dtype] * len(columns), [len(cloud), len(columns)]
        target.left_out += [f"the last digits of {name}" for name, values in columns.items() if not fits(values, dtype)]
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": tuple(shape)}
    np.lib.format.write_array_header_1_0(target.file, header)
    write_records(target.file, list(columns.values()), types)
