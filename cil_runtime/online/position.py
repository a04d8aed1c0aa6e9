"""Where an online loop stands between two rounds, and the file that it is resumed from."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.online.experience import Shown, Starts
from cil_runtime.online.learner import Learner
from cil_runtime.online.replay import Replay
from cil_runtime.simulators.core import as_objects

FORMAT_VERSION = 1
Arrays = Mapping[str, NDArray[Any]]


@dataclass
class Position:
    """All that the next round depends on."""

    lanes: Starts
    archive: Starts
    learner: Learner
    steps: int
    validation_steps: int = 0
    """What the latest validation cost."""
    iteration: int = 0
    lowest_reward: float = np.inf
    highest_reward: float = -np.inf
    mean_reward: float = 0.0
    can_fail: int = 0
    """How many candidates have ended their episode before its time."""
    shortsighted: int = 0
    """The rounds whose policy earned at the start of an episode, and little afterwards."""
    teacher_return: float = np.nan
    teacher_rate: float = np.nan
    """In validation, of the expert or of the policy to improve. A rate of 0 is NaN."""
    matched: int = 0
    """The rounds that have come near it."""
    afresh: int = 0
    """Whether these networks were begun after a teacher's copy, and owe nothing to it."""
    copied: "Position | None" = None
    """That copy's position, until they have overtaken it."""
    defended: int = 0
    """Whether these are the copy's, and weren't overtaken."""
    curiosity: float = 1.0
    """From 1 until anything has come of playing, down to 0."""
    replay: Replay | None = None
    shown: Shown | None = None
    shown_starts: Starts | None = None


def encode_position(position: Position) -> bytes:
    """A NumPy archive, which holds no pickle."""
    arrays = dict(_flattened("position", position))
    np.savez(file := io.BytesIO(), allow_pickle=False, formatVersion=FORMAT_VERSION, **arrays)
    return file.getvalue()


def decode_position(data: bytes, url: str) -> Position:
    try:
        arrays = dict(np.load(io.BytesIO(data)))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: {error}") from error
    if arrays["formatVersion"] > FORMAT_VERSION:
        raise CilError(Reason.UNSUPPORTED_FORMAT, f"{url} is of a later release; upgrade cil")
    position: Position = _rebuilt("position", Position, arrays)
    return position


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if is_dataclass(value):
        for each in fields(value):
            yield from _flattened(f"{name}.{each.name}", getattr(value, each.name))
    elif isinstance(value, list):
        yield name, len(value)
        for index, item in enumerate(value):
            yield from _flattened(f"{name}.{index}", item)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield name, np.frombuffer(b"".join(value), np.uint8)
        yield f"{name}.ends", np.cumsum([len(each) for each in value])
    elif value is not None:
        yield name, value


def _rebuilt(name: str, kind: Any, arrays: Arrays) -> Any:
    if isinstance(kind, UnionType):
        stored = any(key.startswith(f"{name}.") for key in arrays)
        return _rebuilt(name, get_args(kind)[0], arrays) if stored else None
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(*(_rebuilt(f"{name}.{f.name}", hints[f.name], arrays) for f in fields(kind)))
    if get_origin(kind) is list:
        return [_rebuilt(f"{name}.{n}", get_args(kind)[0], arrays) for n in range(arrays[name])]
    if (ends := arrays.get(f"{name}.ends")) is not None:
        return as_objects([each.tobytes() for each in np.split(arrays[name], ends[:-1])])
    return kind(arrays[name]) if kind in (int, float) else arrays[name]
