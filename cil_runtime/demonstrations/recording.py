"""The interface that the LeRobot and robomimic readers share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from cil_runtime.api.errors import CilError, Reason


@dataclass(frozen=True)
class Place:
    """One episode in one file."""

    file: str
    episode: str

    def fault(self, problem: str, reason: Reason = Reason.DAMAGED_DATA) -> CilError:
        return CilError(reason, f"{self.file}, episode {self.episode}: {problem}")


@dataclass(frozen=True)
class Episode:
    place: Place
    sentence: str | None
    columns: Mapping[str, NDArray[np.float64]]
    """`[T, width]` for each key that was asked for."""
    pictures: Mapping[str, Iterator[Image]]
    """`T` for each camera that was asked for. They must be read before the next episode."""
    model: str | None = None
    """The MJCF in which it was recorded."""


@dataclass(frozen=True)
class Contents:
    """What a recording says that its episodes hold."""

    first: Place
    """The first episode, which an error about the whole recording names."""
    episodes: int
    widths: Mapping[str, int]
    """The number of columns of each numeric key."""
    observations: Mapping[str, str]
    """Those keys that are observations, each with its name without the format's prefix."""
    cameras: Sequence[str]
    action_key: str
    """The format's usual key for actions, and likewise for the next two. It may be absent."""
    reward_key: str
    success_key: str | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The column names, for the keys that have them."""
    frames_per_second: float | None = None
    whole_numbers: Collection[str] = ()
    """The keys that are stored as integers."""
    left_out: Sequence[str] = ()
    """Observations that are neither a camera nor a state, such as depth maps."""


class Recording(Protocol):
    contents: Contents

    def episodes(self, keys: Sequence[str], cameras: Sequence[str]) -> Iterator[Episode]:
        """One at a time, in the files' order."""


def is_raster(key: str, shape: Sequence[int]) -> bool:
    """Whether one frame of this shape is pixels, which would make thousands of poor features."""
    sides = [side for side in shape if side > 4]
    return len(sides) > 1 and (min(sides) >= 32 or "depth" in key.lower())


def as_rows(values: Any, key: str, shape: tuple[int, int], place: Place) -> NDArray[np.float64]:
    """A key's values in one episode, which must be finite numbers of this shape."""
    try:
        rows = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise place.fault(f"{key} doesn't have {shape[1]} numbers in every frame") from None
    if len(rows) != shape[0]:
        raise place.fault(f"{key} has {len(rows)} frames, but the episode has {shape[0]}")
    rows = rows.reshape(len(rows), -1)
    if rows.shape[1] != shape[1]:
        raise place.fault(f"{key} has a width of {rows.shape[1]}, not {shape[1]}")
    if len(bad := np.argwhere(~(np.abs(rows) <= np.finfo(np.float32).max))):
        value = rows[tuple(bad[0])]
        raise place.fault(f"{key} is {'NaN' if np.isnan(value) else value} in frame {bad[0, 0]}")
    return rows
