"""Plays several closed-loop episodes side by side, and adds up what each earns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.branching.driver import Slots
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.simulators.core import Batch, States
from cil_runtime.spaces import Actions, Observations

Act = Callable[[Slots, States, Observations], Actions | None]
"""The actions in the episodes that still go on, given their numbers. None plays nothing."""


class Played(NamedTuple):
    """`[N]` each. `success` is NaN where nothing was played."""

    returns: NDArray[np.float64]
    steps: NDArray[np.float64]
    success: NDArray[np.float64]
    steps_to_success: NDArray[np.float64]


def expert_acts(rows: Slots, states: States, seen: Observations) -> Actions | None:
    return states.expert


def play_together(
    batch: Batch, task: str, seeds: Sequence[int], act: Act, rules: EvaluationRecipe
) -> Played:
    """Each until its episode ends or, unless it must hold at the end, until success."""
    simulator = batch.simulator
    limit = rules.max_steps or simulator.max_steps
    states, seen = batch.reset(task, seeds)
    states.left[:] = limit
    rows = np.arange(len(seeds))
    returns, steps, success, since, worst, diverged = np.zeros((6, len(seeds)))
    while len(rows):
        if (actions := act(rows, states, seen)) is None:
            return Played(returns, steps, success * np.nan, since)
        states, outcomes = batch.step(states, actions)
        returns[rows] += outcomes.reward
        steps[rows] += outcomes.steps
        worst[rows], diverged[rows] = np.minimum(worst[rows], outcomes.reward), outcomes.diverged
        counted = rows[states.left >= 0]
        since[counted] = np.where(success[counted], since[counted], steps[counted])
        success[counted] = outcomes.success[states.left >= 0]
        seen, over = (
            outcomes.observation,
            outcomes.ended | (outcomes.success & (not rules.success_at_end)),
        )
        if over.any():
            rows, states, seen = rows[~over], states[~over], seen[~over]

    # A success goes on earning, or a failure would collect more. A diverged episode goes on paying
    # its highest cost, or breaking the physics would seem to save the rest.
    decisions_left = np.ceil((limit - steps).clip(0) / min(simulator.action_spec.durations))
    returns += decisions_left * (success * (simulator.success_reward or 0.0) + diverged * worst)
    return Played(returns, steps, success, since)
