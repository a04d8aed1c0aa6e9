"""Plays many candidates and their continuations at once, and adds up what each earns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators import contract
from cil_runtime.simulators.batch import BatchSimulator, Outcomes, checked_step
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observations

if TYPE_CHECKING:
    from cil_runtime.model import Policy, State
    from cil_runtime.model.senses.viewer import Viewer


@dataclass
class BatchDriver:
    """The driving policy partway through `N` episodes."""

    policy: "Policy"
    task: str
    state: "State"
    viewer: "Viewer"

    def on(self, batch: BatchSimulator, seen: Observations, active: NDArray[np.bool_]) -> Actions:
        """Act in the batch's present states."""
        return self(self.viewer.from_batch(batch, seen, active))

    def __call__(self, seen: Observations) -> Actions:
        actions, self.state = self.policy.act_batch(self.task, seen, self.state)
        return actions

    def rows(self, index: Any) -> "BatchDriver":
        """A driver that goes on from some of the episodes, and leaves this one as it is."""
        state = {name: rows[index] for name, rows in self.state.items()}
        return BatchDriver(self.policy, self.task, state, self.viewer.rows(index))

    def values(self, seen: Observations) -> NDArray[np.float64]:
        """The return that the critic expects from here on, or zero if it has learned none."""
        if self.policy.config.discount is None or not hasattr(self.policy.network, "values"):
            return np.zeros(len(seen.features))
        values = self.policy.value_batch(self.task, seen, self.state)[:, 0].astype(np.float64)
        if not np.isfinite(values).all():
            raise ValueError("the policy's critic gave a value that isn't finite")
        return values


class Rollouts(NamedTuple):
    """Each row's first decision, and its totals with the continuation."""

    first: Outcomes
    states: list[bytes]
    """After the first decision."""
    next_expert: Actions | None
    total: NDArray[np.float64]
    success: NDArray[np.bool_]
    steps: NDArray[np.int64]


def play_rollouts(
    batch: BatchSimulator,
    simulator: Simulator,
    recipe: DatasetRecipe,
    actions: Actions,
    active: NDArray[np.bool_],
    continued: NDArray[np.bool_],
    then: BatchDriver | Actions,
    teacher: BatchDriver | None = None,
) -> Rollouts:
    """Play the `active` rows of a loaded batch once, and the `continued` ones to their end.

    `then` is the policy that plays the continuation, or else what is done where there is no expert.
    Success earns its reward for the rest of the branch, or with a discount, for ever. A teacher
    takes the expert's place.
    """
    driver, idle = (then, actions) if isinstance(then, BatchDriver) else (None, then)
    first = outcomes = checked_step(batch, actions, active)
    states = batch.snapshots()

    def advice(rows: NDArray[np.bool_]) -> Actions | None:
        return teacher.on(batch, outcomes.observation, rows) if teacher else batch.expert()

    next_expert = advice(active & continued)
    if next_expert and not contract.actions_are_sound(next_expert[active], simulator.action_spec):
        raise ValueError("an expert's action doesn't fit the action spec")
    total, steps = np.zeros(len(active)), first.steps * active
    success, going = np.zeros(len(active), bool), active & continued
    discount, weight = recipe.discount or 1.0, 1.0
    for remaining in range(recipe.continuation, -1, -1):
        won = going & outcomes.success
        decisions = 1 / (1 - discount) if recipe.discount else remaining + 1
        earned = np.where(won, (simulator.success_reward or 0.0) * decisions, outcomes.reward)
        total += weight * np.where(going, earned, 0)
        weight *= discount
        success |= won
        going = going & ~won & ~outcomes.terminated
        if not remaining or not going.any():
            break
        if driver:
            actions = driver.on(batch, outcomes.observation, going)
        elif next_expert:
            actions = next_expert if outcomes is first else advice(going) or actions
        else:
            actions = idle
        outcomes = checked_step(batch, actions, going)
        steps += outcomes.steps * going
    if driver and recipe.discount and going.any():
        seen = outcomes.observation
        seen = driver.viewer.from_batch(batch, seen, going) if driver.policy.critic_sees else seen
        total += weight * np.where(going, driver.values(seen), 0)
    return Rollouts(first, states, next_expert, total, success, steps)


class Reordered:
    """A batch whose rows are played in another order, which must change nothing."""

    def __init__(self, batch: BatchSimulator, order: NDArray[np.int64]) -> None:
        self._batch, self._order, self._back = batch, order, np.argsort(order)

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        self._batch.load(task, [seeds[n] for n in self._order], [states[n] for n in self._order])

    def step(self, actions: Actions, active: NDArray[np.bool_]) -> Outcomes:
        return self._batch.step(actions[self._order], active[self._order])[self._back]

    def expert(self) -> Actions | None:
        actions = self._batch.expert()
        return actions and actions[self._back]

    def snapshots(self) -> list[bytes]:
        states = self._batch.snapshots()
        return [states[n] for n in self._back]
