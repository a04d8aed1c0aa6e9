"""What every kind of policy is turned into, and the kinds that need no other library."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cil_runtime.outside.environment import Environment
from cil_runtime.outside.memory import Constant
from cil_runtime.simulators.cameras import require_cameras

if TYPE_CHECKING:
    from cil_runtime.model import Policy


class Actor:
    """One episode of a policy. Its attributes are its memory."""

    hold = 1
    """For how many steps its last action is meant."""
    can_sample = False
    rng: np.random.Generator | None = None
    """Set while an actor that `can_sample` is to draw its actions, and not take the likeliest."""

    def reset(self) -> None:
        """Called once, at the start of the episode."""

    def act(self, environment: Environment) -> Any:
        """The environment's own action, for its present observation."""
        raise NotImplementedError

    def generators(self) -> list[np.random.Generator]:
        """Those that the policy holds itself."""
        return []


class Function(Actor):
    def __init__(self, act: Callable[[Any], Any]) -> None:
        self.function = act

    def act(self, environment: Environment) -> Any:
        return self.function(environment.native)


class Instance(Actor):
    def __init__(self, instance: Any) -> None:
        self.instance = instance

    def reset(self) -> None:
        if hasattr(self.instance, "reset"):
            self.instance.reset()

    def act(self, environment: Environment) -> Any:
        return self.instance.act(environment.native)

    def generators(self) -> list[np.random.Generator]:
        held = getattr(self.instance, "__dict__", {}).values()
        return [each for each in held if isinstance(each, np.random.Generator)]


@dataclass(frozen=True)
class _Frozen(Constant):
    policy: "Policy"


class Own(Actor):
    """One of cil's policies."""

    can_sample = True

    def __init__(self, policy: "Policy", environment: Environment) -> None:
        simulator = environment.simulator
        policy.check(simulator.schema, simulator.action_spec, [environment.task])
        require_cameras(simulator, policy.cameras, "the policy")
        self._frozen = _Frozen(policy)

    def reset(self) -> None:
        policy = self._frozen.policy
        # If the first action set it, it would pass for a memory.
        self._state, self.hold = policy.initial_state(), policy.config.action_spec.durations[0]

    def act(self, environment: Environment) -> Any:
        policy, task = self._frozen.policy, environment.task
        seen = replace(
            environment.observation,
            images={each.name: environment.picture(each) for each in policy.cameras},
            instruction=environment.instruction or policy.instruction(task, environment.seed),
        )
        action, self._state = policy.act(task, seen, self._state, self.rng)
        self.hold = environment.steps_of(action)
        return environment.to_native(action)
