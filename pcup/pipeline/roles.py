"""What each measured point is part of, which decides how it breeds."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcup.geometry.frames import NEIGHBOURS
from pcup.geometry.moments import SIZES, moments, spread
from pcup.geometry.surface import Surface, take
from pcup.pipeline.lines import LINE_SPREAD, Links, find_links
from pcup.threads import parallel_map, spans

SHEET = 0  # part of a surface: the network's job
RIM = 1  # the same, but perhaps beside a hole or an open border
LINE = 2  # on a scan line or a wire: breeds along its links
ISOLATED = 3  # breeds nothing
JUNCTION = 4  # nor does one that sees lines to one side only: the network would web them together
LIMB = 5  # on a rough line, such as a pole: the network's job, on a short lead

PITCH = 0.66  # distance between the rows of a square grid, in its spacings
LOPSIDED = 0.3  # distance to the centre of its neighbours, in its spacings, from which a point may be on a rim
LINE_NEIGHBOURS = 10  # of its 30, from which a lopsided point is at a junction
OUTLIER_GAP = 2.5  # to its nearest point, in spacings of its better-placed neighbours


@dataclass(frozen=True)
class Roles:
    kind: Tensor  # [N] uint8
    links: Links | None  # [N] rows, meaningful where the kind is LINE

    @staticmethod
    def plain(surface: Surface) -> "Roles":
        return Roles(torch.full_like(surface.spacing, SHEET, dtype=torch.uint8), None)

    @staticmethod
    def of(surface: Surface) -> "Roles":
        if surface.neighbours.shape[1] < NEIGHBOURS:
            return Roles.plain(surface)
        kind = torch.empty_like(surface.spacing, dtype=torch.uint8)
        spreads = torch.empty(len(SIZES), len(kind), device=kind.device)

        def classify(run: slice) -> None:
            rows = torch.arange(run.start, run.stop, device=kind.device)
            mean, covariance = moments(surface, rows)
            spreads[:, run] = spread(covariance)
            kind[run] = torch.where(mean[:, -1].square().sum(0) > LOPSIDED**2, RIM, SHEET)
            kind[_isolated(surface, rows)] = ISOLATED

        parallel_map(classify, spans(len(kind), 8192 if kind.is_cpu else 1 << 20))
        links = find_links(surface, spreads)
        if links is not None:
            kind[links.area > 0] = LINE
            rows = (kind == RIM).nonzero()[:, 0]
            kind[rows[take(kind == LINE, take(surface.neighbours, rows)).sum(1) >= LINE_NEIGHBOURS]] = JUNCTION
        kind[((kind == SHEET) | (kind == RIM)) & (spreads[-1] < LINE_SPREAD)] = LIMB
        return Roles(kind, links)

    @property
    def fertile(self) -> Tensor:
        return (self.kind != ISOLATED) & (self.kind != JUNCTION)

    def select(self, rows: Tensor) -> "Roles":
        return Roles(take(self.kind, rows), self.links and Links(*(take(part, rows) for part in self.links)))

    def area(self, surface: Surface) -> Tensor:
        """[N] how much surface each point stands for."""
        area = (PITCH * surface.spacing).square()
        return area if self.links is None else torch.where(self.kind == LINE, self.links.area, area)


def _isolated(surface: Surface, rows: Tensor) -> Tensor:
    gap = (take(surface.points, take(surface.neighbours[:, 0], rows)) - take(surface.points, rows)).norm(dim=1)
    around = take(surface.spacing, take(surface.neighbours, rows)[:, ::4])
    suspects = (gap > OUTLIER_GAP * around.amin(1)).nonzero()[:, 0]
    return rows[suspects[gap[suspects] > OUTLIER_GAP * around[suspects].kthvalue(3).values]]
