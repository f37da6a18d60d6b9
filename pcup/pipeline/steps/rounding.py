"""New points are float32 where the measured ones are and it does no harm. The output file then stays half the size."""

from collections.abc import Callable

import torch
from torch import Tensor

from pcup.geometry.surface import Surface
from pcup.pipeline.options import Options
from pcup.pipeline.steps.gap import ROUNDING_SHARE

FLOAT32_ERROR = 0.002  # of the local spacing


def choose_rounding(surface: Surface, quota: int, options: Options) -> Callable[[Tensor], Tensor]:
    if all(torch.equal(_as_float32(points), points) for points in (surface.points[:64], surface.points)):
        harmless = FLOAT32_ERROR / (1 + quota / len(surface.points)) ** 0.5 * surface.spacing
        if options.max_gap:
            harmless.clamp_max_(ROUNDING_SHARE * options.max_gap)
        if (surface.points.abs().amax(1) * 2.0**-24 < harmless).all():
            return _as_float32
    return lambda points: points


def _as_float32(points: Tensor) -> Tensor:
    return points.float().double()
