"""A run's curves as TensorBoard event files: one immutable file for each checkpoint's steps."""

import io
import re
import struct
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, get_args

from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.storage import Store

Stage = Literal["training", "validation", "evaluation"]

FOLDER = "tensorboard"
_NAME = re.compile(rf"{FOLDER}/events\.out\.tfevents\.(\d+)\.\d")


class Point(Struct):
    """The values of some tags at one step."""

    step: int
    wall_time: float = Field(default_factory=time.time)
    values: dict[str, float]


def write_curves(store: Store, points: Sequence[Point], stage: Stage) -> None:
    """Write one file, named by its last step and stage: TensorBoard reads in name order."""
    from tensorboard.compat.proto.event_pb2 import Event

    if not points:
        return
    events = [Event(wall_time=points[0].wall_time, file_version="brain.Event:2")]
    for point in points:
        values = [{"tag": tag, "simple_value": value} for tag, value in point.values.items()]
        events.append(Event(wall_time=point.wall_time, step=point.step, summary={"value": values}))
    data = b"".join(_frame(event.SerializeToString()) for event in events)
    store.write(
        f"{FOLDER}/events.out.tfevents.{points[-1].step:012d}.{get_args(Stage).index(stage)}", data
    )


def drop_curves_after(store: Store, step: int) -> None:
    for last_step, key in _files(store):
        if last_step > step:
            store.delete(key)


def read_curves(store: Store) -> dict[str, list[tuple[int, float]]]:
    """The `(step, value)` points of each tag, in step order."""
    from tensorboard.compat.proto.event_pb2 import Event

    keys = [key for _, key in _files(store)]
    curves: dict[str, list[tuple[int, float]]] = {}
    with ThreadPoolExecutor(8) as pool:
        for key, data in zip(keys, pool.map(store.read, keys), strict=True):
            for event in map(Event.FromString, _records(data, store.url(key))):
                for value in event.summary.value:
                    curves.setdefault(value.tag, []).append((event.step, value.simple_value))
    return curves


def _files(store: Store) -> list[tuple[int, str]]:
    matches = (_NAME.fullmatch(entry.key) for entry in store.list(FOLDER))
    return [(int(match[1]), match[0]) for match in matches if match]


def _frame(record: bytes) -> bytes:
    from tensorboard.summary.writer.record_writer import RecordWriter

    framed = io.BytesIO()
    RecordWriter(framed).write(record)
    return framed.getvalue()


def _records(data: bytes, url: str) -> Iterator[bytes]:
    """A record is its length, a checksum of that, its bytes and a checksum of those."""
    at = 0
    while at < len(data):
        (length,) = struct.unpack("<Q", data[at : at + 8].ljust(8, b"\0"))
        record = data[at + 12 : at + 12 + length]
        if not data.startswith(_frame(record), at):
            raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: its checksum does not match")
        yield record
        at += 16 + length
