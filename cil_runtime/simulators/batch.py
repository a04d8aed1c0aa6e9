"""The adapter that puts a plug-in, with or without a `batch()` of its own, behind the core."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from cil_runtime.simulators import contract
from cil_runtime.simulators.core import Batch, Flags, Outcomes, States, as_objects
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Actions, Observation, ObservationSchema


class BatchSimulator(Protocol):
    """What a plug-in's `batch()` returns: rows of one task, each independent of the others."""

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        """Start a row from each snapshot, which is of the scene that has its seed."""

    def step(self, actions: Actions, active: Flags) -> Outcomes:
        """Play one decision in each active row, of which there is at least one."""

    def expert(self) -> Actions | None:
        """The expert's action in each row, or None if there is no expert."""

    def snapshots(self) -> list[bytes]:
        """Each row's state, in the form that the plain simulator restores."""


class LoopedBatch:
    """A `BatchSimulator` that takes one plain simulator from row to row.

    Entering a row of another scene costs a `reset`.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.scene: tuple[str, int] | None = None
        """The one that the simulator is in. Set it after resetting the simulator yourself."""
        self.live: bytes | None = None
        """The snapshot that the simulator is at, which needs no restoring."""
        self._checked = False
        self.load("", [], [])

    def load(self, task: str, seeds: Sequence[int], states: Sequence[bytes]) -> None:
        self._scenes, self._states = [(task, seed) for seed in seeds], list(states)
        self._experts: dict[int, Action | None] = {}

    def step(self, actions: Actions, active: Flags) -> Outcomes:
        played = [self._play(row, actions.one(row)) for row in np.flatnonzero(active).tolist()]
        # An inactive row borrows an active one's values.
        return stack_outcomes(played, self._simulator.schema)[np.cumsum(active) - 1]

    def expert(self) -> Actions | None:
        rows = range(len(self._states))
        for row in set(rows) - set(self._experts):
            self._experts[row] = deepcopy(self.enter(row).expert())
        answers = [self._experts[row] for row in rows]
        return contract.stack_experts(answers, self._simulator.action_spec)

    def snapshots(self) -> list[bytes]:
        return list(self._states)

    def enter(self, row: int) -> Simulator:
        if self._scenes[row] != self.scene:
            self.scene, self.live = self._scenes[row], None
            self._simulator.reset(*self.scene)
        if self._states[row] is not self.live:
            self.live = self._states[row]
            self._simulator.restore(self.live)
        return self._simulator

    def _play(self, row: int, action: Action) -> Outcome:
        """Arrays are copied at once, since the next row may reuse them."""
        simulator, self.live = self.enter(row), None
        outcome = simulator.step(action)
        if not self._checked:
            contract.require(contract.outcome_faults(outcome, simulator))
            self._checked = True
        seen = outcome.observation
        outcome = replace(
            outcome, observation=Observation(np.array(seen.features), np.array(seen.bodies))
        )
        expert = simulator.expert()
        self._experts[row] = expert and replace(expert, coordinates=np.array(expert.coordinates))
        self.live = self._states[row] = simulator.snapshot()
        return outcome


class PlugIn(Batch):
    """Its states are the plug-in's snapshots."""

    def __init__(self, simulator: Simulator, own: BatchSimulator | None = None) -> None:
        super().__init__(simulator)
        self.interleaves = own is not None
        self._loop = own if isinstance(own, LoopedBatch) else LoopedBatch(simulator)
        self._rows = own or self._loop

    def snapshots(self, states: States) -> list[bytes]:
        return list(states.data)

    def visit(self, states: States, row: int) -> Simulator:
        self._load(self._loop, states)
        simulator, self._loop.live = self._loop.enter(row), None
        return simulator

    def _begin(self, task: str, seed: int) -> Observation:
        self._loop.scene, self._loop.live = (task, seed), None
        return self.simulator.reset(task, seed)

    def _capture(self) -> bytes:
        state = self.simulator.snapshot()
        self.simulator.expert()
        if self.simulator.snapshot() != state:
            raise ValueError("expert() changed the simulator's state")
        self._loop.live = state
        return state

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        rows = self._rows
        self._load(rows, states)
        outcomes = rows.step(actions.map(np.copy), np.ones(len(states.seed), bool))
        data, expert = as_objects(rows.snapshots()), rows.expert()
        if rows is not self._loop:
            # The plug-in's own batch may reuse its arrays, and may have used the plain simulator.
            outcomes, expert, self._loop.scene = deepcopy(outcomes), deepcopy(expert), None
            if expert and not contract.actions_are_sound(expert, self.simulator.action_spec):
                raise ValueError("an expert's action doesn't fit the action spec")
        return replace(states, data=data, expert=expert), outcomes

    @staticmethod
    def _load(rows: BatchSimulator, states: States) -> None:
        rows.load(states.task[0], states.seed.tolist(), states.data.tolist())


def stack_outcomes(played: Sequence[Outcome], schema: ObservationSchema) -> Outcomes:
    return Outcomes(
        contract.stack_observations([each.observation for each in played], schema),
        np.array([each.reward for each in played], np.float64),
        np.array([bool(each.success) for each in played]),
        np.array([each.terminated for each in played], bool),
        np.array([each.steps for each in played], np.int64),
        np.array([each.truncated for each in played], bool),
        np.array([each.diverged for each in played], bool),
    )


def open_batch(simulator: Simulator, *, exact: bool = False) -> Batch:
    """The fastest batch that a simulator has. An `exact` one has the plain simulator's bits."""
    # Looked up on the class: a wrapper that forwards attributes has steps of its own.
    kind: Any = type(simulator)
    core = kind.core_batch(simulator, exact=exact) if hasattr(kind, "core_batch") else None
    if isinstance(core, Batch):
        return core
    own = kind.batch(simulator) if hasattr(kind, "batch") else None
    batch = PlugIn(simulator, own if isinstance(own, LoopedBatch) or not exact else None)
    if exact:
        # An evaluation doesn't branch, so it can score a plug-in that doesn't repeat itself.
        batch.check_every = None
    return batch
