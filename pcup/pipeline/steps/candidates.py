"""The points that a region has so far, on the way from its measured points to its quota of new ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pcup.geometry.surface import take
from pcup.pipeline.steps.regions import Region

BORDER_NEIGHBOURS = 8  # halo points this near to the region get candidates too, so that FPS leaves no seam


@dataclass(frozen=True)
class Candidates:
    """First come the measured points, then new points that are settled, then those that FPS may still drop."""

    points: Tensor  # [N, 3]
    source_rows: Tensor  # [N] the measured point of the region that each comes from
    demand: Tensor  # [N] points that each should become
    measured: int
    settled: int  # the measured ones included
    passes: int = 0  # of the network

    def adding(self, points: Tensor, parents: Tensor) -> "Candidates":
        return replace(
            self,
            points=torch.cat([self.points, points]),
            source_rows=torch.cat([self.source_rows, take(self.source_rows, parents)]),
            demand=torch.cat([self.demand, take(self.demand, parents)]),
        )

    def keeping(self, rows: Tensor) -> "Candidates":
        """Only the increasing `rows`."""
        measured, settled = (int((rows < end).sum()) for end in (self.measured, self.settled))
        parts = (take(part, rows) for part in (self.points, self.source_rows, self.demand))
        return Candidates(next(parts), next(parts), next(parts), measured, settled, self.passes)

    def all_settled(self) -> "Candidates":
        return replace(self, settled=len(self.points))

    def owned_by(self, region: Region) -> Tensor:
        return self.source_rows < region.owned

    def shortfall(self, region: Region) -> int:
        """How many new points the region still lacks; negative if it has too many."""
        return region.quota - int(self.owned_by(region)[self.measured :].sum())

    def matter_to(self, region: Region) -> Tensor:
        """Mask of the points that come from the region's own sources, or from those just beside it."""
        near = region.is_owned
        near[region.surface.neighbours[: region.owned, :BORDER_NEIGHBOURS].flatten()] = True
        return take(near & (region.share > 0), self.source_rows)
