"""`pcup info`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pcup.cli.messages import printable

if TYPE_CHECKING:
    from pcup.cloud import Cloud

columns_option = click.option(
    "--columns", metavar="N|NAMES", help="Columns of a file without a header: a count, or names like x,y,z,intensity."
)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@columns_option
def info(file: Path, columns: str | None) -> None:
    """Show a cloud's count, bounds, spacing and fields."""
    from pcup.io import read

    lines = [("file", str(file)), *_describe(read(file, columns=columns))]
    for label, text in lines:
        click.echo(f"{label:9}{printable(text)}")


def _describe(cloud: "Cloud") -> Iterator[tuple[str, str]]:
    import numpy as np
    from scipy.spatial import KDTree

    from pcup.geometry.validity import finite_rows, valid_rows

    finite, valid = finite_rows(cloud.xyz), valid_rows(cloud.xyz)
    xyz = cloud.xyz[valid]
    distinct = np.unique((xyz + 0.0).view("V24")).view(np.float64).reshape(-1, 3)
    others = {
        "non-finite": (~finite).sum(),
        "missing returns": (finite & ~valid).sum(),
        "duplicates": len(xyz) - len(distinct),
    }
    among = ", ".join(f"{count:,} {name}" for name, count in others.items() if count)
    yield "points", f"{len(cloud):,}" + (f" ({among})" if among else "")
    if len(xyz):
        for axis, low, high in zip("xyz", xyz.min(0), xyz.max(0), strict=True):
            digits = 3 if high == low else max(3, 4 - int(np.log10(high - low)))
            yield axis, f"{low:.{digits}f} to {high:.{digits}f}  (extent {high - low:.6g})"
    if len(distinct) > 1:
        tree = KDTree(distinct, balanced_tree=False, compact_nodes=False)
        nearest = tree.query(distinct[:: len(distinct) // 50_000 + 1], 2)[0][:, 1]
        low, median, high = np.quantile(nearest, [0.05, 0.5, 0.95], method="nearest")
        yield "spacing", f"{median:.4g} to the nearest point (median; 5% {low:.4g}, 95% {high:.4g})"
    shapes = {name: "".join(f"[{n}]" for n in values.shape[1:]) for name, values in cloud.fields.items()}
    yield "fields", ", ".join(f"{n} ({cloud.fields[n].dtype}{shape})" for n, shape in shapes.items()) or "none"
