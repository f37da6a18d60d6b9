"""The outcome of an evaluation, and the tables that show it in the terminal and in the report."""

import math
from dataclasses import dataclass, field

HEADINGS = {
    "cd": "CD",
    "hd": "HD",
    "cd_shared": "CD shared",
    "accuracy": "accuracy",
    "completeness": "completeness",
    "p2f": "P2F",
    "p2f_std": "P2F std",
    "fscore": "F-score",
    "gap": "gap",
    "gap_p95": "gap 95%",
    "gap_ratio": "gap left",
    "stray": "stray",
    "stray_p95": "stray 95%",
    "off_surface": "off surface",
}
UNIFORMITY = "uniformity_"


@dataclass(frozen=True)
class Row:
    name: str  # of the shape or scan
    method: str  # a prediction's folder, a model or a baseline
    points: int | None
    figures: dict[str, float]
    shapes: int = 1  # behind a mean


@dataclass(frozen=True)
class HeatMaps:
    """Pictures that share one colour scale, from zero to `top`."""

    name: str
    meaning: str
    top: float
    pictures: dict[str, bytes]  # a JPEG for each method


@dataclass(frozen=True)
class Table:
    title: str
    labels: int  # leading columns that hold names
    headings: list[str]
    body: list[list[str]]
    footer: list[list[str]]


@dataclass
class Results:
    title: str
    units: str
    convention: list[str]
    expected: int = 1  # shapes that a complete mean covers
    rows: list[Row] = field(default_factory=list)
    means: list[Row] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    heat_maps: list[HeatMaps] = field(default_factory=list)

    def columns(self) -> list[str]:
        present = dict.fromkeys(name for row in self.rows for name in row.figures)
        return [name for name in HEADINGS if name in present] + [name for name in present if name not in HEADINGS]

    def tables(self) -> list[Table]:
        """Uniformity gets a table of its own, so that each fits a terminal."""
        main = {name: HEADINGS[name] for name in self.columns() if name in HEADINGS}
        disks = {name: f"{name.removeprefix(UNIFORMITY)}%" for name in self.columns() if name not in HEADINGS}
        parts = (self.title, main), ("Uniformity, by the disk's share of the surface", disks)
        return [self._table(title, columns) for title, columns in parts if columns]

    def _table(self, title: str, columns: dict[str, str]) -> Table:
        labels = ["name"] if self.means else []
        if len({row.method for row in self.rows}) > 1:
            labels.append("method")

        formats = {name: self._format(name) for name in columns}

        def cells(row: Row) -> list[str]:
            values = {name: row.figures.get(name, math.nan) for name in columns}
            figures = ("-" if math.isnan(value) else format(value, formats[name]) for name, value in values.items())
            return [*(getattr(row, label) for label in labels), f"{row.points:,}" if row.points else "", *figures]

        footer = [cells(row) for row in self.means] if self.expected > 1 or self.errors else []
        return Table(title, len(labels), [*labels, "points", *columns.values()], list(map(cells, self.rows)), footer)

    def _format(self, name: str) -> str:
        """One format for a column, so that its digits line up. Distances keep three significant ones."""
        if name == "gap_ratio":
            return ".0%"
        sizes = [row.figures[name] for row in self.rows if row.figures.get(name, 0) > 0]
        if name == "fscore" or self.units == "paper" or not sizes:
            return ".3f"
        decimals = 2 - math.floor(math.log10(min(sizes)))
        return f".{max(decimals, 0)}f" if decimals <= 8 else ".2e"
