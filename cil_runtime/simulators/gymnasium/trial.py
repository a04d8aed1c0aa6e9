"""A short trial on starting, which checks both ways of restoring against straight play."""

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators import recording
from cil_runtime.simulators.core import Batch
from cil_runtime.simulators.objects import Unsupported
from cil_runtime.simulators.protocol import Outcome, Simulator
from cil_runtime.spaces import Action, Actions

_SCENES = 2
_DECISIONS = 8


def try_out(simulator: Simulator, rows: Batch, name: str) -> tuple[list[Outcome], bool]:
    """Play a few decisions, then again from their snapshots, and then as `rows`.

    Returns the outcomes seen, and whether the rows agree with them.
    """
    spec = simulator.action_spec

    def choose(rng: np.random.Generator) -> Action:
        coordinates = rng.uniform(-1, 1, spec.max_coordinates).astype(np.float32)
        return Action(int(rng.integers(len(spec.kinds))), 0, coordinates)

    try:
        scenes = [recording.record(simulator, name, n, _DECISIONS, choose) for n in range(_SCENES)]
        for scene in scenes:
            recording.require_same_start(simulator, scene)
            recording.require_same_restores(simulator, scene, horizon=1)
    except (Unsupported, recording.Fault) as error:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"cil can't take a complete snapshot of {name}: {error}. Some state may be in a native "
            "library, a global variable or __slots__. Give it a simulator plug-in with a snapshot "
            "of its own: see docs/writing-a-simulator.md",
        ) from error
    played = [scene.decisions for scene in scenes]
    return [each.outcome for scene in played for each in scene], _agree(rows, name, played)


def _agree(rows: Batch, name: str, scenes: list[list[recording.Decision]]) -> bool:
    """They don't if a reset leaves part of its scene where no snapshot reaches."""
    states, _ = rows.reset(name, range(len(scenes)))
    for decisions in zip(*scenes, strict=False):
        states, outcomes = rows.step(states, Actions.of([each.action for each in decisions]))
        for row, (_, _, expected, _) in enumerate(decisions):
            same = np.array_equal(outcomes.observation.features[row], expected.observation.features)
            if not same or outcomes.reward[row] != expected.reward:
                return False
    return True
