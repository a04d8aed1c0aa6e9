"""Deals scenes to lanes of nearly equal length, as a pure function of the seed and the epoch."""

import hashlib
import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

OPEN_CHUNKS = 64
"""How many chunks are in play at once: enough to mix many tasks, and few enough to cache."""


class Span(NamedTuple):
    """Frames `start` to `stop` of a scene. A `start` of 0 is a scene start."""

    scene: int
    start: int
    stop: int


@dataclass(frozen=True)
class LanePlan:
    """One epoch's order. Every lane has `length` positions: its scenes' frames, then padding."""

    length: int
    scenes: NDArray[np.int64]
    """The scenes in order of play, lane after lane."""
    lane_bounds: NDArray[np.int64]
    """Lane `b` plays `scenes[lane_bounds[b] : lane_bounds[b + 1]]`."""
    frame_bounds: NDArray[np.int64]
    """The number of frames in `scenes[:i]`."""

    def scenes_of(self, lane: int) -> NDArray[np.int64]:
        return self.scenes[self.lane_bounds[lane] : self.lane_bounds[lane + 1]]

    def starts_of(self, lane: int) -> NDArray[np.int64]:
        """The position at which each of the lane's scenes starts, and then its padding."""
        bounds = self.frame_bounds[self.lane_bounds[lane] : self.lane_bounds[lane + 1] + 1]
        return np.asarray(bounds - bounds[0])

    def turns(
        self, lane: int, open_scenes: int = 1, shuffle: np.random.Generator | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The scene and the frame at each of the lane's positions, up to its padding.

        The lane takes turns among about `open_scenes`, each stretched over those after it. With
        `shuffle`, a scene's frames come in a random order.
        """
        starts = self.starts_of(lane)
        slot = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        frame = np.arange(starts[-1]) - starts[slot]
        order = np.argsort(starts[slot] + frame * open_scenes, kind="stable")
        if shuffle:
            frame = frame[np.argsort(slot + shuffle.random(len(slot)) / 2)]
        return self.scenes_of(lane)[slot[order]], frame[order]

    def windows(self, lane: int, size: int, first: int = 0) -> Iterator[list[Span]]:
        """What the lane plays in each run of `size` positions, from run number `first` on.

        Positions that a window's spans leave over, at its end, are padding.
        """
        scenes, starts = self.scenes_of(lane).tolist(), self.starts_of(lane).tolist()
        for begin in range(first * size, self.length, size):
            end = begin + size
            slots = range(
                bisect_right(starts, begin) - 1, min(bisect_left(starts, end), len(scenes))
            )
            yield [
                Span(scenes[i], max(begin - starts[i], 0), min(end, starts[i + 1]) - starts[i])
                for i in slots
            ]


def plan_lanes(
    lengths: ArrayLike,
    lanes: int,
    *,
    seed: int = 0,
    epoch: int = 0,
    shuffle: bool = True,
    chunks: ArrayLike | None = None,
) -> LanePlan:
    """Deal scenes of the given lengths, longest first, each to the least loaded lane.

    Empty scenes are skipped. The plan's length is the same for every seed and epoch. `chunks`
    gives each scene a number from 0 up, shared by scenes that are stored together. These then play
    close together, so that a reader with a small cache fetches each chunk about once.
    """
    if lanes < 1:
        raise ValueError(f"there must be at least one lane, got {lanes}")
    frames = np.asarray(lengths, dtype=np.int64)
    scenes = np.flatnonzero(frames > 0)
    random = _generator(seed, epoch)
    if shuffle and chunks is not None:
        scenes = scenes[_local_shuffle(np.asarray(chunks, dtype=np.int64)[scenes], random)]
    elif shuffle:
        scenes = random.permutation(scenes)

    sizes = frames[scenes]
    longest_first = _stable_order(sizes.max(initial=0) - sizes)
    lane = np.empty_like(scenes)
    lane[longest_first] = _deal(sizes[longest_first], lanes)
    if shuffle:
        lane = random.permutation(lanes)[lane]

    scenes = scenes[_stable_order(lane)]
    lane_bounds = np.concatenate([[0], np.bincount(lane, minlength=lanes).cumsum()])
    frame_bounds = np.concatenate([[0], frames[scenes].cumsum()])
    length = int(np.diff(frame_bounds[lane_bounds]).max())
    return LanePlan(length, scenes, lane_bounds, frame_bounds)


def _generator(seed: int, epoch: int) -> np.random.Generator:
    # Hashed, because with a sum, seed 1 would replay seed 0 one epoch ahead.
    digest = hashlib.sha256(f"{seed}/{epoch}".encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))


def _local_shuffle(chunk: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.int64]:
    """Put the chunks on a circle, and scatter each one's scenes over the arc that follows it.

    The mix is then as wide at an epoch's ends as in its middle, and few chunks are fully shuffled.
    """
    count = int(chunk.max(initial=0)) + 1
    scatter = random.uniform(0, min(OPEN_CHUNKS, count), size=len(chunk))
    return np.argsort((random.permutation(count)[chunk] + scatter) % count, kind="stable")


def _stable_order(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    # numpy sorts 8 and 16 bit keys by radix, ten times faster than wider ones.
    narrow = keys.astype(np.min_scalar_type(int(keys.max(initial=0))))
    return np.argsort(narrow, kind="stable")


def _deal(sizes: NDArray[np.int64], lanes: int) -> NDArray[np.int64]:
    """The lane that is least loaded, or the lowest of equals, as each size comes up."""
    # An entry is `load * lanes + lane`: plain integers compare much faster than pairs.
    heap = list(range(lanes))
    replace = heapq.heapreplace
    entries = [replace(heap, heap[0] + added) for added in (sizes * lanes).tolist()]
    return np.array(entries, dtype=np.int64) % lanes
