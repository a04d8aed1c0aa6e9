"""Lets a lane take turns among several of its scenes, for networks that keep no memory.

A network that sees the same few scenes in step after step fits those, and forgets the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cil_runtime.sampling.lanes import LanePlan, Span


@dataclass(frozen=True)
class MixedPlan:
    """The lanes of `plan`, each with about `open_scenes` of its scenes in play at once."""

    plan: LanePlan
    open_scenes: int

    def windows(self, lane: int, size: int, first: int = 0) -> Iterator[list[Span]]:
        """As `LanePlan.windows`, in spans of one frame."""
        scene, frame = self._turns(lane)
        for begin in range(first * size, self.plan.length, size):
            turns = (each[begin : begin + size].tolist() for each in (scene, frame))
            yield [Span(number, start, start + 1) for number, start in zip(*turns, strict=True)]

    def first_uses(self, lane: int, position: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """As `LanePlan.first_uses`."""
        later = self._turns(lane)[0][position:]
        firsts = np.sort(np.unique(later, return_index=True)[1])
        return later[firsts], position + firsts

    def _turns(self, lane: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The scene and the frame at each position. A scene is stretched over those after it."""
        starts = self.plan.starts_of(lane)
        slot = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        frame = np.arange(starts[-1]) - starts[slot]
        order = np.argsort(starts[slot] + frame * self.open_scenes, kind="stable")
        return self.plan.scenes_of(lane)[slot[order]], frame[order]
