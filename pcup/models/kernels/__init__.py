"""CPU kernels for the layers that gather over edges. Each has a plain PyTorch twin, which a GPU runs."""

from functools import cache

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor

from pcup.runtime.buffers import empty_array

KERNEL_TYPES = (torch.float, torch.bfloat16)


def has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu


def use_kernels(*tensors: Tensor) -> bool:
    """Whether the kernels for inference serve these tensors."""
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return has_kernels(tensors[0]) and not needs_gradient


@cache
def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16, and Numba compiles for this very processor."""
    is_native = not (numba.config.CPU_NAME or numba.config.CPU_FEATURES) and numba.config.ENABLE_AVX  # type: ignore[attr-defined]
    return bool(is_native and get_host_cpu_features().get("avx512bf16"))


def buffer(*shape: int, dtype: torch.dtype = torch.float) -> Tensor:
    """Of float32 or bfloat16, in memory that is used again."""
    return torch.from_numpy(empty_array(shape, np.float32 if dtype == torch.float else np.int16)).view(dtype)


def raw(tensor: Tensor, pairs: bool = False) -> np.ndarray:
    """As the kernels take it: bfloat16 as integers, each of which holds one number or a pair."""
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.view(torch.int32 if pairs else torch.int16)
    return tensor.detach().numpy()
