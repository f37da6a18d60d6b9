"""Random tensors that depend only on a key, so that any batch of a run can be made again."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class Random:
    def __init__(self, *key: int, device: torch.device | str = "cpu"):
        self.numpy, self.device = np.random.default_rng([len(key), *key]), device
        self.generator = torch.Generator(device).manual_seed(int(self.numpy.integers(1 << 63)))

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float, device=self.device).uniform_(low, high, generator=self.generator)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.float, generator=self.generator, device=self.device)

    def order(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)

    def rotations(self, count: int) -> Tensor:
        """[count, 3, 3], uniformly distributed."""
        x, other = F.normalize(self.normal(2, count, 3), dim=-1)
        z = F.normalize(torch.linalg.cross(x, other), dim=-1)
        return torch.stack([x, torch.linalg.cross(z, x), z], 1)
