"""A base class for an environment that steps many worlds at once, in NumPy or torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cil_runtime.simulators import contract
from cil_runtime.simulators.core import Batch, Outcomes, States, as_objects
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import Declared, parse_options
from cil_runtime.simulators.protocol import NO_BODIES, Outcome
from cil_runtime.spaces import (
    Action,
    ActionKind,
    Actions,
    ActionSpec,
    Observation,
    Observations,
    ObservationSchema,
)


class ArrayStep(NamedTuple):
    """One step of `N` worlds. The last two may also be one value for all."""

    state: Any
    observation: Any
    reward: Any
    terminated: Any = False
    success: Any = False


class ArraySimulator(Declared, ABC):
    """Set `action_range` or `choices`, and write `reset_worlds` and `step_worlds`.

    A world's state is one row of an array, and must hold all that its future depends on.
    """

    revision: ClassVar[int] = 1
    """Raise it whenever a change to the code alters outcomes."""
    action_range: tuple[ArrayLike, ArrayLike] | None = None
    """The lowest and the highest action, each `[A]`."""
    choices: int | None = None
    """Or the number of discrete actions."""
    max_steps: int = 200
    success_reward: float | None = None
    """With a success signal: what each step scores from success on, above any reward."""
    worlds: int | None = None
    """Set it if each call must have exactly so many rows."""
    device: str | None = None
    """Set it to be given torch tensors on that device, in place of NumPy's arrays."""
    repeats: bool = True
    """Whether the same step always gives the same bits. On a GPU it may not."""
    restoring = "state: a row of an array"

    @abstractmethod
    def reset_worlds(self, task: str, seeds: Sequence[int]) -> tuple[Any, Any]:
        """States `[N, ...]` and observations `[N, ...]`. Each follows from its own seed alone."""

    @abstractmethod
    def step_worlds(self, task: str, states: Any, actions: Any) -> ArrayStep:
        """One step from each state. A world that ends must not be reset."""

    def expert_actions(self, task: str, states: Any) -> Any:
        """Optional: an expert's action in each state."""
        return None

    def __init__(self, options: Mapping[str, Any]) -> None:
        """Call it last in a subclass's own, since it resets a world to learn its shapes."""
        self.options: Any = parse_options(self.options_type, options)
        self.version = str(self.revision)
        if (self.action_range is None) == (self.choices is None):
            raise ValueError("set either action_range or choices")
        self._state, seen = self._start(self.task_names[0], [0])
        self._task, width = self.task_names[0], seen.features.shape[1]
        self.schema = ObservationSchema(features=tuple(f"observation[{n}]" for n in range(width)))
        parts = {"observation": width}
        if self.action_range is None:
            middle = np.arange(self.choices or 0)[:, None]
            kinds = [ActionKind(name=f"action_{n}") for n in range(len(middle))]
            reach = np.zeros((0, 1))
            self._layout = NativeLayout(parts, middle, reach, action_shape=(), whole_numbers=True)
        else:
            low, high = np.array(self.action_range, float).reshape(2, -1)
            if not (np.isfinite(high - low).all() and (low < high).all()):
                raise ValueError(f"action_range must be finite and rising, not {self.action_range}")
            controls = tuple(f"control_{n}" for n in range(len(low)))
            kinds = [ActionKind(name="control", coordinates=controls)]
            self._layout = NativeLayout.continuous(parts, low, high)
        self.action_spec = ActionSpec(kinds=tuple(kinds))

    def core_batch(self, *, exact: bool) -> Batch:
        return _Worlds(self)

    def reset(self, task: str, seed: int) -> Observation:
        self._task, (self._state, seen) = task, self._start(task, [seed])
        return seen.one(0)

    def step(self, action: Action) -> Outcome:
        self._state, played = self._play(self._task, self._state, Actions.of([action]))
        success = None if self.success_reward is None else bool(played.success[0])
        reward, ended, diverged = played.reward[0], played.terminated[0], played.diverged[0]
        seen = played.observation.one(0)
        return Outcome(seen, float(reward), success, bool(ended), diverged=bool(diverged))

    def snapshot(self) -> bytes:
        return self._state.tobytes()

    def restore(self, state: bytes) -> None:
        self._state = self._rows_of([state])

    def expert(self) -> Action | None:
        actions = self._advice(self._task, self._state)
        return actions.one(0) if actions else None

    def from_native(self, task: str, observation: Any) -> Observation:
        return Observation(_numpy(observation).astype(np.float32).ravel(), NO_BODIES)

    def to_native(self, action: Action) -> Any:
        return self._layout.natives_of(Actions.of([action]))[0]

    def native_layout(self) -> NativeLayout:
        return self._layout

    def _rows_of(self, snapshots: Sequence[bytes]) -> NDArray[Any]:
        rows = np.frombuffer(bytearray().join(snapshots), self._state.dtype)
        return rows.reshape(len(snapshots), *self._state.shape[1:])

    def _start(self, task: str, seeds: Sequence[int]) -> tuple[NDArray[Any], Observations]:
        def begin(rows: Any) -> Any:
            return self.reset_worlds(task, rows.tolist())

        states, seen = self._in_chunks(begin, np.array(seeds, np.int64))
        return states, _observations(seen)

    def _play(self, task: str, states: Any, actions: Actions) -> tuple[NDArray[Any], Outcomes]:
        def step(*rows: Any) -> Any:
            return ArrayStep(*self.step_worlds(task, *rows))

        after, seen, *others = self._in_chunks(step, states, self._layout.natives_of(actions))
        if (after.dtype, after.shape) != (states.dtype, states.shape):
            forms = f"{states.dtype}{list(states.shape)} into {after.dtype}{list(after.shape)}"
            raise ValueError(f"step_worlds() turned states of {forms}")
        reward, ended, success = (each.reshape(len(states)) for each in others)
        if success.any() and self.success_reward is None:
            raise ValueError("step_worlds() signals success, so set success_reward")
        observation, width = _observations(seen), len(self.schema.features)
        if (found := observation.features.shape[1]) != width:
            raise ValueError(f"an observation has {found} numbers, and at first {width}")
        # One world's physics may fail while the rest go on.
        diverged = ~np.isfinite(after.reshape(len(after), -1)).all(1)
        after[diverged], observation.features[diverged], reward[diverged] = states[diverged], 0, 0
        steps, flags = np.ones(len(after), np.int64), (success.astype(bool), ended.astype(bool))
        return after, Outcomes(observation, reward.astype(float), *flags, steps, diverged=diverged)

    def _advice(self, task: str, states: NDArray[Any]) -> Actions | None:
        if type(self).expert_actions is ArraySimulator.expert_actions:
            return None
        [natives] = self._in_chunks(lambda rows: [self.expert_actions(task, rows)], states)
        actions = self._layout.actions_of(natives.reshape(len(states), -1))
        actions = replace(actions, coordinates=actions.coordinates.clip(-1, 1))
        if not contract.actions_are_sound(actions, self.action_spec):
            raise ValueError("expert_actions() gave what is not an action")
        return actions

    def _in_chunks(self, function: Any, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        """Its results for all rows. It is given copies, and a short chunk repeats its last row."""
        count = len(columns[0])
        size, chunks = self.worlds or count, []
        for start in range(0, count, size):
            rows = np.arange(start, start + size).clip(max=count - 1)
            results = list(map(_numpy, function(*(self._given(each[rows]) for each in columns))))
            if wrong := [each.shape for each in results if each.ndim and len(each) != size]:
                raise ValueError(f"it gave an array of shape {wrong[0]} for {size} worlds")
            chunks.append([each if each.ndim else np.full(size, each) for each in results])
        return [np.concatenate(parts)[:count] for parts in zip(*chunks, strict=True)]

    def _given(self, rows: NDArray[Any]) -> Any:
        if self.device is None:
            return rows
        import torch

        return torch.as_tensor(rows, device=self.device)


class _Worlds(Batch):
    simulator: ArraySimulator

    def __init__(self, simulator: ArraySimulator) -> None:
        super().__init__(simulator)
        if not simulator.repeats:
            self.check_every = None

    def reset(self, task: str, seeds: Sequence[int]) -> tuple[States, Observations]:
        data, seen = self.simulator._start(task, seeds)
        if not np.isfinite(seen.features).all():
            raise ValueError("reset_worlds() gave NaN or infinity in an observation")
        return self._states(task, seeds, data), seen

    def restore(self, task: str, seeds: Sequence[int], snapshots: Sequence[bytes]) -> States:
        return self._states(task, seeds, self.simulator._rows_of(snapshots))

    def snapshots(self, states: States) -> list[bytes]:
        return [row.tobytes() for row in states.data]

    def _capture(self) -> Any:
        return self.simulator._state[0]

    def _advance(self, states: States, actions: Actions) -> tuple[States, Outcomes]:
        data, outcomes = self.simulator._play(states.task[0], states.data, actions)
        expert = self.simulator._advice(states.task[0], data)
        return replace(states, data=data, expert=expert), outcomes

    def _states(self, task: str, seeds: Sequence[int], data: NDArray[Any]) -> States:
        left = np.full(len(seeds), self.simulator.max_steps)
        tasks, expert = as_objects([task] * len(seeds)), self.simulator._advice(task, data)
        return States(tasks, np.array(seeds, np.int64), left, data, expert)


def _numpy(values: Any) -> NDArray[Any]:
    """A copy, since an environment may reuse its arrays."""
    return np.array(values.numpy(force=True) if hasattr(values, "detach") else values)


def _observations(rows: NDArray[Any]) -> Observations:
    return Observations.of_features(rows.reshape(len(rows), -1).astype(np.float32))
