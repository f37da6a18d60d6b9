"""Before and after, side by side: the whole cloud above, and a close-up below."""

from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import KDTree

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.pictures.camera import Camera, frame, undistorted
from pcup.pictures.render import EMPTY, draw, own_colours, row_of, z_buffer
from pcup.pictures.surface import sample, spacing

WHOLE, CLOSE = (800, 560), (800, 360)  # pixels
HEADER, MARGIN = 52, 12
CLOSE_POINTS = 1500  # of the input, in the close-up
INK, MARK = "#20242a", "#e8590c"


def preview(before: Cloud, after: Cloud) -> Image.Image:
    """Both clouds, from one viewpoint and with dots of one size."""
    if not len(before) or not len(after):
        raise PcupError("a cloud without points has no picture")
    before, after = undistorted(before, after)
    whole = frame(before.xyz, WHOLE)
    close = _close_up(before.xyz, whole)
    pairs = _draw_pair(before, after, whole), _draw_pair(_crop(before, close), _crop(after, close), close)

    sheet = Image.new("RGB", (2 * WHOLE[0] + 3 * MARGIN, HEADER + WHOLE[1] + CLOSE[1] + 2 * MARGIN), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(26)
    x, y, _ = whole.project(close.centre[None])[:, 0]
    dx, dy = np.maximum(np.array(CLOSE) * whole.scale / close.scale / 2, 4)
    for column, (title, cloud) in enumerate((("Before", before), ("After", after))):
        left, lower = MARGIN + column * (WHOLE[0] + MARGIN), HEADER + WHOLE[1] + MARGIN
        ImageDraw.Draw(pairs[0][column]).rectangle((x - dx, y - dy, x + dx, y + dy), outline=MARK, width=2)
        sheet.paste(pairs[0][column], (left, HEADER))
        sheet.paste(pairs[1][column], (left, lower))
        pen.rectangle((left, lower, left + CLOSE[0] - 1, lower + CLOSE[1] - 1), outline=MARK, width=2)
        pen.text((left + WHOLE[0] / 2, HEADER / 2), f"{title}: {len(cloud):,} points", INK, font, anchor="mm")
    return sheet


def _draw_pair(before: Cloud, after: Cloud, camera: Camera) -> list[Image.Image]:
    gap = spacing(before.xyz) * camera.scale
    # Dots that just close the denser cloud's surface. A picture twice as large smooths their edges, if they show.
    gaps = gap, gap * np.sqrt(len(before) / max(len(after), 1))
    zoom = 2 if len(after) < camera.size[0] * camera.size[1] / 2 else 1
    large = replace(camera, scale=zoom * camera.scale, size=(zoom * camera.size[0], zoom * camera.size[1]))
    dot = zoom * float(np.clip(0.48 * gaps[1], 0.75 if zoom > 1 else 0, 6))
    return [
        draw(cloud.xyz, partial(own_colours, cloud), large, dot, zoom * own).reduce(zoom)
        for cloud, own in zip((before, after), gaps, strict=True)
    ]


def _close_up(points: np.ndarray, whole: Camera) -> Camera:
    """A camera on a visible spot that has surface all around it, and some shape if any spot has."""
    some = sample(points)
    coarse = replace(whole, scale=whole.scale / 16, size=(WHOLE[0] // 16, WHOLE[1] // 16))
    keys = z_buffer(some, coarse)
    spots = sample(some[row_of(keys[keys != EMPTY])], 200)
    k = np.clip(CLOSE_POINTS * len(some) // len(points), 40, None)
    distances, rows = KDTree(some).query(spots, k=np.arange(min(k, len(some) // 8 + 1)) + 1)
    radius = np.maximum(distances[:, -1], np.finfo(float).tiny ** 0.25)
    around = (some[rows] - spots[:, None]) @ whole.axes.T / radius[:, None, None]
    lopsided = np.linalg.norm(around.mean(axis=1)[:, :2], axis=1)
    facing = np.linalg.eigvalsh(around[..., :2].transpose(0, 2, 1) @ around[..., :2] / rows.shape[1])[:, 0]
    relief = np.linalg.eigvalsh(around.transpose(0, 2, 1) @ around / rows.shape[1])[:, 0].clip(0, 0.02)
    unusual = np.abs(np.log(radius / np.percentile(radius, 25)))  # sparse parts fill more of the picture
    centre = spots[np.argmax(4 * facing + 10 * relief - 2 * lopsided - 0.5 * unusual)]

    offsets = points - centre
    squared = np.einsum("ij,ij->i", offsets, offsets)
    rank = min(CLOSE_POINTS, len(points) // 8)
    area = np.pi * np.partition(squared, rank)[rank]
    scale = np.sqrt(CLOSE[0] * CLOSE[1] / area) if area else 0
    return Camera(whole.axes, centre, max(scale, 2 * whole.scale), CLOSE)


def _crop(cloud: Cloud, camera: Camera) -> Cloud:
    """The points in a ball around the picture, so that nothing far in front or behind hides its subject."""
    offsets = cloud.xyz - camera.centre
    return cloud.select(np.flatnonzero(np.einsum("ij,ij->i", offsets, offsets) <= (camera.size[0] / camera.scale) ** 2))
