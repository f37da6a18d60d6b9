"""Finding exact duplicates among points, on any device."""

import torch
from torch import Tensor

from pcup.geometry.surface import take


def first_occurrences(points: Tensor) -> Tensor:
    """[N] mask of the float64 points that no earlier row repeats. Sorting hashes is far quicker than sorting rows."""
    key = torch.zeros(len(points), dtype=torch.long, device=points.device)
    for axis in range(3):
        key ^= (points[:, axis] + 0.0).view(torch.long)  # adding zero turns -0.0 into 0.0
        key ^= (key >> 32) & 0xFFFFFFFF
        key *= 0x2545F4914F6CDD1D
        key ^= (key >> 29) & 0x7FFFFFFFF
    key, order = key.sort(stable=True)
    suspects = (key[1:] == key[:-1]).nonzero()[:, 0]
    repeated = (take(points, order[suspects + 1]) == take(points, order[suspects])).all(1)
    first = torch.ones(len(points), dtype=torch.bool, device=points.device)
    first[order[suspects + 1][repeated]] = False
    return first
