"""Headerless float32 records, as KITTI (x y z intensity) and nuScenes (x y z intensity ring) store sweeps."""

import numpy as np

from pcup.cloud import Cloud
from pcup.io.columns import Columns, bare_columns, from_columns, intensity_name, numeric_only
from pcup.io.files import FormatError, Source, Target, warn
from pcup.io.names import XYZ, plain
from pcup.io.numbers import fits, float32_error
from pcup.io.records import write_records

_FLOAT = np.dtype("<f4")
_LIKELY_WIDTHS = range(3, 7)
_SAMPLE_VALUES = 1 << 16


def read(source: Source) -> Cloud:
    if source.size % _FLOAT.itemsize:
        raise FormatError(f"truncated, or not float32 values: it has {source.size:,} bytes")
    values = np.frombuffer(source.file.read(), _FLOAT)
    names = source.columns if isinstance(source.columns, list) else None
    width = len(source.columns) if isinstance(source.columns, list) else source.columns or _width(values, source)
    if len(values) % width:
        raise FormatError(f"truncated, or not {width} columns: it has {len(values):,} float32 values")
    table = values.reshape(-1, width)
    if names is None and (width == 4 or (width == 5 and _is_ring(table[:, 4]))):
        names = [*XYZ, "intensity", "ring"][:width]
    cloud = from_columns(table, names)
    if "intensity" in cloud.fields:  # a measurement, though nuScenes rounds it to whole numbers
        cloud.fields["intensity"] = cloud.fields["intensity"].astype(np.float32)
    return cloud


def _width(values: np.ndarray, source: Source) -> int:
    """The number of columns, where only one is believable."""
    sample = values[:_SAMPLE_VALUES]
    sizes = np.abs(sample[np.isfinite(sample)])
    if np.count_nonzero((sizes > 1e12) | ((sizes < 1e-30) & (sizes > 0))) > 0.02 * len(sizes):
        raise FormatError(
            "doesn't look like float32 values, as KITTI and nuScenes files hold; if it is, give --columns"
        )
    periods = _periods(sample) & _periods(np.abs(sample))
    widths = [width for width in _LIKELY_WIDTHS if len(values) % width == 0 and width in periods]
    if len(widths) != 1:
        named = 5 if source.path.name.lower().endswith(".pcd.bin") else None
        sweeps = [width for width in widths if width == named or _is_sweep(values.reshape(-1, width))]
        widths = sweeps if len(sweeps) == 1 else widths
    if len(widths) == 1:
        return widths[0]
    cause = f"could have {' or '.join(map(str, widths))} columns" if widths else "is truncated or has unusual columns"
    raise FormatError(f"{cause}, and has no header to tell; give --columns, as 4 or x,y,z,intensity")


def _periods(values: np.ndarray) -> set[int]:
    """At the true width, or a multiple of it, each value sits above one from the same column and resembles it."""
    ranks = np.searchsorted(np.sort(values), values)
    change = {step: np.abs(ranks[step:] - ranks[:-step]).mean() for step in range(3, min(13, len(ranks) // 4))}
    limit = min(change.values(), default=0) * (1.25 + 4 / len(values) ** 0.5)  # looser for a few points
    return {width for width in _LIKELY_WIDTHS if change.get(width, 0) <= limit}


def _is_ring(values: np.ndarray) -> bool:
    return fits(values, np.uint8)


def _is_sweep(table: np.ndarray) -> bool:
    """At a wrong width, the coordinates' negative values would turn up among the intensities."""
    if table.shape[1] not in (4, 5) or (table[:, 3] < 0).any() or not (table[:, 1] < 0).any():
        return False
    return table.shape[1] == 4 or _is_ring(table[:, 4])


def write(target: Target, cloud: Cloud) -> None:
    if not len(cloud):
        raise FormatError("can't hold a cloud of no points, since it has no header")
    if error := float32_error(cloud.xyz):
        raise FormatError(f"holds only float32, which would move these points by up to {error:.2g}; use .ply or .laz")
    columns = numeric_only(bare_columns(cloud), target.left_out)
    if cloud.metadata.get("format") != "raw":
        columns = _sweep_columns(columns, target)
    if rounded := [name for name, values in columns.items() if not fits(values, _FLOAT)]:
        warn(target.path, f"rounded to float32, the only type that {target.path.suffix} holds: {', '.join(rounded)}")
    write_records(target.file, list(columns.values()), [_FLOAT] * len(columns))


def _sweep_columns(columns: Columns, target: Target) -> Columns:
    """What readers of such files expect: KITTI's four columns, or nuScenes' five under its own extension."""
    wanted = [*XYZ, intensity_name(columns) or "intensity"]
    if target.path.name.lower().endswith(".pcd.bin"):
        wanted.append(next((name for name in columns if plain(name) == "ring"), "ring"))
    target.left_out += [name for name in columns if name not in wanted]
    return {name: columns.get(name, np.zeros(len(columns["x"]), _FLOAT)) for name in wanted}
