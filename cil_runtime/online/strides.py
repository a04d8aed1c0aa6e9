"""A candidate that lasts for several decisions, while the actor still acts at each.

A teacher plays as well as it did only at its own pace, so its copy can't hold an action, however
brief a decision is. What is held is the candidate's difference from the actor's action.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cil_runtime.branching.driver import Slots
from cil_runtime.online.actor_critic import ActorCritic
from cil_runtime.online.experience import inputs_of
from cil_runtime.online.networks import Rows
from cil_runtime.simulators.core import Batch, Outcomes, States
from cil_runtime.spaces import Actions, Observations

Act = Callable[[Slots, Observations], Actions]


def keeping_apart(
    networks: ActorCritic,
    task: int,
    inputs: Rows,
    actions: Actions,
    bounded: Callable[[Actions], Actions],
) -> Act:
    """Acts as far from the actor, in each row, as `actions` are at `inputs`."""
    apart = actions.coordinates - networks.choices(inputs, task).best().coordinates

    def act(rows: Slots, seen: Observations) -> Actions:
        own = networks.choices(inputs_of(seen, networks.bodies), task).best()
        return bounded(replace(own, coordinates=own.coordinates + apart[rows]))

    return act


def stride_on(
    batch: Batch,
    first: tuple[States, Outcomes],
    act: Act,
    stride: int,
    success_ends: bool,
) -> tuple[States, Outcomes]:
    """From the end of each row's first decision to that of its last, or of its episode."""
    every = np.arange(len(first[0].seed))
    after, outcomes = first[0][every], first[1][every]
    for _ in range(stride - 1):
        rows = np.flatnonzero(~(outcomes.ended | (outcomes.success & success_ends)))
        if not len(rows):
            break
        before = outcomes[rows]
        after[rows], own = batch.step(after[rows], act(rows, before.observation))
        outcomes[rows] = replace(
            own, reward=before.reward + own.reward, steps=before.steps + own.steps
        )
    return after, outcomes
