"""Plays one candidate and its continuation, and turns a group's branches into scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Observation

# By how much a late success beats the best failure, as a share of the scores' size.
_SUCCESS_MARGIN = 0.01


class Branch(NamedTuple):
    """A candidate's outcome and the expert's answer to it, then totals with the continuation."""

    outcome: Outcome
    next_expert: Action | None
    total: float
    success: bool
    steps: int


def play_branch(
    simulator: Simulator,
    action: Action,
    continuation: int,
    driver: Callable[[Observation], Action] | None,
) -> Branch:
    """Play `action` from the current state, then `continuation` decisions more.

    Those are the driver's, else the expert's, else `action` again. From success on, each decision
    earns the simulator's `success_reward` without being simulated; after termination, nothing.
    """
    first = outcome = simulator.step(action)
    next_expert = simulator.expert()
    total, steps = 0.0, 0
    for remaining in range(continuation, -1, -1):
        steps += outcome.steps
        if outcome.success and simulator.success_reward is not None:
            total += simulator.success_reward * (remaining + 1)
            break
        total += outcome.reward
        if outcome.terminated or not remaining:
            break
        if driver:
            action = driver(outcome.observation)
        elif next_expert:
            action = next_expert if outcome is first else simulator.expert() or action
        outcome = simulator.step(action)
    return Branch(first, next_expert, total, bool(outcome.success), steps)


def scores_of(group: Sequence[Branch]) -> NDArray[np.float64]:
    totals, success = np.array([b.total for b in group]), [b.success for b in group]
    return group_scores(totals, np.array(success)) if len(set(success)) > 1 else totals


def group_scores(
    totals: NDArray[np.float64], success: NDArray[np.bool_], size: float | None = None
) -> NDArray[np.float64]:
    """The totals, with all successes raised alike if that is needed to beat every failure.

    A shaped reward can pay more for hovering near the goal than for a detour that reaches it.
    """
    if success.all() or not success.any():
        return totals
    shortfall = totals[~success].max() - totals[success].min()
    if shortfall < 0:
        return totals
    margin = _SUCCESS_MARGIN * (size or max(1.0, np.abs(totals).max()))
    return np.asarray(totals + success * (shortfall + margin))
