"""Plays several closed-loop episodes side by side, and adds up what each earns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.model.senses.viewer import Viewer
from cil_runtime.simulators.batch import BatchSimulator, LoopedBatch, OffersBatch, checked_step
from cil_runtime.simulators.contract import stack_observations
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observations

# A policy's last bits depend on the shape of its batch, so the shape is fixed and padded.
_WIDTH = 10


class Played(NamedTuple):
    """`[N]` each. `success` is NaN without such a signal, or without a player."""

    returns: NDArray[np.float64]
    steps: NDArray[np.float64]
    success: NDArray[np.float64]
    steps_to_success: NDArray[np.float64]


def batch_of(simulator: Simulator, policy: Policy) -> tuple[BatchSimulator | None, int]:
    """The batch that a policy's episodes are played on, if any, and how many go together."""
    offered = isinstance(simulator, OffersBatch) and not policy.acts_alone
    batch = simulator.batch() if offered else None  # type: ignore[attr-defined]
    return batch, _WIDTH if batch else 1


def play_policy(
    policy: Policy,
    simulator: Simulator,
    task: str,
    seeds: Sequence[int],
    rules: EvaluationRecipe,
    *,
    first_row: int = 0,
    note: Callable[[Actions], None] = lambda actions: None,
) -> Played:
    """At most as many scenes as `batch_of` allows. `note` is shown each decision's actions."""
    batch, width = batch_of(simulator, policy)
    viewer = Viewer(policy, simulator, task, seeds, resets=batch is not None)
    played = batch or LoopedBatch(simulator, (task, seeds[0]))
    state, rows = policy.initial_state(width), (np.arange(width) - first_row) % len(seeds)

    def act(seen: Observations, going: NDArray[np.bool_]) -> Actions:
        nonlocal state
        actions, state = policy.act_batch(task, viewer.from_batch(played, seen, going)[rows], state)
        actions = actions[first_row : first_row + len(seeds)]
        note(actions)
        return actions

    return _play(played, simulator, task, seeds, act, rules)


def play_expert(
    simulator: Simulator, task: str, seed: int, rules: EvaluationRecipe
) -> tuple[float, float]:
    """The expert's success and steps on one scene."""
    batch = LoopedBatch(simulator, (task, seed))
    played = _play(batch, simulator, task, [seed], lambda *_: batch.expert(), rules)
    return played.success[0], played.steps[0]


def _play(
    batch: BatchSimulator,
    simulator: Simulator,
    task: str,
    seeds: Sequence[int],
    player: Callable[[Observations, NDArray[np.bool_]], Actions | None],
    rules: EvaluationRecipe,
) -> Played:
    """Each until termination, the step limit or, unless it must hold at the end, success."""
    limit = rules.max_steps or simulator.max_steps
    firsts, states = [], []
    for seed in seeds:
        firsts.append(stack_observations([simulator.reset(task, seed)], simulator.schema))
        states.append(simulator.snapshot())
    batch.load(task, seeds, states)
    seen, going = Observations.join(firsts), np.ones(len(seeds), bool)
    returns, steps, success, since = np.zeros((4, len(seeds)))
    while going.any():
        if (actions := player(seen, going)) is None:
            return Played(returns, steps, success * np.nan, since)
        outcomes = checked_step(batch, actions, going)
        seen = outcomes.observation
        returns += np.where(going, outcomes.reward, 0)
        steps += going * outcomes.steps
        counted = going & (steps <= limit)
        since = np.where(counted & (success == 0), steps, since)
        success[counted] = outcomes.success[counted]
        going = going & ~outcomes.terminated & (steps < limit)
        if not rules.success_at_end:
            going &= ~outcomes.success
    if simulator.success_reward is None:
        return Played(returns, steps, success * np.nan, since)
    # As in a branch's score. Otherwise a failure would go on to collect more.
    decisions_left = np.ceil((limit - steps).clip(0) / min(simulator.action_spec.durations))
    returns += success * decisions_left * simulator.success_reward
    return Played(returns, steps, success, since)
