"""Stacks what a simulator returned into a scene's arrays, refusing what breaks its contract."""

from collections.abc import Iterable, Sequence

import numpy as np

from cil_runtime.branching.scoring import Branch, scores_of
from cil_runtime.datasets.scene import Branches
from cil_runtime.simulators import contract
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Action, Actions, Observation, Observations


def require(faults: Iterable[str]) -> None:
    if message := "; ".join(faults):
        raise ValueError(message)


def stack_branches(
    simulator: Simulator, groups: list[list[Branch]], shape: tuple[int, ...]
) -> Branches:
    rows = [branch for group in groups for branch in group]
    experts = [row.next_expert for row in rows if row.next_expert]
    if 0 < len(experts) < len(rows):
        raise ValueError("expert() must return an action in every state, or in none")
    success = np.array([row.success for row in rows]).reshape(shape)
    seen = [row.outcome.observation for row in rows]
    return Branches(
        reward=np.array([row.outcome.reward for row in rows], np.float64).reshape(shape),
        score=np.concatenate([scores_of(group) for group in groups]).reshape(shape),
        success=None if simulator.success_reward is None else success,
        terminated=np.array([row.outcome.terminated for row in rows], bool).reshape(shape),
        next_observation=stack_observations(simulator, seen, shape),
        next_expert=stack_actions(simulator, experts, shape) if experts else None,
    )


def stack_observations(
    simulator: Simulator, observations: Sequence[Observation], shape: tuple[int, ...]
) -> Observations:
    schema = simulator.schema
    try:
        seen = Observations.of(observations, schema)
        if not (np.isfinite(seen.features).all() and np.isfinite(seen.bodies).all()):
            raise ValueError("an observation isn't finite")
    except ValueError:
        for each in observations:
            require(contract.observation_faults(each, schema))
        raise
    return seen.map(lambda column: column.reshape(*shape, *column.shape[1:]))


def stack_actions(
    simulator: Simulator, actions: Sequence[Action], shape: tuple[int, ...]
) -> Actions:
    spec = simulator.action_spec
    try:
        kinds = np.array([action.kind for action in actions])
        durations = np.array([action.duration for action in actions])
        coordinates = np.array([action.coordinates for action in actions], np.float32)
        if not contract.actions_are_sound(kinds, durations, coordinates, spec):
            raise ValueError("an action doesn't fit the action spec")
    except ValueError:
        for action in actions:
            require(f"an action's {fault}" for fault in contract.action_faults(action, spec))
        raise
    return Actions(
        kinds.astype(np.int64).reshape(shape),
        durations.astype(np.int64).reshape(shape),
        coordinates.reshape(*shape, spec.max_coordinates),
    )
