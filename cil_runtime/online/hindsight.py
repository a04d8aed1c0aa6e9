"""Hindsight experience replay (Andrychowicz et al., 2017), for whole groups.

A stretch of a trunk is played again on paper, with a place that it came to as its goal. Every
candidate gets the reward that it would have had then.
"""

from dataclasses import replace

import numpy as np

from cil_runtime.algorithms import CandidateType
from cil_runtime.online.experience import Frames
from cil_runtime.online.networks import Rows
from cil_runtime.simulators.goals import Goals


def relabelled(frames: Frames, later: Rows, goals: Goals, success_ends: bool) -> Frames:
    """From whole trunks `[F]`, and a `later` outcome for each. Those at that goal are left out."""
    each, goal = np.arange(len(frames.left)), goals.achieved(later)
    inputs, outcome = (
        goals.aimed_at(frames.inputs, goal),
        goals.aimed_at(frames.outcome, goal[:, None]),
    )

    at_goal = goals.reward(goals.aimed_at(inputs, goals.achieved(inputs)))
    reward, kept = goals.reward(outcome), goals.reward(inputs) < at_goal
    success = (reward >= at_goal[:, None]) & success_ends
    ended = (frames.ended & ~frames.success) | success
    is_last = frames.is_last | ended[each, frames.followed] | ~np.roll(kept, -1)
    again = replace(
        frames,
        inputs=inputs,
        outcome=outcome,
        # The teacher's advice was for another goal.
        candidate_type=np.full_like(frames.candidate_type, CandidateType.NEAR_MISS),
        reward=reward,
        success=success,
        ended=ended,
        is_last=is_last,
    )
    return again[kept]
