"""A run's curves as TensorBoard event files: one immutable file for each checkpoint's steps."""

import io
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, Literal, get_args

from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.storage import Missing, Store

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
    from tensorboard.summary.writer.record_writer import RecordWriter

    if not points:
        return
    events = [Event(wall_time=points[0].wall_time, file_version="brain.Event:2")]
    for point in points:
        values = [{"tag": tag, "simple_value": value} for tag, value in point.values.items()]
        events.append(Event(wall_time=point.wall_time, step=point.step, summary={"value": values}))
    writer = RecordWriter(data := io.BytesIO())
    for event in events:
        writer.write(event.SerializeToString())
    name = f"events.out.tfevents.{points[-1].step:012d}.{get_args(Stage).index(stage)}"
    store.write(f"{FOLDER}/{name}", data.getvalue())


def drop_curves_after(store: Store, step: int) -> None:
    for last_step, key in _files(store):
        if last_step > step:
            store.delete(key)


def read_curves(store: Store) -> dict[str, list[tuple[int, float]]]:
    """The `(step, value)` points of each tag, in step order."""
    keys = [key for _, key in _files(store)]
    curves: dict[str, list[tuple[int, float]]] = {}
    with ThreadPoolExecutor(8) as pool:
        for event in chain.from_iterable(pool.map(partial(_events, store), keys)):
            for value in event.summary.value:
                curves.setdefault(value.tag, []).append((event.step, value.simple_value))
    return curves


def _files(store: Store) -> list[tuple[int, str]]:
    matches = (_NAME.fullmatch(entry.key) for entry in store.list(FOLDER))
    return [(int(match[1]), match[0]) for match in matches if match]


def _events(store: Store, key: str) -> list[Any]:
    # TensorBoard's loaders take a damaged record for the file's end. The reader under them doesn't.
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.tensorflow_stub import errors, pywrap_tensorflow

    events = []
    with store.local_copy(key) as path:
        if path is None:
            raise Missing(Reason.NOT_FOUND, f"{store.url(key)} does not exist")
        reader = pywrap_tensorflow.PyRecordReader_New(str(path))
        try:
            while True:
                reader.GetNext()
                events.append(Event.FromString(reader.record()))
        except errors.OutOfRangeError:
            return events
        except errors.DataLossError as error:
            message = f"{store.url(key)} is damaged: its checksum does not match"
            raise CilError(Reason.DAMAGED_DATA, message) from error
