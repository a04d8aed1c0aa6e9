"""Deals scenes to lanes of nearly equal length, as a pure function of the seed and the epoch."""

import hashlib
import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Scenes are shuffled among this many shards at a time: enough to mix many tasks, while a reader
# that caches as many (about 60 MB of Meta-World at the default sizes) fetches each shard once.
SHUFFLE_SHARDS = 64


@dataclass(frozen=True)
class Window:
    """What `B` lanes play at `T` positions. Where `padding` is set, `scene` is -1."""

    scene: NDArray[np.int64]
    frame: NDArray[np.int64]
    scene_start: NDArray[np.bool_]
    padding: NDArray[np.bool_]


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

    def window(self, lanes: Sequence[int], start: int, size: int) -> Window:
        """Positions `start` to `start + size` of some lanes, time-major."""
        lane_B = np.asarray(lanes, dtype=np.int64)
        first_B = self.frame_bounds[self.lane_bounds[lane_B]]
        end_B = self.frame_bounds[self.lane_bounds[lane_B + 1]]
        position_TB = first_B + np.arange(start, start + size)[:, None]
        padding_TB = position_TB >= end_B
        slot_TB = np.searchsorted(self.frame_bounds, position_TB, side="right") - 1
        scene_TB = np.full_like(slot_TB, -1)
        scene_TB[~padding_TB] = self.scenes[slot_TB[~padding_TB]]
        frame_TB = np.where(padding_TB, 0, position_TB - self.frame_bounds[slot_TB])
        return Window(scene_TB, frame_TB, (frame_TB == 0) & ~padding_TB, padding_TB)


def plan_lanes(
    lengths: ArrayLike,
    lanes: int,
    *,
    seed: int = 0,
    epoch: int = 0,
    shuffle: bool = True,
    shards: ArrayLike | None = None,
) -> LanePlan:
    """Deal scenes of the given lengths, longest first, each to the least loaded lane.

    Empty scenes are skipped. The plan's length is the same for every seed and epoch. `shards`
    numbers the file that holds each scene, so that the scenes of one file play close together.
    """
    if lanes < 1:
        raise ValueError(f"there must be at least one lane, got {lanes}")
    frames = np.asarray(lengths, dtype=np.int64)
    scenes = np.flatnonzero(frames > 0)
    random = _generator(seed, epoch)
    if shuffle:
        scenes = random.permutation(scenes)
    if shuffle and shards is not None and len(scenes):
        shard = np.asarray(shards, dtype=np.int64)
        block = random.permutation(shard.max() + 1) // SHUFFLE_SHARDS
        scenes = scenes[_stable_order(block[shard[scenes]])]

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
