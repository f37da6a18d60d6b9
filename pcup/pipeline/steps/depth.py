"""Flattening the terraces that a depth camera's quantised depths make of a smooth surface."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.geometry.neighbours import Tree
from pcup.geometry.surface import take
from pcup.io.validity import HUGE
from pcup.runtime.threads import parallel_map, spans

POINTS_PER_LEVEL = 16  # at least, on average. Unquantised depths hardly ever repeat
LARGEST_STEP = 0.03  # of the depth: a Kinect's at 10 m. A larger one is the scene's own
WINDOW = 25  # pixels
THINNINGS = (1, 4, 16, 64)  # of the pixels in successive rounds, since a terrace may be far wider than one window
SHAPED = 1.25  # times the usual misfit, which is the noise: a window that is farther off its plane has a shape
REACH = 1.5  # steps from a point's plane, around which neighbours stop counting: the next terrace does, a ledge doesn't
LARGEST_MOVE = 2  # steps: near the camera, its noise spans several


class Levels(NamedTuple):
    """The depths that a camera can report, along one of the coordinate axes."""

    axis: int
    depths: np.ndarray  # rising
    steps: np.ndarray  # at each of them

    def step_at(self, offsets: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(np.abs(offsets[:, self.axis]), self.depths, self.steps))


def find_levels(offsets: np.ndarray) -> Levels | None:
    """From [N, 3] points relative to the sensor."""
    for axis, depths in enumerate((offsets * np.sign(offsets[0])).T):
        if depths.min() > 1 / HUGE and 2 < len(levels := np.unique(depths)) <= len(depths) / POINTS_PER_LEVEL:
            around = np.lib.stride_tricks.sliding_window_view(np.pad(np.diff(levels), 4, "reflect"), 8)
            steps = np.median(around, axis=1)  # since the scene leaves some levels empty
            if (is_step := steps < LARGEST_STEP * levels).any():
                return Levels(axis, levels, steps * is_step)
    return None


def without_depth_steps(cloud: Cloud, sensor: np.ndarray) -> Cloud:
    """Where depths are quantised, moves each point along its ray to a local plane through its neighbours."""
    offsets = cloud.xyz - sensor
    if (levels := find_levels(offsets)) is None:
        return cloud
    depths = np.abs(offsets[:, levels.axis])
    pixels = np.roll(offsets, 2 - levels.axis, 1) / depths[:, None]
    fitted = _smoothed(*map(torch.from_numpy, (pixels, 1 / depths, levels.step_at(offsets) / depths**2)))
    return Cloud(sensor + offsets / (fitted.numpy() * depths)[:, None], cloud.fields)


def _smoothed(pixels: Tensor, disparity: Tensor, steps: Tensor) -> Tensor:
    """[N] inverse depths. On a plane they are linear in the [N, 3] places on the image, so slopes keep their shape."""
    order, fitted, trust = Tree(pixels).order, disparity, torch.ones_like(disparity)
    planes = torch.zeros(len(pixels), 3, 1, dtype=torch.float)  # two slopes, which each round passes on, and the rise

    def fit(some: Tensor, tree: Tree, reaches: tuple[float, ...], rows: slice) -> Tensor:
        """[2, rows] the rise to the plane through the nearest of `some` pixels, and their misfit; both in steps."""
        nearest, squares = tree.nearest(pixels[rows], WINDOW)
        window, radius = take(some, nearest), squares[:, -1:, None].sqrt().float()
        terms = (take(pixels, window) - pixels[rows, None]).float()
        terms[..., 2:] = radius
        rises = ((take(fitted, window) - fitted[rows, None]) / steps[rows, None]).float()[..., None]
        plane, ridge = planes[rows], 0.01 * radius**2 * torch.eye(3, dtype=torch.float)
        for reach in reaches:
            residuals = rises - terms @ plane
            weights = 1 / (1 + (residuals / (reach * REACH)).square().square().square())
            weighted = (weights * terms).mT
            plane += torch.linalg.solve_ex(weighted @ terms + ridge, weighted @ residuals).result
        misfit = (weights * (rises - terms @ plane).square()).sum((1, 2)) / weights.sum((1, 2))
        rise = plane[:, 2, 0] * radius[:, 0, 0]
        plane[:, 2] = 0
        return torch.stack([rise, misfit.sqrt()])

    for thinning in THINNINGS:
        if len(some := order[::thinning]) >= WINDOW:
            reaches = (1, 1) if thinning > 1 else (4, 2, 1)  # at first the slope is unknown
            task = partial(fit, some, Tree(take(pixels, some)), reaches)
            rise, misfit = torch.cat(parallel_map(task, spans(len(pixels), 4096)), 1)
            # A shape that shows in a narrow window must hold the wider ones back too.
            trust = trust / (1 + (misfit / (SHAPED * misfit.nanmedian())).square().square())
            moved = fitted + steps * (trust * rise).nan_to_num(0, 0, 0)
            fitted = moved.clamp(disparity - LARGEST_MOVE * steps, disparity + LARGEST_MOVE * steps)
    return fitted
