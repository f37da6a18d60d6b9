"""Headerless float32 records, as KITTI (x y z intensity) and nuScenes (x y z intensity ring) store sweeps."""

import numpy as np

from pcup.cloud import RING, Cloud
from pcup.io.columns import Columns, bare_columns, from_columns, intensity_name, numeric_only
from pcup.io.files import FormatError, Source, Target, warn
from pcup.io.lazy import constant, mapped
from pcup.io.names import XYZ, plain
from pcup.io.numbers import HARMLESS_ROUNDING, fits, float32_shift
from pcup.io.records import write_records

_FLOAT = np.dtype("<f4")
_LIKELY_WIDTHS = range(3, 8)
_SAMPLE_VALUES = 1 << 16


def read(source: Source) -> Cloud:
    if source.size % _FLOAT.itemsize:
        raise FormatError(f"truncated, or not float32 values: it has {source.size:,} bytes")
    values = np.frombuffer(source.file.read(), _FLOAT)
    names = source.columns if isinstance(source.columns, list) else None
    width = len(source.columns) if isinstance(source.columns, list) else source.columns or _width(values, source)
    _check_float32(values, width)
    if len(values) % width:
        raise FormatError(f"truncated, or not {width} columns: it has {len(values):,} float32 values")
    table = values.reshape(-1, width)
    if names is None and (width == 4 or (width == 5 and _is_ring(table[:, 4]))):
        names = [*XYZ, "intensity", "ring"][:width]
    cloud = from_columns(table, names)
    if "intensity" in cloud.fields:  # a measurement, though nuScenes rounds it to whole numbers
        cloud.fields["intensity"] = cloud.fields["intensity"].astype(np.float32)
    return cloud


def _check_float32(values: np.ndarray, width: int) -> None:
    """Read as float32, the low half of a float64 is a number of any size, or zero if the float64 has few digits."""
    sample = np.abs(values[:_SAMPLE_VALUES])
    plan = sample[np.arange(len(sample)) % width < 2]  # other columns may hold packed colour, or no-data values
    are_wild = np.count_nonzero((plan > 1e12) | ((plan < 1e-30) & (plan > 0))) > 0.05 * len(plan)
    if are_wild or (len(sample) > 16 and not sample[::2].any() and 0 < sample.max() < 16):
        raise FormatError("doesn't hold float32 values, as a .bin file must; if they are float64, save them as .npy")


def _width(values: np.ndarray, source: Source) -> int:
    """The number of columns, where only one is believable."""
    sample = values[:_SAMPLE_VALUES]
    _check_float32(sample, 1)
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
    change = {step: np.abs(ranks[step:] - ranks[:-step]).mean() for step in range(3, min(15, len(ranks) // 4))}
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
    shift, extent = float32_shift(cloud.xyz)
    if (shift > np.minimum(HARMLESS_ROUNDING * extent, cloud.metadata.get("largest_shift", np.inf))).any():
        raise FormatError(f"holds only float32, which would move these points by {shift.max():.2g}; use .ply or .laz")
    columns = numeric_only(bare_columns(cloud), target.left_out)
    if cloud.metadata.get("format") != "raw":
        columns = _sweep_columns(columns, target)
    elif cloud.metadata.get("has_added_ring"):  # a data set's loader counts on its number of columns
        columns.pop(RING, None)
    if rounded := [name for name, values in columns.items() if not fits(values, _FLOAT)]:
        warn(target.path, f"rounded to float32, the only type that {target.path.suffix} holds: {', '.join(rounded)}")
    write_records(target.file, list(columns.values()), [_FLOAT] * len(columns))


def _sweep_columns(columns: Columns, target: Target) -> Columns:
    """What readers of such files expect: KITTI's four columns, or nuScenes' five under its own extension."""
    wanted = [*XYZ, intensity_name(columns) or "intensity"]
    if is_nuscenes := target.path.name.lower().endswith(".pcd.bin"):
        wanted.append(next((name for name in columns if plain(name) == "ring"), "ring"))
    target.left_out += [name for name in columns if name not in wanted]
    sweep = {name: columns.get(name, constant(len(columns["x"]), np.zeros((), _FLOAT))) for name in wanted}
    return sweep | {wanted[3]: _scaled_intensity(sweep[wanted[3]], 255 if is_nuscenes else 1)}


def _scaled_intensity(values: np.ndarray, top: int) -> np.ndarray:
    """From 0 to `top`. The source's range is 0 to 1, 255 or 65,535 if one of those holds it, and otherwise its own."""
    values = mapped(lambda part: np.nan_to_num(part.astype(np.float64), posinf=0, neginf=0), values)
    low, high = float(values.min()), float(values.max())
    if low >= 0:
        low, high = 0, next((full for full in (1, 255, 65535) if high <= full), high)
    return mapped(lambda part: ((part - low) / (high - low or 1) * top).astype(_FLOAT), values)
