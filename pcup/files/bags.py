"""Upsampling one topic of a ROS bag, several messages at a time."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pcup.api import upsample_cloud
from pcup.errors import PcupError, note
from pcup.files import budget
from pcup.files.request import File
from pcup.files.tasks import Run
from pcup.io.files import naming
from pcup.io.ros.bag import POINTS, Bag, Message, opened_bag, writing_bag
from pcup.io.ros.points import like_message, to_cloud
from pcup.pipeline.executor import Executor
from pcup.runtime.atomic import publish, write_errors
from pcup.runtime.scratch import locked_scratch, scratch_beside

BATCH_BYTES = 1 << 24  # of other messages that wait for a cloud, at most


class Tally(NamedTuple):
    clouds: int = 0  # that were upsampled
    before: int = 0  # points in those
    after: int = 0
    unchanged: int = 0  # clouds
    cause: str = ""  # for the first of those

    def plus(self, other: Tally) -> Tally:
        clouds, before, after, unchanged = (a + b for a, b in zip(self[:4], other[:4], strict=True))
        return Tally(clouds, before, after, unchanged, self.cause or other.cause)


def upsample_bag(files: list[File], run: Run, executor: Executor) -> None:
    """A cloud that can't be upsampled, such as an empty one, passes through, unless that goes for all of them."""
    (file,), started = files, time.perf_counter()
    budget.check_space(file.destination, file.source.stat().st_size)
    with naming(file.source), opened_bag(file.source) as bag:
        topic, tally = bag.cloud_topic(run.request.topic), Tally()
        total = max(1, bag.count(topic))
        if attachments := bag.attachment_count():
            note(f"{file.source}: its attachments ({attachments:,}) are not carried")
        with _replacing_bag(bag, file.destination, run.request.force) as write:
            for batch, counted in executor.map(partial(_converted, bag, topic, run), _batches(bag, topic)):
                for message in batch:
                    write(message)
                tally = tally.plus(counted)
                run.progress(min(1, (tally.clouds + tally.unchanged) / total))
            if not tally.clouds:
                raise PcupError(f"{file.source}: {topic}: {tally.cause or 'it has no messages'}")
    if tally.unchanged:
        note(f"{file.source}: {tally.unchanged:,} of the clouds on {topic} are unchanged; the first: {tally.cause}")
    summary = f"{tally.clouds:,} clouds on {topic}, {tally.before:,} -> {tally.after:,} points"
    run.listener.finished(file, summary, time.perf_counter() - started)


@contextmanager
def _replacing_bag(like: Bag, destination: Path, force: bool) -> Iterator[Callable[[Message], None]]:
    """Writes in a scratch folder. The bag takes its place once the block ends without an error."""
    with locked_scratch(scratch_beside(destination), destination) as scratch, write_errors(destination):
        scratch.is_needed = False
        with writing_bag(like, scratch.temporary, destination) as (write, staged):
            yield write
        for path in staged.iterdir() if staged.is_dir() else [staged]:
            with path.open("rb+") as written:
                os.fsync(written.fileno())
        if staged.is_dir():
            staged.rename(destination)
        else:
            publish(staged, destination, force)


def _is_wanted(message: Message, topic: str) -> bool:
    return bool(message.connection.topic == topic and message.connection.msgtype == POINTS)


def _batches(bag: Bag, topic: str) -> Iterator[list[Message]]:
    """Runs of messages, in which only the last can be one of the topic's."""
    batch, size = [], 0
    for message in bag.messages():
        batch.append(message)
        size += len(message.data) + 200
        if _is_wanted(message, topic) or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _converted(bag: Bag, topic: str, run: Run, batch: list[Message]) -> tuple[list[Message], Tally]:
    *others, last = batch
    if not _is_wanted(last, topic):
        return batch, Tally()
    try:
        message = bag.decoded(last.data)
        cloud = to_cloud(message)
        dense = upsample_cloud(cloud, run.model, run.request.options)
        data = bag.encoded(like_message(message, dense))
    except PcupError as error:
        return batch, Tally(unchanged=1, cause=str(error))
    return [*others, last._replace(data=data)], Tally(1, len(cloud), len(dense))
