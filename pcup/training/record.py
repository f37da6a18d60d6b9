"""What a run has done so far."""

from dataclasses import dataclass, field
from typing import Any

type Figures = dict[str, float]


@dataclass
class Record:
    data: str  # absolute path
    fingerprint: str
    earlier: list[Any]  # the recipes that made the starting weights
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # 0 to 1
    before: Figures = field(default_factory=dict)  # validation figures of the starting weights
    latest: Figures = field(default_factory=dict)
    best: Figures = field(default_factory=dict)
    best_step: int = 0
    log: list[Figures] = field(default_factory=list)
    pending: dict[str, list[float]] = field(default_factory=dict)  # each term's sum and count since the last row

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    @property
    def improved(self) -> bool:
        return self.best_step > 0

    @property
    def after(self) -> Figures:
        """Of the best weights, or of the last if none beat the starting ones."""
        return self.best if self.improved else self.latest
