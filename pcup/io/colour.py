"""Colour in its four forms: 8-bit, 16-bit, float, and packed into 32 bits."""

from functools import partial

import numpy as np

from pcup.cloud import COLOUR
from pcup.io.columns import measured_rows
from pcup.io.lazy import every, mapped, parts
from pcup.io.names import ALPHA, FULL

type Fields = dict[str, np.ndarray]

_SHIFTS = {"red": 16, "green": 8, "blue": 0, ALPHA: 24}


def channels(fields: Fields) -> list[str]:
    """The names of the colour fields: none, three, or four with alpha."""
    present = [name for name in _SHIFTS if name in fields and fields[name].ndim == 1]
    present = [name for name in present if fields[name].dtype.kind in "iuf"]
    return present if set(COLOUR) <= set(present) else []


def white(*values: np.ndarray) -> int:
    """The value of full brightness: 1, 255 or 65535. The type can't tell: many LAS files hold 8-bit colour in 16."""
    top = max(_brightest(channel) for part in parts(*values) for channel in part)
    if top < 1.01 and values[0].dtype.kind == "f":
        return 1
    return 255 if top < 256 else 65535


def _brightest(channel: np.ndarray) -> float:
    return float(np.max(channel, initial=0, where=np.isfinite(channel) if channel.dtype.kind == "f" else True))


def converted(fields: Fields, dtype: type[np.uint8] | type[np.uint16]) -> Fields:
    """The colour fields on the whole range of `dtype`."""
    names = channels(fields)
    if not names:
        return {}
    scale = white(*(fields[name] for name in COLOUR))
    return {name: _rescaled(fields[name], white(fields[name]) if name == ALPHA else scale, dtype) for name in names}


def _rescaled(values: np.ndarray, scale: int, dtype: type[np.uint8] | type[np.uint16]) -> np.ndarray:
    top = np.iinfo(dtype).max
    if values.dtype == dtype and scale == top:
        return values

    def rescale(part: np.ndarray) -> np.ndarray:
        clean = np.nan_to_num(part.astype(np.float64)).clip(0, scale)
        # Writers widen 8 bits by a factor of 256 or of 257. The high byte undoes both.
        return (clean // 256 if (scale, top) == (65535, 255) else np.rint(clean * (top / scale))).astype(dtype)

    return mapped(rescale, values)


def survives_8_bits(fields: Fields) -> bool:
    """Whether the measured points' colours are 8-bit values at heart. New points only blend them."""
    narrow = converted(fields, np.uint8)
    measured = measured_rows(fields)
    for name, values in narrow.items():
        if values is not fields[name]:
            before, after = fields[name][measured], values[measured].astype(np.float64)
            if not any(every(partial(_is_scaled, step), before, after) for step in (1, 256, 257, 1 / 255)):
                return False
    return True


def _is_scaled(step: float, before: np.ndarray, after: np.ndarray) -> bool:
    return np.allclose(before, after * step, rtol=0, atol=1e-6)


def for_viewers(fields: Fields) -> Fields:
    """The fields with 8-bit colour, which is all that viewers show rightly. Finer colour goes in `red_full` etc."""
    narrow = converted(fields, np.uint8)
    if all(values is fields[name] for name, values in narrow.items()):
        return fields
    full = {} if survives_8_bits(fields) else {FULL.format(name): fields[name] for name in narrow}
    return fields | narrow | full


def restored(fields: Fields) -> Fields:
    """Undoes `for_viewers`, unless another program has since changed the 8-bit colour."""
    full = {name: fields[FULL.format(name)] for name in channels(fields) if FULL.format(name) in fields}
    narrow = converted(full, np.uint8)
    if not narrow or not all(every(np.array_equal, values, fields[name]) for name, values in narrow.items()):
        return fields
    spare = {FULL.format(name) for name in narrow}
    return {name: values for name, values in (fields | full).items() if name not in spare}


def pack(fields: Fields) -> np.ndarray:
    """8-bit colour as uint32 0xAARRGGBB."""
    names = channels(fields)

    def packed(*values: np.ndarray) -> np.ndarray:
        bits = np.zeros(len(values[0]), np.uint32)
        for name, channel in zip(names, values, strict=True):
            bits |= channel.astype(np.uint32) << _SHIFTS[name]
        return bits

    return mapped(packed, *(fields[name] for name in names))


def unpack(packed: np.ndarray, alpha: bool) -> Fields:
    bits = mapped(np.ascontiguousarray, packed).view(np.uint32)
    shifts = {name: shift for name, shift in _SHIFTS.items() if alpha or name != ALPHA}
    return {name: mapped(lambda part, by=shift: (part >> by).astype(np.uint8), bits) for name, shift in shifts.items()}
