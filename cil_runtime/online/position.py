"""Where an online loop stands between two rounds, and the file that it is resumed from."""

import io
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.online.experience import Frames, Starts
from cil_runtime.online.networks import Rows, Scaling
from cil_runtime.simulators.core import as_objects

FORMAT_VERSION = 1
Arrays = Mapping[str, NDArray[Any]]


@dataclass
class Statistics:
    """What the learner has found out about its data."""

    scaling: Scaling
    spread: Rows
    """The deviation of each coordinate of the candidates."""
    level: float = 0.0
    scale: float = 1.0
    """The critic's output is a return less `level`, over this."""
    lessons: int = 0
    updates: int = 0


@dataclass
class Position:
    """With the learner's tensors, all that the next round depends on."""

    lanes: Starts
    archive: Starts
    bodies: Scaling
    statistics: Statistics
    steps: int
    validation_steps: int = 0
    """What the latest validation cost."""
    iteration: int = 0
    lowest_reward: float = np.inf
    highest_reward: float = -np.inf
    mean_reward: float = 0.0
    window: list[Frames] = field(default_factory=list)
    """The newest iterations `[lanes, frames]`, oldest first."""


def encode_position(position: Position, tensors: Arrays) -> bytes:
    """A NumPy archive, which holds no pickle."""
    arrays = dict(_flattened("position", position))
    arrays |= {f"learner.{name}": values for name, values in tensors.items()}
    np.savez(file := io.BytesIO(), allow_pickle=False, formatVersion=FORMAT_VERSION, **arrays)
    return file.getvalue()


def decode_position(data: bytes, url: str) -> tuple[Position, Arrays]:
    try:
        arrays = dict(np.load(io.BytesIO(data)))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: {error}") from error
    if arrays["formatVersion"] > FORMAT_VERSION:
        raise CilError(Reason.UNSUPPORTED_FORMAT, f"{url} is of a later release; upgrade cil")
    tensors = {k.removeprefix("learner."): v for k, v in arrays.items() if k.startswith("learner.")}
    return _rebuilt("position", Position, arrays), tensors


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
    else:
        yield name, value


def _rebuilt(name: str, kind: Any, arrays: Arrays) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(*(_rebuilt(f"{name}.{f.name}", hints[f.name], arrays) for f in fields(kind)))
    if get_origin(kind) is list:
        return [_rebuilt(f"{name}.{n}", get_args(kind)[0], arrays) for n in range(arrays[name])]
    if (ends := arrays.get(f"{name}.ends")) is not None:
        return as_objects([each.tobytes() for each in np.split(arrays[name], ends[:-1])])
    return kind(arrays[name]) if kind in (int, float) else arrays[name]
