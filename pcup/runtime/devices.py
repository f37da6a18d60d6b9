"""Choosing a device for the networks."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from pcup.errors import PcupError

CPU = torch.device("cpu")

_claimed: dict[int, Any] = {}  # the GPU that is this process's own, and the lock that says so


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
    if kind == "cuda" and not number and _claimed:
        return torch.device(kind, next(iter(_claimed)))
    return CPU if kind == "cpu" else torch.device(name)


def claim_gpu() -> None:
    """Makes "cuda" mean a GPU that no other process on this machine has claimed, for as long as this one lives."""
    from filelock import FileLock, Timeout

    count = 0 if _claimed else torch.cuda.device_count()
    for index in range(count):
        name = f"pcup-gpu-{torch.cuda.get_device_properties(index).uuid}.lock"
        with suppress(Timeout, PermissionError):
            lock = FileLock(Path(tempfile.gettempdir()) / name, thread_local=False)
            lock.acquire(blocking=False)
            _claimed[index] = lock
            return
    if count:
        _claimed[os.getpid() % count] = None


def free_memory(device: torch.device) -> int:
    """Bytes that a GPU can still give to PyTorch."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def is_out_of_memory(error: RuntimeError) -> bool:
    return any(phrase in str(error) for phrase in ("out of memory", "can't allocate memory"))


def reduced_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for the network's features, as in training, on the GPUs that multiply it natively."""
    native = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.autocast("cuda" if native else "cpu", torch.bfloat16, enabled=native)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:160] or type(error).__name__
