"""Plays many candidates and their continuations at once, and turns what they earn into scores."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.branching.driver import Driver, Slots
from cil_runtime.simulators.core import Batch, Flags, Outcomes, States
from cil_runtime.spaces import Actions
from cil_runtime.spaces.arrays import Columns

# By how much a late success beats the best failure, as a share of the scores' range.
_MARGIN = 0.01


class Horizon(NamedTuple):
    """How far a branch is played, and by whom."""

    continuation: int
    discount: float | None = None
    driver: Driver | None = None
    """Plays the continuation. Otherwise the expert does."""
    teacher: Driver | None = None
    """Takes the expert's place."""


@dataclass(frozen=True)
class Rollouts(Columns):
    """Each row's first decision, and its totals with the continuation."""

    first: Outcomes
    after: States
    total: NDArray[np.float64]
    success: Flags
    diverged: Flags
    steps: NDArray[np.int64]


def roll_out(
    batch: Batch, slots: Slots, states: States, actions: Actions, held: Actions, horizon: Horizon
) -> Rollouts:
    """Success earns its reward for the rest of the branch or, with a discount, for ever.

    Nothing is earned past an episode's end. With a discount, the driver's critic adds the rest.
    Where there is no one to play the continuation, it is the action `held`.
    """
    driver, teacher, discount = horizon.driver, horizon.teacher, horizon.discount or 1.0
    states, outcomes = batch.step(states, actions)
    if teacher:
        states = replace(states, expert=teacher.act(slots, states, outcomes.observation))
    rows = np.arange(len(slots))
    success, diverged = np.zeros((2, len(rows)), bool)
    result = Rollouts(outcomes, states, np.zeros(len(rows)), success, diverged, np.zeros_like(rows))

    for played in range(horizon.continuation + 1):
        lasting = 1 / (1 - discount) if horizon.discount else horizon.continuation + 1 - played
        prize = batch.simulator.success_reward
        earned = np.where(
            outcomes.success & (prize is not None), (prize or 0) * lasting, outcomes.reward
        )
        result.total[rows] += discount**played * earned
        result.steps[rows] += outcomes.steps
        success[rows], diverged[rows] = outcomes.success, outcomes.diverged

        seen, over = outcomes.observation, outcomes.success | outcomes.ended
        if over.all():
            return result
        if over.any():
            rows, states, seen = rows[~over], states[~over], seen[~over]
        if played == horizon.continuation:
            break
        if player := driver or (teacher if played else None):
            actions = player.act(slots[rows], states, seen)
        else:
            actions = states.expert or held[rows]
        states, outcomes = batch.step(states, actions)

    if driver and horizon.discount:
        result.total[rows] += discount ** (played + 1) * driver.values(slots[rows], states, seen)
    return result


def ranked(totals: NDArray[np.float64], success: Flags, diverged: Flags) -> NDArray[np.float64]:
    """Groups' totals `[N, K]`, shifted so that success beats failure, and that beats divergence.

    A shaped reward can pay more for hovering near the goal than for a detour that reaches it. And
    where rewards are costs, a branch that breaks the physics would seem to have saved them.
    """
    for better in (~diverged, success):
        if better.any() and not better.all():
            worst = np.where(better, totals, np.inf).min(1, keepdims=True)
            shortfall = np.where(better, -np.inf, totals).max(1, keepdims=True) - worst
            spread = np.ptp(totals, axis=1, keepdims=True)
            shift = np.where(shortfall >= 0, shortfall + _MARGIN * np.where(spread, spread, 1), 0)
            totals = totals + shift * (success if better is success else -1.0 * diverged)
    return totals
