"""Results as JSON and CSV, with every digit."""

import csv
import io
import json
import math
from typing import Any

from pcup.evaluation.results import Results, Row


def to_json(results: Results) -> str:
    columns = results.columns()
    document = {
        "units": results.units,
        "convention": results.convention,
        "complete": not results.errors,
        "errors": results.errors,
        "rows": [_record(row, columns) for row in results.rows],
        "means": [_record(row, columns) for row in results.means],
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def to_csv(results: Results) -> str:
    columns = results.columns()
    writer = csv.writer(text := io.StringIO(), lineterminator="\r\n")
    writer.writerow(["name", "method", "shapes", "points", *columns, "units"])
    for row in results.rows + results.means:
        writer.writerow([_inert(cell) for cell in (*_record(row, columns).values(), results.units)])
    return text.getvalue()


def _record(row: Row, columns: list[str]) -> dict[str, Any]:
    figures = {name: row.figures.get(name, math.nan) for name in columns}
    known = {name: value if math.isfinite(value) else None for name, value in figures.items()}
    return {"name": row.name, "method": row.method, "shapes": row.shapes, "points": row.points, **known}


def _inert(cell: Any) -> Any:
    """A spreadsheet would run a file name such as `=1+1.ply` as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
