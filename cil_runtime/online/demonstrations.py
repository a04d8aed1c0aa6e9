"""A loop's demonstrations: actions for its actor to imitate, and states for lanes to start from.

The critics learn nothing from them, since a recording's rewards needn't be the simulator's.
"""

from typing import TypeVar

import numpy as np
from numpy.random import Generator

from cil_runtime.demonstrations.trajectories import Trajectory, read_trajectories
from cil_runtime.online.experience import Shown, Starts
from cil_runtime.online.plan import Plan
from cil_runtime.online.traits import Traits

# They are stored with each round.
_MOST_FRAMES, _MOST_STARTS = 2**17, 512

T = TypeVar("T", Shown, Starts)


def read_shown(plan: Plan, traits: Traits, rng: Generator) -> tuple[Shown, Starts | None]:
    """Where any demonstration succeeded, only those that did are imitated."""
    tasks, simulator = plan.dataset.tasks, plan.dataset.simulator.to_json()
    every = read_trajectories({**plan.given["dataset"], "simulator": simulator})
    solved = {each.task for each in every if _succeeded(each)}
    shown, starts = [], []
    for each in every:
        frame = np.arange(len(each.reward))
        task = 0 * frame + tasks.index(each.task)
        if _succeeded(each) or each.task not in solved:
            shown.append(Shown(task, each.seen, each.action))
        if each.snapshots is not None:
            left = (traits.max_steps - frame * min(traits.action_spec.durations)).clip(1)
            starts.append(Starts(task, 0 * frame + each.seed, left, each.snapshots, each.seen))
    kept = _some(Starts.join(starts), _MOST_STARTS, rng) if starts else None
    return _some(Shown.join(shown), _MOST_FRAMES, rng), kept


def _succeeded(trajectory: Trajectory) -> bool:
    return trajectory.success is not None and bool(trajectory.success.any())


def _some(rows: T, most: int, rng: Generator) -> T:
    return rows[rng.permutation(len(rows.task))[:most]]
