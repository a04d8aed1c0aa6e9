"""Stacks what a simulator returned into a scene's arrays, refusing what breaks its contract."""

from typing import TypeVar

import numpy as np

from cil_runtime.branching.scoring import Branch, scores_of
from cil_runtime.datasets.scene import Branches
from cil_runtime.simulators import contract
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces.arrays import Columns

ColumnsT = TypeVar("ColumnsT", bound=Columns)


def stack_branches(
    simulator: Simulator, groups: list[list[Branch]], shape: tuple[int, ...]
) -> Branches:
    rows = [branch for group in groups for branch in group]
    experts = contract.stack_experts([row.next_expert for row in rows], simulator.action_spec)
    success = np.array([row.success for row in rows]).reshape(shape)
    seen = [row.outcome.observation for row in rows]
    return Branches(
        reward=np.array([row.outcome.reward for row in rows], np.float64).reshape(shape),
        score=np.concatenate([scores_of(group) for group in groups]).reshape(shape),
        success=None if simulator.success_reward is None else success,
        terminated=np.array([row.outcome.terminated for row in rows], bool).reshape(shape),
        next_observation=shaped(contract.stack_observations(seen, simulator.schema), shape),
        next_expert=experts and shaped(experts, shape),
    )


def shaped(rows: ColumnsT, shape: tuple[int, ...]) -> ColumnsT:
    return rows.map(lambda column: column.reshape(*shape, *column.shape[1:]))
