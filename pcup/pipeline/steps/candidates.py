"""The points that a region has so far, on the way from its measured points to its quota of new ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pcup.geometry.surface import take
from pcup.pipeline.steps.regions import Region


@dataclass(frozen=True)
class Candidates:
    """First come the measured points, then new points that are settled, then those that FPS may still drop."""

    points: Tensor  # [N, 3]
    source_rows: Tensor  # [N] the measured point of the region that each comes from
    demand: Tensor  # [N] points that each should become
    confidence: Tensor  # [N]
    measured: int
    settled: int  # the measured ones included
    is_doubted: Tensor  # for each measured point of the region: whether the judge refused a child of its
    passes: int = 0  # of the network

    @staticmethod
    def of(region: Region, demand: Tensor) -> Candidates:
        count = len(demand)
        rows, sure = torch.arange(count), torch.ones(count, dtype=torch.float)
        return Candidates(region.surface.points, rows, demand, sure, count, count, rows < 0)

    def adding(self, points: Tensor, parents: Tensor, confidence: Tensor) -> Candidates:
        """With further points, which inherit from the rows `parents`."""
        return self.proposing(points, take(self.source_rows, parents), confidence, take(self.demand, parents))

    def proposing(
        self, points: Tensor, sources: Tensor, confidence: Tensor, demand: Tensor | None = None
    ) -> Candidates:
        if not len(points):
            return self
        return replace(
            self,
            points=torch.cat([self.points, points]),
            source_rows=torch.cat([self.source_rows, sources]),
            demand=torch.cat([self.demand, self.demand.new_zeros(len(points)) if demand is None else demand]),
            confidence=torch.cat([self.confidence, confidence]),
        )

    def keeping(self, rows: Tensor) -> Candidates:
        """Only the `rows`, which must list the measured ones first and the settled ones next."""
        measured, settled = (int((rows < end).sum()) for end in (self.measured, self.settled))
        columns = {name: take(getattr(self, name), rows) for name in ("points", "source_rows", "demand", "confidence")}
        return Candidates(**columns, measured=measured, settled=settled, is_doubted=self.is_doubted, passes=self.passes)

    def all_settled(self) -> Candidates:
        return replace(self, settled=len(self.points))

    def settling(self, mask: Tensor) -> Candidates:
        """Settles those of the unsettled points that are in the `mask`."""
        order = mask.logical_not().byte().argsort(stable=True) + self.settled
        return replace(
            self.keeping(torch.cat([torch.arange(self.settled), order])), settled=self.settled + int(mask.sum())
        )

    def owned_by(self, region: Region) -> Tensor:
        return self.source_rows < region.owned

    def counts(self, region: Region, stop: int | None = None) -> Tensor:
        """How many new points each measured one has, among the rows before `stop`."""
        return self.source_rows[self.measured : stop].bincount(minlength=len(region.share)).double()

    def shortfall(self, region: Region) -> int:
        """How many new points the region still lacks; negative if it has too many."""
        return region.quota - int(self.owned_by(region)[self.measured :].sum())

    def around(self, rows: Tensor, region: Region, fewest: int) -> Tensor:
        """Rows of the points that come from the same neighbourhoods as the `rows`; or all, if those are too few."""
        near = torch.zeros_like(self.is_doubted).index_fill_(0, self.source_rows[rows], True)
        near[region.surface.neighbours[near]] = True
        found = take(near, self.source_rows).nonzero()[:, 0]
        return found if len(found) >= fewest else torch.arange(len(self.points))

    def matter_to(self, region: Region) -> Tensor:
        return take(region.matters, self.source_rows)
