"""Hindsight experience replay (Andrychowicz et al., 2017), for whole groups.

A stretch of a trunk is played again on paper, with the place where it ended as its goal. Every
candidate gets the reward that it would have had then.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cil_runtime.online.experience import Frames
from cil_runtime.simulators.goals import Goals

# The mean length of a stretch, in frames, where no episode ends it sooner.
_STRETCH = 16


def relabelled(
    frames: Frames, goals: Goals, rng: Generator, *, success_ends: bool
) -> tuple[Frames, NDArray[np.bool_]]:
    """From whole trunks `[F]`. Also returned is which were kept: those not yet at their goal."""
    each = np.arange(len(frames.left))
    is_last = frames.is_last | (rng.random(len(each)) < 1 / _STRETCH)
    last = np.flatnonzero(is_last)[np.cumsum(is_last) - is_last]
    goal = goals.achieved(frames.outcome[last, frames.followed[last]])
    inputs, outcome = (
        goals.aimed_at(frames.inputs, goal),
        goals.aimed_at(frames.outcome, goal[:, None]),
    )

    at_goal = goals.reward(goals.aimed_at(inputs, goals.achieved(inputs)))
    reward, kept = goals.reward(outcome), goals.reward(inputs) < at_goal
    success = (reward >= at_goal[:, None]) & success_ends
    ended = (frames.ended & ~frames.success) | success
    is_last |= ended[each, frames.followed] | ~np.roll(kept, -1)
    again = replace(
        frames,
        inputs=inputs,
        outcome=outcome,
        reward=reward,
        success=success,
        ended=ended,
        is_last=is_last,
    )
    return again[kept], kept
