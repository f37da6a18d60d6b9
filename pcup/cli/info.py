"""`pcup info`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from pcup.cli.messages import show
from pcup.cli.options import field_options, reading_options
from pcup.cli.process import ending_at_interrupt
from pcup.errors import errors_prefixed


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of lines of text.")
@reading_options
@field_options
def info(
    file: Path, as_json: bool, columns: str | None, crs: str | None, blend: tuple[str, ...], copy: tuple[str, ...]
) -> None:
    """Show a cloud's size, coordinate system, density, classes and sensor, and how new points would get its fields."""
    from pcup.io import read
    from pcup.pipeline.describe import describe

    cloud = read(file, columns=columns, crs=crs)
    with ending_at_interrupt(), errors_prefixed(file):
        facts = {"file": str(file), **describe(cloud, blend, copy)}
    if as_json:
        show(json.dumps(facts))
        return
    for label, text in _lines(facts):
        show(f"{label:9}{text}")


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    import numpy as np

    from pcup.pipeline.select import in_brackets
    from pcup.pipeline.sensor import Sensor

    yield "file", facts["file"]
    yield "points", f"{facts['points']:,}{in_brackets(facts['remarks'])}"
    if bounds := facts["bounds"]:
        for axis, low, high in zip("xyz", bounds["min"], bounds["max"], strict=True):
            digits = 3 if high == low else max(3, 4 - int(np.log10(high - low)))
            yield axis, f"{low:.{digits}f} to {high:.{digits}f}  (extent {high - low:.6g})"
    if crs := facts["crs"]:
        yield "crs", f"{crs['name'] or 'not named'}{f' ({code})' if (code := crs['code']) else ''}"
        yield "units", f"x and y: {crs['xy_unit'] or 'not stated'}; z: {crs['z_unit'] or 'not stated'}"
    for name, meaning in ("spacing", "to the nearest point"), ("density", "points for each square unit of surface"):
        if figures := facts[name]:
            yield name, "{median:.4g} {} (median; 5% {low:.4g}, 95% {high:.4g})".format(meaning, **figures)
    if classes := facts["classes"]:
        yield "classes", "; ".join(f"{name}: {count:,}" for name, count in classes.items())
    fields = [f"{name} ({field['type']}): {field['treatment']}" for name, field in facts["fields"].items()]
    yield from (("" if number else "fields", text) for number, text in enumerate(fields or ["none"]))
    if sensor := facts["sensor"]:
        yield "sensor", str(Sensor(np.array(sensor["position"]), sensor["evidence"]))
    if beams := facts["beams"]:
        low, *_, high = beams["elevations"]
        yield "beams", f"{beams['count']}, from {low:g} to {high:g} degrees ({beams['evidence']})"
