"""Choosing a device, and living within its memory."""

import ctypes
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

from pcup.errors import PcupError

TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD, MMAP_MAX = -1, -2, -3, -4  # mallopt(3)
KEPT_BYTES = 280_000_000  # of freed blocks, for each thread


def choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or (number and not number.isdecimal()):
        raise PcupError(f"unknown device {str(name)!r}: use auto, cpu, cuda or mps")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        cause = "no such GPU was found" if torch.backends.cuda.is_built() else "this PyTorch was built without CUDA"
        raise PcupError(f"device {name} is not available: {cause}")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise PcupError("device mps is not available: it needs a Mac with Apple silicon")
    return torch.device(name)


def geometry_device(device: torch.device) -> torch.device:
    """Where coordinates live. Apple GPUs have no float64, so there only the network leaves the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


def free_memory(device: torch.device) -> int:
    """Bytes that a GPU can still give to PyTorch."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def reduced_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for the network's features, as in training, on the GPUs that multiply it natively."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.autocast("cuda" if native else "cpu", torch.bfloat16, enabled=native)


@contextmanager
def reused_buffers(threads: int = 1) -> Iterator[Callable[[], None]]:
    """Makes glibc keep freed blocks for the next layer. Fetching them anew costs as much as the network itself.

    Blocks that fit nothing pile up. The function that this yields gives them back once they are too many.
    """
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        yield lambda: None
        return
    libc, process = ctypes.CDLL(None), psutil.Process()
    lean = process.memory_info().rss

    def tidy() -> None:
        nonlocal lean
        if process.memory_info().rss > lean + threads * KEPT_BYTES:
            libc.malloc_trim(0)
            lean = process.memory_info().rss

    for setting, value in (MMAP_MAX, 0), (TRIM_THRESHOLD, 1 << 30), (TOP_PAD, 1 << 26):
        libc.mallopt(setting, value)
    try:
        yield tidy
    finally:  # the defaults, with the thresholds at which glibc settles once large blocks have been freed
        for setting, value in (
            (MMAP_MAX, 65536),
            (MMAP_THRESHOLD, 1 << 25),
            (TRIM_THRESHOLD, 1 << 26),
            (TOP_PAD, 1 << 17),
        ):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
