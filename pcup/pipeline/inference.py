"""Running a network on patches, in batches that fit the device."""

import copy
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from pcup.errors import PcupError
from pcup.geometry.surface import Surface
from pcup.models.network import BallNetwork, Network
from pcup.pipeline import devices
from pcup.pipeline.regions import CPU_REGION
from pcup.threads import packed, parallel_map

T = TypeVar("T")

ROW_STEP = 1024  # batches are padded to a multiple of this: oneDNN generates code anew for every shape
SMALLEST_BATCH = 256
LARGEST_BATCH = 1 << 21
BYTES_A_POINT = {"local": 40_000, "ball": 100_000}  # upper estimates of the PyTorch path's activations


class Runner:
    """A network on its device. `batch` is the number of points that go through it at once."""

    def __init__(self, network: Network, device: torch.device):
        here = next(network.parameters()).device == device
        self.network, self.device = network if here else copy.deepcopy(network).to(device), device
        ball = isinstance(network, BallNetwork)
        if device.type == "cpu":
            self.batch = 1024 if ball else CPU_REGION
        else:
            fitting = devices.free_memory(device) // 2 // BYTES_A_POINT["ball" if ball else "local"]
            self.batch = max(SMALLEST_BATCH, min(fitting, LARGEST_BATCH))

    def shrinking(self, work: Callable[[], T]) -> T:
        """Does `work` again with half the batch whenever the device runs out of memory."""
        while True:
            batch = self.batch
            try:
                return work()
            except RuntimeError as error:
                if not devices.is_out_of_memory(error):
                    raise
                if batch <= SMALLEST_BATCH:
                    raise PcupError(f"device {self.device} is out of memory even for {batch} points") from error
                self.batch = batch // 2

    def local(self, patches: Sequence[Surface], keep: Sequence[bool]) -> list[Tensor]:
        """[N, 4, 3] children of each patch."""
        groups = packed([len(patch.points) for patch in patches], self.batch)
        done = parallel_map(lambda group: self._local(patches[group], keep[group]), groups)
        return [children for group in done for children in group]

    def _local(self, patches: Sequence[Surface], keep: Sequence[bool]) -> list[Tensor]:
        sizes, home = [len(patch.points) for patch in patches], patches[0].points.device
        rows = -(-sum(sizes) // ROW_STEP) * ROW_STEP
        points, flags = torch.zeros(rows, 3, dtype=torch.double, device=home), torch.ones(rows, 1, device=home)
        index = torch.full((rows, patches[0].neighbours.shape[1]), rows - 1, dtype=torch.int32, device=home)
        origins, start = [patch.points[len(patch.points) // 2] for patch in patches], 0
        for patch, origin, flag, size in zip(patches, origins, keep, sizes, strict=True):
            torch.sub(patch.points, origin, out=points[start : start + size])
            torch.add(patch.neighbours, start, out=index[start : start + size])
            flags[start : start + size] = float(flag)
            start += size
        points = points.float() if self.device.type == "mps" else points
        with devices.reduced_precision(self.device):
            children = self.network(points.to(self.device), index.to(self.device), flags.to(self.device))
        parts = children[:start].to(home).split(sizes)
        return [part.double() + origin for part, origin in zip(parts, origins, strict=True)]

    def ball(self, patches: Tensor) -> Tensor:
        """[B, N, 3] -> [B, 4N, 3], each patch by way of the unit ball."""
        centre = patches.mean(1, keepdim=True)
        radius = (patches - centre).norm(dim=-1, keepdim=True).amax(1, keepdim=True)

        def run(batch: Tensor) -> Tensor:
            with devices.reduced_precision(self.device):
                return self.network(batch.to(self.device)).to(patches.device)

        batches = ((patches - centre) / radius).float().split(max(1, self.batch // patches.shape[1]))
        return centre + radius * torch.cat(parallel_map(run, batches)).double()
