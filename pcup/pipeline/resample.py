"""FPS that follows the scan's own density."""

import torch
from torch import Tensor

from pcup.geometry.fps import farthest
from pcup.geometry.surface import take

CELL = 32  # points, in spatial order, whose share of the picks is fixed
SPARE = 1.4  # picks for each that is kept


def follow_density(
    candidates: Tensor, count: int, gaps: Tensor | None, parents: Tensor, spacing: Tensor, share: Tensor, first: int = 0
) -> Tensor:
    """Rows of `count` candidates, in order. `spacing` and `share` are per parent; one with no share gives only context.

    FPS weighs distances by the local spacing. On an even input the gaps are all alike, so the least error in that
    weight would serve whole areas first. Each cell therefore gets picks in proportion to its share.
    """
    counted, weights = take(share, parents) > 0, take(spacing, parents) ** -2
    spare = min(round(SPARE * count), int(counted.sum()))
    picks = farthest(candidates, spare, gaps=gaps, weights=weights, counted=counted, first=first)
    cells, order = (take(parents, picks) // CELL).sort(stable=True)
    rank = torch.arange(spare, device=cells.device) - torch.searchsorted(cells, cells)
    cell_shares = torch.nn.functional.pad(share, (0, -len(share) % CELL)).view(-1, CELL).sum(1)
    turn = torch.empty_like(order, dtype=share.dtype).index_copy_(0, order, (rank + 0.5) / take(cell_shares, cells))
    return take(picks, turn.argsort(stable=True)[:count]).sort().values
