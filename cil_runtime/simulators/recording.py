"""A scene as it was played straight through, which resets and restores must give again."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Observation

_Values = dict[str, Any]
ROUNDING = 1e-12


class Fault(Exception):
    """A promise that a simulator broke."""


class Decision(NamedTuple):
    state: bytes
    action: Action
    values: _Values


class Recording(NamedTuple):
    task: str
    seed: int
    start: _Values
    decisions: list[Decision]


def require_same_start(simulator: Simulator, recording: Recording) -> None:
    seen = named_observation(simulator, simulator.reset(recording.task, recording.seed))
    _compare(recording.start, seen, "after a reset with the same seed, ")


def require_same_restores(simulator: Simulator, recording: Recording, horizon: int) -> None:
    """Play `horizon` decisions from each snapshot, in the scene last `reset`."""
    # Backwards, so that whatever a snapshot omits is left at a value from another frame.
    for frame in reversed(range(len(recording.decisions))):
        simulator.restore(recording.decisions[frame].state)
        where = f"after restoring frame {frame} of seed {recording.seed}"
        require_same_decisions(simulator, recording.decisions[frame : frame + horizon], where)


def require_same_decisions(simulator: Simulator, decisions: Sequence[Decision], where: str) -> None:
    for count, decision in enumerate(decisions, 1):
        advice = plain(simulator.expert())
        values = named_decision(simulator, advice, simulator.step(decision.action))
        _compare(decision.values, values, f"{where}, at decision {count}, ")


def plain(action: Action | None) -> object:
    """A copy that can be compared and printed."""
    return action and (action.kind, action.duration, action.coordinates.tolist())


def named_observation(simulator: Simulator, observation: Observation) -> _Values:
    schema = simulator.schema
    features = zip(schema.features, observation.features.tolist(), strict=True)
    return {
        **{f"the feature {name!r}": value for name, value in features},
        "the number of bodies": len(observation.bodies),
        **{
            f"{name!r} of body {index}": value
            for index, body in enumerate(observation.bodies.tolist())
            for name, value in zip(schema.body_features, body, strict=True)
        },
    }


def named_decision(simulator: Simulator, advice: object, outcome: Outcome) -> _Values:
    """Everything that a dataset keeps of one decision, under names that a message can use."""
    others = ("success", "terminated", "truncated", "diverged", "steps")
    return {
        **named_observation(simulator, outcome.observation),
        "the expert's action": advice,
        "the reward": outcome.reward,
        **{name: getattr(outcome, name) for name in others},
        "the next snapshot": simulator.snapshot(),
    }


def same_reward(one: float, other: float) -> bool:
    """To float64's rounding: PushT, for one, adds up its reward in the order of a set."""
    return math.isclose(one, other, rel_tol=ROUNDING, abs_tol=ROUNDING)


def _compare(first: _Values, again: _Values, where: str) -> None:
    for name, value in first.items():
        # NaN differs from itself, but is a fault of another kind.
        if (now := again.get(name)) != value and repr(now) != repr(value):
            if name == "the reward" and same_reward(value, again[name]):
                continue
            change = "differs" if isinstance(value, bytes) else f"is {now}, not {value}"
            raise Fault(f"{where}{name} {change}")
