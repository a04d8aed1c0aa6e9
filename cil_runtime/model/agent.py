"""A policy in the terms of the environment that its simulator is made from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.model.protocol import State
from cil_runtime.simulators import contract
from cil_runtime.simulators.native import Translator
from cil_runtime.spaces import Action, Observation


class _Policy(Protocol):
    def create_translator(self, task: str) -> Translator: ...
    def initial_state(self) -> State: ...
    def act(self, task: str, observation: Observation, state: State) -> tuple[Action, State]: ...


class Agent:
    """Plays one episode at a time. Call `act` at every step of the environment.

    It repeats each action for as many steps as the policy held it in training, and takes the most
    likely action at each decision.
    """

    def __init__(self, policy: _Policy, task: str) -> None:
        simulator = policy.create_translator(task)
        if not (hasattr(simulator, "from_native") and hasattr(simulator, "to_native")):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"the simulator of {task!r} has no from_native and to_native, so there is no "
                "environment for an agent; call policy.act on the simulator's own observations",
            )
        self._policy, self._task, self._translator = policy, task, simulator
        self._schema, self._durations = simulator.schema, simulator.action_spec.durations
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far. Call it whenever the environment is reset."""
        self._state = self._policy.initial_state()
        self._steps_left = 0

    def act(
        self,
        observation: Any,
        images: Mapping[str, Any] | None = None,
        instruction: str | None = None,
    ) -> Any:
        """The environment's own action, for one of its own observations.

        A policy that was trained with them also takes each camera's picture, and a sentence.
        """
        if not self._steps_left:
            seen = replace(self._translate(observation), images=images, instruction=instruction)
            self._action, self._state = self._policy.act(self._task, seen, self._state)
            self._steps_left = self._durations[self._action.duration]
        self._steps_left -= 1
        return self._translator.to_native(self._action)

    def _translate(self, observation: Any) -> Observation:
        try:
            seen: Observation = self._translator.from_native(self._task, observation)
            contract.require(contract.observation_faults(seen, self._schema))
        except (ValueError, TypeError, LookupError) as error:
            raise CilError(
                Reason.SCHEMA_MISMATCH, f"this isn't one observation of {self._task}: {error}"
            ) from error
        return seen
