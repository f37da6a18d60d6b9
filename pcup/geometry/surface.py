"""Points with their neighbour graph, and pieces of them with a halo."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pcup.geometry.neighbours import Tree
from pcup.runtime.threads import parallel_map, spans

NEIGHBOURS = 30
SPACING_NEIGHBOURS = 16


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, several times faster on a CPU."""
    return values.index_select(0, rows.reshape(-1)).view(*rows.shape, *values.shape[1:])


class Surface(NamedTuple):
    points: Tensor  # [N, 3] float64
    neighbours: Tensor  # [N, 30] int32, nearest first, without the point itself; fewer in a smaller cloud
    spacing: Tensor  # [N] mean distance to the 16 nearest

    @staticmethod
    def of(points: Tensor) -> tuple["Surface", Tensor]:
        """The surface of two or more points, which it holds in spatial order, and each one's row in `points`."""
        tree = Tree(points)
        k = min(NEIGHBOURS, len(points) - 1)
        index = torch.empty(len(points), k, dtype=torch.int32)
        surface = Surface(take(points, tree.order), index, points.new_empty(len(points)))

        def connect(rows: slice) -> None:
            nearest, squares = tree.nearest_in_order(surface.points[rows], k + 1)
            surface.neighbours[rows] = nearest[:, 1:]
            surface.spacing[rows] = squares[:, 1 : SPACING_NEIGHBOURS + 1].sqrt().mean(1)

        parallel_map(connect, spans(len(points), 8192))
        return surface, tree.order

    def crop(self, core: Tensor, halo: Sequence[int]) -> tuple["Surface", Tensor]:
        """The rows `core` and then their halo as a surface of its own, and each of its points' row here.

        The halo grows along the graph, so it adapts to any density: each entry of `halo` is one step,
        to that many neighbours. Edges that leave the halo are bent back to a neighbour inside it.
        """
        # A sparse set: it needs no clearing, so the cost follows the piece's size and not the whole's.
        slot = torch.empty(len(self.points), dtype=torch.int32)
        rows = frontier = core.int()

        def enter(added: Tensor) -> None:
            slot[added] = torch.arange(len(rows) - len(added), len(rows), dtype=torch.int32)

        def look_up(wanted: Tensor) -> tuple[Tensor, Tensor]:
            slots = take(slot, wanted).clamp_(0, len(rows) - 1)
            return slots, take(rows, slots) != wanted

        enter(rows)
        for width in halo:
            reached = take(self.neighbours, frontier)[:, :width]
            frontier = reached[look_up(reached)[1]].unique()
            rows = torch.cat([rows, frontier])
            enter(frontier)
        index, outside = look_up(take(self.neighbours, rows))
        rim = index[len(core) :]
        inside = (~outside[len(core) :]).cumsum(1)
        last_inside = torch.searchsorted(inside, inside.clamp_min(1)).clamp_max_(inside.shape[1] - 1)
        itself = torch.arange(len(core), len(rows), dtype=torch.int32)[:, None]
        rim[:] = torch.where(inside[:, -1:] > 0, rim.gather(1, last_inside), itself)
        return Surface(take(self.points, rows), index, take(self.spacing, rows)), rows
