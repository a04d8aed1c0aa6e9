"""Stepping many states at once, natively or by looping over a plain simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators import contract
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Action, Actions, Observation, Observations
from cil_runtime.spaces.arrays import Columns


@dataclass(frozen=True)
class Outcomes(Columns):
    """The end of one decision in each row `[N]`. The values of inactive rows mean nothing."""

    observation: Observations
    reward: NDArray[np.float64]
    success: NDArray[np.bool_]
    """All false where the simulator has no such signal."""
    terminated: NDArray[np.bool_]
    steps: NDArray[np.int64]


class BatchSimulator(Protocol):
    """Rows of simulations of one task. A row's outcome never depends on the other rows."""

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        """Start a row from each snapshot, which is of the scene that has its seed."""

    def step(self, actions: Actions, active: NDArray[np.bool_]) -> Outcomes:
        """Play one decision in each active row, of which there is at least one."""

    def expert(self) -> Actions | None:
        """The expert's action in each row, or None if there is no expert."""

    def snapshots(self) -> list[bytes]:
        """Each row's state, in the form that the plain simulator restores."""


@runtime_checkable
class OffersBatch(Protocol):
    """Optional, on a simulator: for one that can play several scenes side by side."""

    def batch(self) -> BatchSimulator | None:
        """Its batched form, or None if these options have none."""


def native_batch(simulator: Simulator) -> BatchSimulator | None:
    """The simulator's batch, if that does more than loop over it."""
    batch = simulator.batch() if isinstance(simulator, OffersBatch) else None
    return None if isinstance(batch, LoopedBatch) else batch


def checked_step(batch: BatchSimulator, actions: Actions, active: NDArray[np.bool_]) -> Outcomes:
    """Each inactive row gets an active one's values, so that all are fit for a policy."""
    outcomes = batch.step(actions, active)[
        np.where(active, np.arange(len(active)), active.argmax())
    ]
    seen = outcomes.observation
    if not np.isfinite(outcomes.reward.sum() + seen.features.sum() + seen.bodies.sum()):
        raise ValueError("the simulator gave a reward or an observation that isn't finite")
    return outcomes


class LoopedBatch:
    """A `BatchSimulator` that takes one plain simulator from row to row.

    Entering a row of another scene costs a `reset`. A caller that has reset the simulator itself,
    and will load rows of that scene only, names it as `scene` to spare them all.
    """

    def __init__(self, simulator: Simulator, scene: tuple[str, int] | None = None) -> None:
        self._simulator = simulator
        self._stays_in = scene
        self._scene = scene
        self._scenes: list[tuple[str, int]] = []
        self._states: list[bytes] = []
        self._row: int | None = None
        self._stepped = False

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        self._scenes, self._states = [(task, seed) for seed in seeds], list(states)
        self._scene, self._row, self._stepped = self._stays_in, None, False

    def step(self, actions: Actions, active: NDArray[np.bool_]) -> Outcomes:
        rows = np.flatnonzero(active)
        played = []
        for row in rows.tolist():
            self._enter(row)
            played.append(self._simulator.step(actions.one(row)))
            self._stepped = True
        # An inactive row borrows an active one's values.
        source = np.zeros(len(active), np.int64)
        source[rows] = np.arange(len(rows))
        seen: list[Observation] = [each.observation for each in played]
        return Outcomes(
            contract.stack_observations(seen, self._simulator.schema)[source],
            np.array([each.reward for each in played], np.float64)[source],
            np.array([bool(each.success) for each in played])[source],
            np.array([each.terminated for each in played], bool)[source],
            np.array([each.steps for each in played], np.int64)[source],
        )

    def expert(self) -> Actions | None:
        actions: list[Action | None] = []
        for row in range(len(self._states)):
            self._enter(row)
            actions.append(self._simulator.expert())
        return contract.stack_experts(actions, self._simulator.action_spec)

    def snapshots(self) -> list[bytes]:
        self._keep_state()
        return list(self._states)

    def _enter(self, row: int) -> None:
        if row == self._row:
            return
        self._keep_state()
        if self._scenes[row] != self._scene:
            self._simulator.reset(*self._scenes[row])
        self._simulator.restore(self._states[row])
        self._scene, self._row = self._scenes[row], row

    def _keep_state(self) -> None:
        if self._row is not None and self._stepped:
            self._states[self._row] = self._simulator.snapshot()
        self._stepped = False
