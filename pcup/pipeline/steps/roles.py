"""What each measured point is part of, which decides where its new points go."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pcup.geometry.moments import SIZES, moments, spread
from pcup.geometry.surface import NEIGHBOURS, Surface, take
from pcup.pipeline.model import Model
from pcup.pipeline.options import Options
from pcup.pipeline.steps.lines import LINE_SPREAD, Links, find_links
from pcup.runtime.threads import parallel_map, spans

SHEET = 0  # part of a surface: the network's job
RIM = 1  # the same, but perhaps beside a hole or an open border
LINE = 2  # on a scan line or a wire: its new points go along its links
ISOLATED = 3  # gets no new points
JUNCTION = 4  # nor does one that sees lines to one side only: the network would web them together
LIMB = 5  # on a rough line, such as a pole: the network's job, but its children must stay near

PITCH = 0.66  # distance between the rows of a square grid, in its spacings
LOPSIDED = 0.3  # distance to the centre of its neighbours, in its spacings, from which a point may be on a rim
LINE_NEIGHBOURS = 10  # of its 30, from which a lopsided point is at a junction
OUTLIER_GAP = 2.5  # to its nearest point, in spacings of its better-placed neighbours


@dataclass(frozen=True)
class Roles:
    kind: Tensor  # [N] uint8
    links: Links | None  # [N] rows, meaningful where the kind is LINE

    def sources_among(self, owned: Tensor) -> Tensor:
        """Mask of the points that get new points. Where no owned point would, all do, since the count is exact."""
        is_source = (self.kind != ISOLATED) & (self.kind != JUNCTION)
        return is_source if (is_source & owned).any() else torch.ones_like(is_source)

    def select(self, rows: Tensor) -> "Roles":
        return Roles(take(self.kind, rows), self.links and Links(*(take(part, rows) for part in self.links)))

    def area(self, surface: Surface) -> Tensor:
        """[N] how much surface each point stands for."""
        area = (PITCH * surface.spacing).square()
        return area if self.links is None else torch.where(self.kind == LINE, self.links.area, area)


def find_roles(surface: Surface, model: Model, options: Options) -> Roles:
    kind = torch.full_like(surface.spacing, SHEET, dtype=torch.uint8)
    is_published_pipeline = options.denoise and model.works_in_unit_balls
    if is_published_pipeline or surface.neighbours.shape[1] < NEIGHBOURS:
        return Roles(kind, None)
    spreads = torch.empty(len(SIZES), len(kind), dtype=torch.float)

    def classify(run: slice) -> None:
        rows = torch.arange(run.start, run.stop)
        mean, covariance = moments(surface, rows)
        spreads[:, run] = spread(covariance)
        kind[run] = torch.where(mean[:, -1].square().sum(0) > LOPSIDED**2, RIM, SHEET)
        kind[_isolated(surface, rows)] = ISOLATED

    parallel_map(classify, spans(len(kind), 8192))
    links = find_links(surface, spreads)
    if links is not None:
        kind[links.area > 0] = LINE
        rows = (kind == RIM).nonzero()[:, 0]
        kind[rows[take(kind == LINE, take(surface.neighbours, rows)).sum(1) >= LINE_NEIGHBOURS]] = JUNCTION
    kind[((kind == SHEET) | (kind == RIM)) & (spreads[-1] < LINE_SPREAD)] = LIMB
    return Roles(kind, links)


def _isolated(surface: Surface, rows: Tensor) -> Tensor:
    gap = (take(surface.points, take(surface.neighbours[:, 0], rows)) - take(surface.points, rows)).norm(dim=1)
    around = take(surface.spacing, take(surface.neighbours, rows)[:, ::4])
    suspects = (gap > OUTLIER_GAP * around.amin(1)).nonzero()[:, 0]
    return rows[suspects[gap[suspects] > OUTLIER_GAP * around[suspects].kthvalue(3).values]]
