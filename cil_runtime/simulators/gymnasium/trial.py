"""A short trial on starting, which checks both ways of restoring against straight play."""

from typing import Any, NamedTuple

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.core import Batch
from cil_runtime.simulators.objects import Unsupported
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Actions

_SCENES = 2
_DECISIONS = 8


class _Decision(NamedTuple):
    state: bytes
    action: Action
    outcome: Outcome
    result: dict[str, Any]


def incomplete_snapshot(name: str, cause: str) -> CilError:
    return CilError(
        Reason.INVALID_SETTINGS,
        f"cil can't take a complete snapshot of {name}: {cause}. Give it a simulator plug-in "
        "with a snapshot of its own: see docs/writing-a-simulator.md",
    )


def try_out(simulator: Simulator, rows: Batch, name: str) -> tuple[list[Outcome], bool]:
    """Play a few decisions, then again from their snapshots, and then as `rows`.

    Returns the outcomes seen, and whether the rows agree with them.
    """
    try:
        scenes = [_play(simulator, name, seed) for seed in range(_SCENES)]
        for seed, (start, decisions) in enumerate(scenes):
            if simulator.reset(name, seed).features.tobytes() != start:
                raise incomplete_snapshot(name, "two resets with one seed give different scenes")
            _replay(simulator, name, decisions)
    except Unsupported as error:
        raise incomplete_snapshot(name, str(error)) from error
    played = [decisions for _, decisions in scenes]
    return [each.outcome for scene in played for each in scene], _agree(rows, name, played)


def _agree(rows: Batch, name: str, scenes: list[list[_Decision]]) -> bool:
    """They don't if a reset leaves part of its scene where no snapshot reaches."""
    states, _ = rows.reset(name, range(len(scenes)))
    for decisions in zip(*scenes, strict=False):
        states, outcomes = rows.step(states, Actions.of([each.action for each in decisions]))
        for row, (_, _, expected, _) in enumerate(decisions):
            same = np.array_equal(outcomes.observation.features[row], expected.observation.features)
            if not same or outcomes.reward[row] != expected.reward:
                return False
        if outcomes.ended.any():
            break
    return True


def _play(simulator: Simulator, name: str, seed: int) -> tuple[bytes, list[_Decision]]:
    rng, spec = np.random.default_rng(seed), simulator.action_spec
    start = simulator.reset(name, seed).features.tobytes()
    decisions = []
    for _ in range(min(_DECISIONS, max(simulator.max_steps // spec.durations[0], 1))):
        coordinates = rng.uniform(-1, 1, spec.max_coordinates).astype(np.float32)
        state, action = (
            simulator.snapshot(),
            Action(int(rng.integers(len(spec.kinds))), 0, coordinates),
        )
        outcome = simulator.step(action)
        decisions.append(_Decision(state, action, outcome, _result(simulator, outcome)))
        if outcome.success or outcome.terminated or outcome.truncated:
            break
    return start, decisions


def _replay(simulator: Simulator, name: str, decisions: list[_Decision]) -> None:
    # Backwards, so that whatever a snapshot omits is left at a value from another decision.
    for decision in reversed(decisions):
        simulator.restore(decision.state)
        again = _result(simulator, simulator.step(decision.action))
        for what, value in decision.result.items():
            if again[what] != value:
                raise incomplete_snapshot(
                    name,
                    f"after a restore, the same action gives another {what}, so some state is "
                    "in a native library, a global variable or __slots__",
                )


def _result(simulator: Simulator, outcome: Outcome) -> dict[str, Any]:
    expert = simulator.expert()
    return {
        "observation": outcome.observation.features.tobytes(),
        "reward": repr(outcome.reward),
        "ending": (outcome.success, outcome.terminated),
        "action of the expert's": expert and (expert.kind, expert.coordinates.tobytes()),
        "state": simulator.snapshot(),
    }
