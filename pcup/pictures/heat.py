"""Clouds coloured by a distance at each point."""

import io

import numpy as np
from matplotlib import colormaps

from pcup.pictures.camera import Camera, frame
from pcup.pictures.render import draw
from pcup.pictures.surface import spacing

SIZE = (720, 560)  # shown at half this size
TOP_PERCENTILE = 99


def ramp(shares: np.ndarray) -> np.ndarray:
    """[N, 3] colours for values from 0 to 1: dark blue through green to yellow, and readable in grey."""
    return colormaps["viridis"](shares.clip(0, 1))[:, :3]


def heat_maps(clouds: dict[str, tuple[np.ndarray, np.ndarray]], subject: np.ndarray) -> tuple[float, dict[str, bytes]]:
    """The top of a common colour scale, and a JPEG of each cloud's points and values. All look at `subject`."""
    top = max(float(np.percentile(values, TOP_PERCENTILE)) for _, values in clouds.values())
    top = top or max(float(values.max()) for _, values in clouds.values())
    camera = frame(subject, SIZE)
    return top, {name: _jpeg(points, values / (top or 1), camera) for name, (points, values) in clouds.items()}


def _jpeg(points: np.ndarray, shares: np.ndarray, camera: Camera) -> bytes:
    gap = spacing(points) * camera.scale
    dot = float(np.clip(0.75 * gap, 1.5, 12))
    picture = draw(points, lambda rows: ramp(shares[rows]), camera, dot, gap, shadow=0.25)  # colour is the message
    picture.save(buffer := io.BytesIO(), format="JPEG", quality=80)
    return buffer.getvalue()
