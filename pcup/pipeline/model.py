"""The model of a run: which network, on which device. It is loaded on first use, in whichever process that is."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch

from pcup.errors import PcupError, note
from pcup.example import example_cloud
from pcup.geometry.surface import Surface
from pcup.models.bundled import JUDGE, find_checkpoint, for_light_work
from pcup.models.checkpoint import load_model
from pcup.models.judge.network import Judge
from pcup.models.layers import in_bfloat16
from pcup.models.network import BallNetwork, Network
from pcup.pipeline.options import Options
from pcup.pipeline.runner import Runner
from pcup.runtime import devices

LARGEST_BALL = 1024
CHECK_POINTS = 256
CHECK_TOLERANCE = 0.05  # spacings, for nine children in ten. bfloat16 moves them by about 0.005

_loading = threading.Lock()


class Model:
    """The device "auto" tries the `preferred` one, or else the best that there is, and falls back to the CPU."""

    def __init__(
        self,
        source: str | Path | Network,
        device: str | torch.device,
        judge: str | Path = JUDGE,
        preferred: torch.device | None = None,
    ):
        self.source, self.device, self.judge_source, self.preferred = source, device, judge, preferred
        self._runner: Runner | None = None
        self._judge: Judge | None = None

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return Model, (self.source, self.device, self.judge_source)

    @property
    def runner(self) -> Runner:
        with _loading:
            if self._runner is None:
                is_auto = self.device == "auto"
                device = self.preferred if is_auto and self.preferred else devices.choose_device(self.device)
                if isinstance(self.source, Network):
                    self._runner = _checked(self.source, device, is_auto)
                else:
                    path = find_checkpoint(self.source)
                    self._runner = _loaded(path, path.resolve(), path.stat().st_mtime_ns, device, is_auto)
            return self._runner

    @cached_property
    def for_light_work(self) -> Model:
        source = for_light_work(self.source)
        return self if source is self.source else Model(source, self.device, self.judge_source, self.preferred)

    @property
    def judge(self) -> Judge:
        """It is small, and always runs on the CPU."""
        with _loading:
            if self._judge is None:
                path = find_checkpoint(self.judge_source)
                self._judge = _loaded_judge(path, path.resolve(), path.stat().st_mtime_ns)
            return self._judge

    @property
    def works_in_unit_balls(self) -> bool:
        return isinstance(self.runner.network, BallNetwork)

    def check(self, options: Options) -> None:
        """Raises now, before any long work, unless it loads and suits the options."""
        _ = self.judge
        if self.works_in_unit_balls and (options.patch_size or 0) > LARGEST_BALL:
            raise PcupError(f"this model's patches hold at most {LARGEST_BALL:,} points")


@lru_cache(4)
def _loaded(path: Path, real_path: Path, modified: int, device: torch.device, may_fall_back: bool) -> Runner:
    """Kept between calls, for as long as the name means the same file and that is not `modified`."""
    return _checked(load_model(path), device, may_fall_back)


@lru_cache(2)
def _loaded_judge(path: Path, real_path: Path, modified: int) -> Judge:
    if not isinstance(network := load_model(path), Judge):
        raise PcupError(f"{path}: holds an upsampling network, and no judge; give it with --model")
    return in_bfloat16(network)


def _checked(network: Network, device: torch.device, may_fall_back: bool) -> Runner:
    """The network on the device, if there it gives the CPU's answer on one small patch."""
    if isinstance(network, Judge):
        raise PcupError("the model is a judge, and no upsampling network; give it with --judge")
    on_cpu = Runner.of(network, devices.CPU)
    if device == devices.CPU:
        return on_cpu
    patch = Surface.of(torch.from_numpy(example_cloud(8 * CHECK_POINTS).xyz))[0]
    patch = Surface.of(patch.points[:CHECK_POINTS])[0]

    def children(runner: Runner) -> torch.Tensor:
        if isinstance(network, BallNetwork):
            return runner.in_unit_balls(patch.points[None])[0]
        return runner.children(patch, keep=False).flatten(0, 1)

    expected = children(on_cpu)
    try:
        runner = Runner.of(network, device)
        found = children(runner)
        errors = torch.cdist(expected, found).amin(1) / patch.spacing.mean()
        if found.isfinite().all() and errors.quantile(0.9) < CHECK_TOLERANCE:
            return runner
        cause = "disagrees with the CPU on a test patch"
    except Exception as error:  # drivers and backends fail in their own ways
        cause = f"failed on a test patch ({devices.first_line(error)})"
    if not may_fall_back:
        raise PcupError(f"device {device} {cause}; use --device cpu")
    note(f"device {device} {cause}, so the CPU is used")
    return on_cpu
