"""The groups that have been played, kept so that they can be learned from again."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from cil_runtime.online.experience import Frames
from cil_runtime.online.networks import Rows

# It is stored with each round, so it has a limit in bytes too.
_MOST_FRAMES, _MOST_BYTES = 2**18, 2**27
# Frames that are drawn together, so that a return can follow the trunk.
STRETCH = 8
# How far ahead in its episode a stretch may look for a goal.
_AHEAD = 48
# A notable frame's stretches begin about this far before it, and a lesson has at most this many.
_LEAD, _MOST_RECALLS = 16, 4


class Places(NamedTuple):
    """Where stretches begin, `[stretches, 1]` each."""

    time: np.ndarray
    lane: np.ndarray
    length: int


@dataclass
class Replay:
    """`frames` is a ring of `[times, lanes]`, which doubles until it is at its limit."""

    frames: Frames
    count: int
    """How many times it has been given."""

    def add(self, new: Frames) -> None:
        room, lanes = self.frames.left.shape
        if self.count <= room < (count := self.count + len(new.left)):
            most = min(_MOST_FRAMES // lanes, _MOST_BYTES // _bytes(new[0]))
            size = max(min(2 * count, most), room, 2 * len(new.left))
            self.frames = self.frames[np.arange(size) % room]
        self.frames[(self.count + np.arange(len(new.left))) % len(self.frames.left)] = new
        self.count += len(new.left)

    def cut(self, lanes: np.ndarray) -> None:
        """These lanes don't go on from their newest frame."""
        self.frames.is_last[(self.count - 1) % len(self.frames.left), lanes] = True

    def draw(
        self, count: int, rng: Generator, reach: int | None = None, notable: float = 0
    ) -> tuple[Frames, Places]:
        """Stretches end to end `[F]`, from the newest `reach` times. Newer ones are likelier.

        The last of them, up to the share `notable`, lead to a notable frame.
        """
        room, lanes = self.frames.left.shape
        kept, stretches = min(self.count, room, reach or room), max(count // STRETCH, 1)
        length = min(STRETCH, kept)
        back = ((kept - length + 1) * rng.random(stretches) ** 1.5).astype(int) + length
        lane = rng.integers(lanes, size=(stretches, 1))
        events = np.flatnonzero(self.frames.notable[: self.count])
        if recalled := min(int(notable * stretches), _MOST_RECALLS * len(events)):
            time, lane[-recalled:, 0] = np.divmod(rng.choice(events, recalled), lanes)
            lead = rng.geometric(1 / _LEAD, recalled)
            back[-recalled:] = ((self.count - 1 - time) % room + lead).clip(length, kept)
        times = (self.count - back[:, None] + np.arange(length)) % room
        frames = self.frames[times.ravel(), lane.repeat(length)]
        frames.is_last[length - 1 :: length] = True
        return frames, Places(self.count - back[:, None], lane, length)

    def later(self, places: Places, rng: Generator) -> Rows:
        """For each frame, an outcome from later in its episode, the same along a stretch."""
        first, lane, length = places
        times = (first + np.arange(_AHEAD)).clip(max=self.count - 1) % len(self.frames.left)
        ends = self.frames.is_last[times, lane]
        ends[np.arange(len(lane)), rng.integers(length - 1, _AHEAD, size=len(lane))] = True
        marks = np.where(ends, np.arange(_AHEAD), _AHEAD)
        ahead = np.minimum.accumulate(marks[:, ::-1], 1)[:, ::-1][:, :length]
        later = np.take_along_axis(times, ahead, 1).ravel(), lane.repeat(length)
        return np.asarray(self.frames.outcome[*later, self.frames.followed[later]])


def _bytes(value: Any) -> int:
    if is_dataclass(value):
        return sum(_bytes(getattr(value, each.name)) for each in fields(value))
    return int(value.nbytes)
