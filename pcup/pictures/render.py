"""A z-buffer in NumPy that draws points as shaded dots. It needs no display, no GPU and no compiling."""

from collections.abc import Callable

import numpy as np
from PIL import Image
from scipy import ndimage

from pcup.cloud import COLOUR, Cloud
from pcup.pictures.camera import Camera
from pcup.pictures.surface import normals_at, sample

BACKGROUND = np.array([1.0, 1.0, 1.0])
CLAY = np.array([0.36, 0.56, 0.80])  # for clouds without colour
LIGHT = np.array([-0.35, 0.5, 0.79])  # right, up and towards the eye
EMPTY = np.iinfo(np.int64).max
ROW_BITS = 36
BLOCK = 1 << 16


def own_colours(cloud: Cloud, rows: np.ndarray) -> np.ndarray:
    """[len(rows), 3] from 0 to 1, whether the file counts to 1, to 255 or to 65,535."""
    if not all(name in cloud.fields and cloud.fields[name].ndim == 1 for name in COLOUR):
        return np.tile(CLAY, (len(rows), 1))
    brightest = max(np.nan_to_num(sample(cloud.fields[name])).max() for name in COLOUR)
    if brightest <= 0:  # the fields are there, but were never filled
        return np.tile(CLAY, (len(rows), 1))
    white = 1 if brightest <= 1 else 255 if brightest <= 255 else 65535
    return np.nan_to_num(np.stack([cloud.fields[name][rows] for name in COLOUR], axis=1) / white).clip(0, 1)


def draw(
    points: np.ndarray,
    colours: Callable[[np.ndarray], np.ndarray],
    camera: Camera,
    dot: float,
    gap: float,
    shadow: float = 0.6,
) -> Image.Image:
    """A picture of `points`, where `colours(rows)` gives those that turn out to be visible, from 0 to 1.

    `dot` is a point's radius and `gap` the distance between neighbours, both in pixels. `shadow` is the share of
    the light that a surface loses by facing away from it.
    """
    nearest = _spread(z_buffer(points, camera), dot)
    covered = nearest != EMPTY
    picture = np.full((*covered.shape, 3), BACKGROUND, dtype=np.float32)
    if covered.any():
        rows, of_pixel = np.unique(row_of(nearest[covered]), return_inverse=True)
        seen = camera.project(points[rows]).T
        normals = normals_at(seen * [1, -1, -1])
        lit = (np.copysign(1, normals[:, 2]) * (normals @ LIGHT)).clip(0, 1)
        paint = (colours(rows) * (1.05 - shadow + shadow * lit)[:, None]).astype(np.float32)[of_pixel]
        depth = np.full(covered.shape, np.inf, dtype=np.float32)
        depth[covered] = seen[of_pixel, 2]
        # What shows through the gaps of a nearer surface fades, or a sparse object would look like fog.
        reach = int(min(gap, 40)) + 1
        behind = depth[covered] - _front(depth, reach)[covered]
        fade = 0.75 * (behind / (4 * reach + 8) - 0.5).clip(0, 1)[:, None]
        picture[covered] = paint + fade * (BACKGROUND.astype(np.float32) - paint)
    return Image.fromarray((255 * picture.clip(0, 1) + 0.5).astype(np.uint8))


def z_buffer(points: np.ndarray, camera: Camera) -> np.ndarray:
    """[height, width] keys of the nearest point in each pixel: depth in the high bits, and its row in the low."""
    width, height = camera.size
    keys = np.full(width * height, EMPTY)
    for start in range(0, len(points), BLOCK):
        x, y, depth = camera.project(points[start : start + BLOCK])
        rows = np.flatnonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))
        steps = (16 * depth[rows]).clip(-(2**25), 2**25).astype(np.int64)
        pixels = y[rows].astype(np.int64) * width + x[rows].astype(np.int64)
        np.minimum.at(keys, pixels, (steps << ROW_BITS) + rows + start)
    return keys.reshape(height, width)


def row_of(keys: np.ndarray) -> np.ndarray:
    return keys & ((1 << ROW_BITS) - 1)


def _spread(keys: np.ndarray, radius: float) -> np.ndarray:
    """Grows each pixel into a disk, nearest on top. A disk is a stack of rows that widen towards its middle."""
    reach, (height, width) = int(radius), keys.shape
    padded = np.pad(keys, reach, constant_values=EMPTY)
    wide, half, result = padded[:, reach : reach + width].copy(), 0, keys.copy()
    for dy in range(reach, -1, -1):
        while (half + 1) ** 2 + dy**2 <= radius**2:
            half += 1
            for left in (reach - half, reach + half):
                np.minimum(wide, padded[:, left : left + width], out=wide)
        for top in {reach - dy, reach + dy}:
            np.minimum(result, wide[top : top + height], out=result)
    return result


def _front(depth: np.ndarray, reach: int) -> np.ndarray:
    """The depth of the nearest surface, with its gaps closed."""
    return ndimage.grey_opening(depth, size=(2 * reach + 1, 2 * reach + 1))
