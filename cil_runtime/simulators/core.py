"""A simulator as functions of arrays of states. The caller holds them, so branching is indexing."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators import contract
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns
from cil_runtime.spaces.flat import observation_names

Flags = NDArray[np.bool_]

# A call costs about as much as this many rows of a quick simulator.
_CALL_ROWS = 4


def times_to_hold(seconds: float | None) -> int:
    """How often an action that takes this long is repeated, to last for about 0.035 s.

    A much shorter decision changes too little for its branches to be told apart.
    """
    return max(round(0.035 / seconds), 1) if seconds else 1


@dataclass(frozen=True)
class States(Columns):
    """`N` moments in scenes of one task. They mean something only to the batch that made them."""

    task: NDArray[np.object_]
    seed: NDArray[np.int64]
    left: NDArray[np.int64]
    """Steps until the episode's time is up."""
    data: NDArray[Any]
    expert: Actions | None
    """What the expert would do in each, if there is one."""


@dataclass(frozen=True)
class Outcomes(Columns):
    """The end of one decision in each of `N` rows."""

    observation: Observations
    reward: NDArray[np.float64]
    success: Flags
    """All false where the simulator has no such signal."""
    terminated: Flags
    steps: NDArray[np.int64]
    truncated: Flags = None  # type: ignore[assignment]
    """The episode was cut short, by its time limit or by the environment. Unset, none was."""
    diverged: Flags = None  # type: ignore[assignment]
    """The physics failed, so the row's other values mean nothing. Unset, none did."""

    def __post_init__(self) -> None:
        for name in ("truncated", "diverged"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.zeros_like(self.terminated))

    @property
    def ended(self) -> Flags:
        return self.terminated | self.truncated | self.diverged


class Batch(ABC):
    """A row's outcome depends only on its own state and action. No row is stepped past its end."""

    interleaves = True
    """Whether rows of different scenes can be mixed without the cost of a reset."""
    branches_freely = True
    """Whether a state can be played twice at about the cost of two steps."""
    remedy = "Run cil check-simulator on it"
    """What to do about an incomplete snapshot."""
    check_every: int | None = 512
    """The rows between two checks of its restores, each of which is a call with two rows."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self._rows_played, self._next_check = 0, 32

    @abstractmethod
    def _capture(self) -> Any:
        """The plain simulator's present state, as a row of `States.data`."""

    @abstractmethod
    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        """One decision in each row. It may leave `left` and the time limit to `step`."""

    @abstractmethod
    def snapshots(self, states: States) -> list[bytes]:
        """Each state in the form that is stored, and that the plain simulator restores."""

    def visit(self, states: States, row: int) -> Simulator:
        """The plain simulator in one of the states, to draw it or to ask it something."""
        self.simulator.reset(states.task[row], int(states.seed[row]))
        self.simulator.restore(self.snapshots(states[row : row + 1])[0])
        return self.simulator

    def reset(self, task: str, seeds: Sequence[int]) -> tuple[States, Observations]:
        begun: dict[int, tuple[States, Observations]] = {}
        for seed in dict.fromkeys(seeds):
            observation, schema = self._begin(task, seed), self.simulator.schema
            contract.require(contract.observation_faults(observation, schema))
            seen = Observations.of([observation], schema)
            begun[seed] = self._present(task, seed), seen
        states, views = zip(*map(begun.__getitem__, seeds), strict=True)
        return States.join(states), Observations.join(views)

    def restore(self, task: str, seeds: Sequence[int], snapshots: Sequence[bytes]) -> States:
        """A snapshot doesn't say how much time is left, so these have a whole episode's."""
        rows = {}
        for seed in dict.fromkeys(seeds):
            self._return_to(task, seed)
            for row in np.flatnonzero(np.equal(seeds, seed)).tolist():
                self.simulator.restore(snapshots[row])
                rows[row] = self._present(task, seed)
        return States.join([rows[row] for row in range(len(seeds))])

    def step(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        after, outcomes = self._advance(states, actions)
        seen, left = outcomes.observation, states.left - outcomes.steps
        if not np.isfinite(outcomes.reward.sum() + seen.features.sum() + seen.bodies.sum()):
            raise ValueError("the simulator gave NaN or infinity in a reward or an observation")
        sane = ~outcomes.diverged
        terminated = outcomes.terminated & sane
        after = replace(after, left=left)
        self._rows_played += len(left) + _CALL_ROWS
        if self.check_every and self._rows_played >= self._next_check:
            self._check_restore(after, actions, ~(outcomes.ended | outcomes.success) & (left > 0))
        return after, replace(
            outcomes,
            # A plug-in's decision can't be cut short, so it may overrun the limit.
            success=outcomes.success & sane & (left >= 0),
            terminated=terminated,
            truncated=(outcomes.truncated | (left <= 0)) & sane & ~terminated,
        )

    def _check_restore(self, states: States, actions: Actions, going: Flags) -> None:
        """Play the newest state twice. What its snapshot omits, the first play has changed."""
        if not (twice := np.flatnonzero(going)[-1:].repeat(2)).size:
            return
        # Sooner at first, so that a small job is checked too.
        self._next_check = self._rows_played + min(self._rows_played, self.check_every or 0)
        _, played = self._advance(states[twice], actions[twice])
        schema, seen = self.simulator.schema, played.observation
        values = np.column_stack([played.reward, played.ended, seen.features])
        values = np.column_stack([values, seen.bodies.reshape(2, -1)])
        unlike = np.abs(values[0] - values[1]) > 1e-4 * np.abs(values[0]) + 1e-7
        if unlike.any() and not played.diverged.all():
            names, at = ["the reward", "the ending", *observation_names(schema)], unlike.argmax()
            raise ValueError(
                f"its snapshot is incomplete: from one state of seed {states.seed[twice[0]]}, the "
                f"same action gave {names[at]} as {values[0, at]:.6g}, and then as "
                f"{values[1, at]:.6g}. {self.remedy}"
            )

    def _begin(self, task: str, seed: int) -> Any:
        return self.simulator.reset(task, seed)

    def _return_to(self, task: str, seed: int) -> None:
        """Make the plain simulator ready to restore a snapshot of this scene."""
        self._begin(task, seed)

    def _present(self, task: str, seed: int) -> States:
        """One row. It is a copy, since the simulator may reuse its arrays."""
        data, simulator = self._capture(), self.simulator
        return States(
            as_objects([task]),
            np.array([seed], np.int64),
            np.array([simulator.max_steps]),
            data[None] if isinstance(data, np.ndarray) else as_objects([data]),
            contract.stack_experts([simulator.expert()], simulator.action_spec),
        )


def as_objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """One entry for each value, whatever it holds."""
    return np.fromiter(values, object, len(values))
