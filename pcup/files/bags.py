"""Upsampling one topic of a ROS bag, several messages at a time."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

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


def upsample_bag(files: list[File], run: Run, executor: Executor) -> None:
    """A cloud that can't be upsampled, such as an empty one, passes through, unless that goes for all of them."""
    (file,), started, counts, causes = files, time.perf_counter(), Counter[str](), list[str]()
    budget.check_space(file.destination, file.source.stat().st_size)
    with naming(file.source), opened_bag(file.source) as bag:
        topic = bag.cloud_topic(run.request.topic)
        with locked_scratch(scratch_beside(file.destination), file.destination) as scratch:
            scratch.is_needed, total = False, max(1, bag.count(topic))
            with write_errors(file.destination):
                with writing_bag(bag, scratch.temporary, file.destination) as (write, staged):
                    for batch, counted, cause in executor.map(
                        partial(_converted, bag, topic, run), _batches(bag, topic)
                    ):
                        for message in batch:
                            write(message)
                        counts.update(counted)
                        causes += [cause] if cause else []
                        run.progress(min(1, (counts["clouds"] + len(causes)) / total))
                if not counts["clouds"]:
                    raise PcupError(f"{file.source}: {topic}: {causes[0] if causes else 'it has no messages'}")
                for path in staged.iterdir() if staged.is_dir() else [staged]:
                    with path.open("rb+") as written:
                        os.fsync(written.fileno())
                if staged.is_dir():
                    staged.rename(file.destination)
                else:
                    publish(staged, file.destination, run.request.force)
    if causes:
        note(f"{file.source}: {len(causes):,} of the clouds on {topic} are unchanged; the first: {causes[0]}")
    summary = f"{counts['clouds']:,} clouds on {topic}, {counts['before']:,} -> {counts['after']:,} points"
    run.listener.finished(file, summary, time.perf_counter() - started)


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


def _converted(
    bag: Bag, topic: str, run: Run, batch: list[Message]
) -> tuple[list[Message], dict[str, int], str | None]:
    """The batch to write, what to count for it, and why its cloud is unchanged if it is."""
    *others, last = batch
    if not _is_wanted(last, topic):
        return batch, {}, None
    try:
        message = bag.decoded(last.data)
        cloud = to_cloud(message)
        dense = upsample_cloud(cloud, run.model, run.request.options)
        data = bag.encoded(like_message(message, dense))
    except PcupError as error:
        return batch, {}, str(error)
    return [*others, last._replace(data=data)], {"clouds": 1, "before": len(cloud), "after": len(dense)}, None
