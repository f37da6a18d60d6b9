"""A file that fits in memory, and so is not cut into tiles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pcup.cloud import Cloud
from pcup.io import read, write
from pcup.streaming import budget
from pcup.streaming.request import Done, File, Request
from pcup.streaming.workers import about, threads_within

if TYPE_CHECKING:
    from pcup.pipeline.api import Progress
    from pcup.pipeline.assembly import Assembly
    from pcup.pipeline.job import Table

LEAST_BYTES_A_POINT = {".laz": 1}  # 12 in the other formats


@dataclass(frozen=True)
class Item:
    file: File
    cloud: Cloud
    assembly: "Assembly"


def prepare(request: Request, file: File, cloud: Cloud) -> Item:
    with about(file.source), threads_within(request, budget.held_whole(file.size, request.options)):
        assembly = request.upsampler.prepare(cloud)
    least = LEAST_BYTES_A_POINT.get(file.destination.suffix.lower(), 12)
    budget.check_space(file.destination, assembly.counts.output * least)
    return Item(file, cloud, assembly)


def run(request: Request, items: list[Item], progress: "Progress | None" = None) -> list["Table"]:
    with threads_within(request, sum(budget.held_whole(item.file.size, request.options) for item in items)):
        return request.upsampler.run([item.assembly for item in items], progress)


def save(request: Request, item: Item, result: "Table") -> Done:
    from pcup.pipeline.api import as_cloud

    dense = as_cloud(result, item.cloud)
    write(item.file.destination, dense, encoding=request.encoding)
    if request.preview:
        from pcup.geometry.validity import valid_rows
        from pcup.pictures.preview import write_preview

        write_preview(request.preview, item.cloud.select(valid_rows(item.cloud.xyz)), dense)
    return Done(item.file, item.assembly.counts)


def upsample_file(request: Request, _: None, file: File) -> Done:
    """All three steps as one task, for a cluster."""
    item = prepare(request, file, read(file.source, columns=request.columns))
    return save(request, item, *run(request, [item]))
