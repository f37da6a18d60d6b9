"""Running a network on patches. On the CPU each thread runs its own; a GPU gets them all, batched, from one thread."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import torch
from torch import Tensor

from pcup.errors import PcupError
from pcup.geometry.surface import Surface
from pcup.models.layers import ROW_STEP, in_bfloat16
from pcup.models.network import BallNetwork, Network
from pcup.runtime import devices
from pcup.runtime.threads import on_device_thread, parallel_map

CPU_BATCH = {"local": 12_288, "ball": 1024}
SMALLEST_BATCH, LARGEST_BATCH = 256, 1 << 21
BYTES_A_POINT = {"local": 40_000, "ball": 100_000}  # upper estimates of a GPU's activations


class _Request(NamedTuple):
    patch: Surface
    keep: bool
    children: Future[Tensor]


class Runner:
    """A network on its device. `batch` is the number of points that go through it at once."""

    def __init__(self, network: Network, device: torch.device, batch: int):
        self.network, self.device, self.batch = network, device, batch
        self._waiting: deque[_Request] = deque()

    @staticmethod
    def of(network: Network, device: torch.device) -> Runner:
        """The caller's network stays where and as it is."""

        def moved() -> Runner:
            weight, kind = next(network.parameters()), "ball" if isinstance(network, BallNetwork) else "local"
            is_ready = weight.device == device and weight.dtype == torch.float
            there = network if is_ready else copy.deepcopy(network).to(device, torch.float)
            if device == devices.CPU:
                fastest = in_bfloat16(there) if there.suits_bfloat16 else there
                return Runner(fastest, device, CPU_BATCH[kind] * (1 if fastest is there else 2))
            fitting = devices.free_memory(device) // 2 // BYTES_A_POINT[kind]
            return Runner(there, device, max(SMALLEST_BATCH, min(fitting, LARGEST_BATCH)))

        is_on_cpu = device == devices.CPU and next(network.parameters()).is_cpu
        return moved() if is_on_cpu else on_device_thread(moved).result()

    def shrinking[T](self, work: Callable[[], T]) -> T:
        """Does `work` again with half the batch whenever the device runs out of memory."""
        while True:
            batch = self.batch
            try:
                return work()
            except RuntimeError as error:
                if not devices.is_out_of_memory(error):
                    if self.device == devices.CPU:
                        raise
                    cause = devices.first_line(error)
                    raise PcupError(f"device {self.device} failed ({cause}); use --device cpu") from error
                # On the CPU, smaller patches would change the bytes.
                if self.device == devices.CPU or batch <= SMALLEST_BATCH:
                    raise PcupError(f"device {self.device} is out of memory for {batch:,} points at once") from error
                self.batch = min(self.batch, batch // 2)

    def children(self, patch: Surface, keep: bool) -> Tensor:
        """[N, 4, 3] from a network that works in local frames."""
        request = _Request(patch, keep, Future())
        if self.device == devices.CPU:
            return self._children([request])[0]
        self._waiting.append(request)
        on_device_thread(self._serve)
        return request.children.result()

    def _serve(self) -> None:
        """Takes what has come in while the device was busy, as one batch."""
        batch, room = list[_Request](), self.batch
        while self._waiting and (not batch or len(self._waiting[0].patch.points) <= room):
            batch.append(self._waiting.popleft())
            room -= len(batch[-1].patch.points)
        try:
            for request, children in zip(batch, self._children(batch) if batch else (), strict=True):
                request.children.set_result(children)
        except BaseException as error:
            for request in batch:
                request.children.set_exception(error)

    def _children(self, requests: Sequence[_Request]) -> list[Tensor]:
        sizes = [len(request.patch.points) for request in requests]
        rows = -(-sum(sizes) // ROW_STEP) * ROW_STEP  # as `layers.padded` explains
        points, flags = torch.zeros(rows, 3, dtype=torch.double), torch.ones(rows, 1, dtype=torch.float)
        index = torch.full((rows, requests[0].patch.neighbours.shape[1]), rows - 1, dtype=torch.int32)
        origins, start = [request.patch.points[size // 2] for request, size in zip(requests, sizes, strict=True)], 0
        for (patch, keep, _), origin, size in zip(requests, origins, sizes, strict=True):
            torch.sub(patch.points, origin, out=points[start : start + size])
            torch.add(patch.neighbours, start, out=index[start : start + size])
            flags[start : start + size] = keep
            start += size
        has_float64 = self.device.type != "mps"
        children = self._run(points if has_float64 else points.float(), index, flags)
        return [part + origin for part, origin in zip(children[:start].split(sizes), origins, strict=True)]

    def in_unit_balls(self, patches: Tensor) -> Tensor:
        """[B, N, 3] -> [B, 4N, 3] from a published network."""
        centre = patches.mean(1, keepdim=True)
        radius = (patches - centre).norm(dim=-1, keepdim=True).amax(1, keepdim=True)
        batches = ((patches - centre) / radius).float().split(max(1, self.batch // patches.shape[1]))
        if self.device == devices.CPU:
            return centre + radius * torch.cat(parallel_map(self._run, batches))
        return centre + radius * on_device_thread(lambda: torch.cat(list(map(self._run, batches)))).result()

    def _run(self, *inputs: Tensor) -> Tensor:
        with devices.reduced_precision(self.device):
            return self.network(*(tensor.to(self.device) for tensor in inputs)).cpu().double()
