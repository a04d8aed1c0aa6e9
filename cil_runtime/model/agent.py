"""A policy in the terms of the environment that its simulator is made from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.model.protocol import State
from cil_runtime.simulators import contract
from cil_runtime.simulators.native import Translator
from cil_runtime.spaces import Actions, Observation, Observations, Views


class _Policy(Protocol):
    @property
    def cameras(self) -> Sequence[CameraRecipe]: ...
    def create_translator(self, task: str) -> Translator: ...
    def initial_state(self, n: int = 1) -> State: ...
    def act_batch(
        self, task: str, seen: Observations, state: State, rngs: Sequence[Generator] | None = None
    ) -> tuple[Actions, State]: ...
    def value_batch(self, task: str, seen: Observations, state: State) -> NDArray[np.float32]: ...


class Episodes(NamedTuple):
    """Where each of `N` episodes stands: the policy's memory, and the action that it is holding."""

    memory: State
    actions: Actions | None
    steps_left: NDArray[np.int64]


class Agent:
    """Each method takes one observation, or a batch of them as a vector environment gives it.

    An action is repeated for as many steps as the policy held it in training, so ask at every step.
    """

    def __init__(self, policy: _Policy, task: str) -> None:
        translator: Any = policy.create_translator(task)
        if not (hasattr(translator, "from_native") and hasattr(translator, "to_native")):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"the simulator of {task!r} has no from_native and to_native, so there is no "
                "environment for an agent; call policy.act on the simulator's own observations",
            )
        self._policy, self._task, self._translator = policy, task, translator
        self._durations, self._rng = (
            np.array(translator.action_spec.durations),
            np.random.default_rng(),
        )
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far. Call it whenever the environment is reset."""
        self._episodes: Episodes | None = None

    def act(
        self,
        observation: Any,
        images: Mapping[str, Any] | None = None,
        instruction: str | None = None,
    ) -> Any:
        """The environment's own action: the most likely one.

        A policy that was trained with them also takes each camera's picture, and a sentence.
        """
        seen, batched = self._translate(observation, images, instruction)
        self._episodes = self._step(seen, self._episodes, None)
        return self._native(self._episodes, batched)

    def predict(
        self,
        observation: Any,
        state: Episodes | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, Episodes]:
        """As in Stable-Baselines3: the action, and the state to pass with the next observation."""
        seen, batched = self._translate(observation)
        if state and episode_start is not None:
            begun = np.ravel(episode_start).astype(bool)
            memory = _where(begun, self._policy.initial_state(len(begun)), state.memory)
            state = Episodes(memory, state.actions, state.steps_left * ~begun)
        state = self._step(seen, state, None if deterministic else [self._rng] * len(seen.features))
        return self._native(state, batched), state

    def value(self, observation: Any) -> Any:
        """The discounted return that the critic expects, as if the episode began here."""
        seen, batched = self._translate(observation)
        memory = self._policy.initial_state(len(seen.features))
        values = self._policy.value_batch(self._task, seen, memory)[:, 0]
        return values if batched else float(values[0])

    def _step(
        self, seen: Observations, at: Episodes | None, rngs: Sequence[Generator] | None
    ) -> Episodes:
        count = len(seen.features)
        at = at or Episodes(self._policy.initial_state(count), None, np.zeros(count, np.int64))
        if len(at.steps_left) != count:
            message = (
                f"{len(at.steps_left)} episode(s) are under way, and this is a batch of {count}"
            )
            raise CilError(Reason.SCHEMA_MISMATCH, f"{message}; reset the agent first")
        if not (due := at.steps_left == 0).any():
            return at._replace(steps_left=at.steps_left - 1)
        actions, memory = self._policy.act_batch(self._task, seen, at.memory, rngs)
        if at.actions and not due.all():
            actions[~due], memory = at.actions[~due], _where(due, memory, at.memory)
        return Episodes(
            memory, actions, np.where(due, self._durations[actions.duration], at.steps_left) - 1
        )

    def _native(self, at: Episodes, batched: bool) -> Any:
        assert at.actions
        natives = [self._translator.to_native(at.actions.one(n)) for n in range(len(at.steps_left))]
        return _stacked(natives) if batched else natives[0]

    def _translate(
        self,
        observation: Any,
        images: Mapping[str, Any] | None = None,
        instruction: str | None = None,
    ) -> tuple[Views, bool]:
        """Also whether it is a batch."""
        translator, schema = self._translator, self._translator.schema
        try:
            batch = getattr(translator, "unbatched", self._unbatched)(observation)
            rows = [self._one(each) for each in batch or [observation]]
        except (ValueError, TypeError, LookupError) as error:
            raise CilError(
                Reason.SCHEMA_MISMATCH, f"this isn't an observation of {self._task}: {error}"
            ) from error
        seen = Observations.of(rows, schema)
        pictures = {k: np.asarray(v if batch else [v]) for k, v in (images or {}).items()}
        if (cameras := self._policy.cameras) and hasattr(translator, "pictures"):
            own = [translator.pictures(each, cameras) for each in batch or [observation]]
            pictures = {name: np.stack([each[name] for each in own]) for name in own[0]} | pictures
        said = np.full(len(rows), instruction, object)
        return Views(seen.features, seen.bodies, seen.mask, pictures, said), bool(batch)

    def _one(self, observation: Any) -> Observation:
        seen: Observation = self._translator.from_native(self._task, observation)
        contract.require(contract.observation_faults(seen, self._translator.schema))
        return seen

    def _unbatched(self, observation: Any) -> list[Any] | None:
        """With no space to go by, an array is a batch if it isn't one observation."""
        if not isinstance(observation, np.ndarray) or observation.ndim < 2:
            return None
        try:
            self._one(observation)
        except (ValueError, TypeError, LookupError):
            return list(observation)
        return None


def _stacked(natives: list[Any]) -> Any:
    if isinstance(natives[0], Mapping):
        return {key: _stacked([each[key] for each in natives]) for key in natives[0]}
    if isinstance(natives[0], tuple):
        return tuple(_stacked(list(part)) for part in zip(*natives, strict=True))
    return np.stack(natives)


def _where(rows: NDArray[np.bool_], chosen: State, others: State) -> State:
    def mixed(ours: Any, theirs: Any) -> Any:
        if isinstance(ours, np.ndarray):
            return np.where(rows, ours, theirs)
        return torch.where(torch.from_numpy(rows).view(-1, *[1] * (ours.dim() - 1)), ours, theirs)

    return {name: mixed(each, others[name]) for name, each in chosen.items()}
