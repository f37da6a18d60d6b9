"""`pcup.upsample`, and the engine behind it and the command."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.io.columns import from_columns, to_columns
from pcup.io.crs import metric_frame
from pcup.models.bundled import DEFAULT
from pcup.models.checkpoint import load_model
from pcup.models.network import BallNetwork, Network
from pcup.pipeline import devices
from pcup.pipeline.assembly import Assembly
from pcup.pipeline.inference import Runner
from pcup.pipeline.job import Table, run
from pcup.pipeline.options import Options
from pcup.threads import thread_limit

Points = TypeVar("Points", Cloud, np.ndarray, Tensor)
Progress = Callable[[float], None]
LARGEST_BALL = 1024


class Upsampler:
    """A model on its device, with the options, for any number of clouds."""

    def __init__(self, model: str | Path | Network, options: Options, device: str | torch.device, threads: int | None):
        if threads is not None and threads < 1:
            raise PcupError(f"the number of threads must be at least 1, not {threads}")
        chosen = devices.choose_device(device)
        network = model if isinstance(model, Network) else load_model(model)
        if isinstance(network, BallNetwork) and (options.patch_size or 0) > LARGEST_BALL:
            raise PcupError(f"this model's patches hold at most {LARGEST_BALL:,} points")
        self.options, self.threads, self.runner = options, threads, Runner(network, chosen)

    def prepare(self, cloud: Cloud | Tensor) -> Assembly:
        """Checks a cloud or [N, 3] points, and finds their surface."""
        if isinstance(cloud, Cloud):
            points, fields, frame = (
                torch.from_numpy(np.require(cloud.xyz, requirements="W")),
                cloud.fields,
                metric_frame(cloud),
            )
        else:
            points, fields, frame = cloud.detach(), {}, None
        with thread_limit(self.threads):
            points = points.to(devices.geometry_device(self.runner.device)).double().contiguous()
            return Assembly(Table(points, fields), frame, self.options, self.runner)

    def run(self, assemblies: Sequence[Assembly], progress: Progress | None = None) -> list[Table]:
        with thread_limit(self.threads), torch.no_grad():
            run([assembly.job for assembly in assemblies], self.runner, progress)
            return [assembly.finish() for assembly in assemblies]


def as_cloud(dense: Table, source: Cloud | Tensor) -> Cloud:
    return Cloud(
        dense.points.cpu().numpy(), dict(dense.fields), dict(source.metadata) if isinstance(source, Cloud) else {}
    )


def upsample(
    cloud: Points,
    ratio: float | None = None,
    *,
    points: int | None = None,
    model: str | Path | Network = DEFAULT,
    denoise: bool = False,
    even: bool = False,
    max_gap: float | None = None,
    only_classes: Sequence[int] | None = None,
    normals: bool = False,
    patch_size: int | None = None,
    device: str | torch.device = "auto",
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Points:
    """Makes a cloud denser: round(ratio x its valid points) points, 4 times by default, or exactly `points`.

    Takes a `Cloud`, or an [N, 3] or [N, 3 + C] array or tensor, and returns the same kind. The measured
    points come first, unchanged. In a `Cloud`, the field `synthetic` is 1 on the new ones.

    model:    a bundled name, a checkpoint's path or a loaded network.
    denoise:  regenerate the measured points too.
    even:     aim at one density everywhere, instead of following the scan's own.
    max_gap:  no new point lies farther than this from a measured one.
    only_classes: only points of these classes breed.
    normals:  add oriented normals `nx`, `ny`, `nz` (three more columns), unless the cloud has its own.
    progress: called with the finished share of the work, from 0 to 1, possibly on another thread.
    """
    options = Options(ratio, points, denoise, even, patch_size, seed, max_gap, only_classes, normals)
    if isinstance(cloud, Tensor) and cloud.is_cuda and device == "auto":
        device = cloud.device
    source = _as_source(cloud)
    upsampler = Upsampler(model, options, device, threads)
    assembly = upsampler.prepare(source)
    (dense,) = upsampler.run([assembly], progress)
    if isinstance(cloud, Cloud):
        return cast(Points, as_cloud(dense, cloud))
    table = dense.points
    if normals or (isinstance(source, Cloud) and source.fields):
        table = torch.from_numpy(to_columns(as_cloud(dense, source)))
    if isinstance(cloud, Tensor):
        narrow = cloud.is_mps or (assembly.job.float32 and cloud.is_floating_point() and cloud.itemsize <= 4)
        return (table.float() if narrow else table).to(cloud.device)
    narrow = assembly.job.float32 and np.asarray(cloud).dtype in (np.float16, np.float32)
    return cast(Points, (table.float() if narrow else table).cpu().numpy())


def _as_source(cloud: Cloud | np.ndarray | Tensor) -> Cloud | Tensor:
    if isinstance(cloud, Cloud):
        return cloud
    table = cloud if isinstance(cloud, Tensor) else np.asarray(cloud)
    real = not table.is_complex() if isinstance(table, Tensor) else table.dtype.kind in "iuf"
    if not real or table.ndim != 2 or table.shape[1] < 3:
        shape = f"{table.dtype} of the shape {list(table.shape)}"
        raise PcupError(f"points must be a Cloud, or numbers of the shape [N, 3] or [N, 3 + C], not {shape}")
    if isinstance(table, Tensor):
        return table if table.shape[1] == 3 else from_columns(table.detach().cpu().double().numpy())
    return from_columns(table)
