"""Plays a round's policy on the validation scenes, spread over the workers."""

import numpy as np

from cil_runtime.evaluation.scenes import Episodes
from cil_runtime.executor import Executor
from cil_runtime.online.actor_critic import ActorCritic
from cil_runtime.online.lanes import Lanes
from cil_runtime.online.plan import Plan


def validate(
    executor: Executor[Lanes],
    plan: Plan,
    networks: ActorCritic | None,
    *,
    has_success: bool,
    episodes: int,
    opening: int | None = None,
) -> Episodes:
    """`episodes` of each task. With `opening`, only that many steps of them."""
    tasks, rules = plan.dataset.tasks, plan.training.evaluation
    indices = np.arange(max(episodes, 1))
    rules = rules.model_copy(update={"max_steps": opening}) if opening else rules
    parts = [part for part in np.array_split(indices, -(-plan.workers // len(tasks))) if len(part)]
    calls = [
        executor.submit(Lanes.validate, task, part.tolist(), networks, rules)
        for task in range(len(tasks))
        for part in parts
    ]
    columns = np.concatenate([call.result() for call in calls], axis=1)
    returns, steps, success, steps_to_success = columns.reshape(4, len(tasks), -1)
    unknown = np.full_like(returns, np.nan)
    # An environment may mention success only when it happens.
    success = success if has_success or success.any() else unknown
    return Episodes(tuple(tasks), returns, steps, success, steps_to_success, unknown, unknown)
