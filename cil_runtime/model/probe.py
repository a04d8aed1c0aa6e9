"""What a network does with a few made-up inputs, by which a change in its code is noticed."""

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError
from cil_runtime.model.config import BLIND, Moments
from cil_runtime.model.policy import Policy, Probe
from cil_runtime.spaces import Views

_EPISODES, _DECISIONS = 4, 3
# Of a coordinate in [-1, 1]. Another CPU's rounding moves an input a thousand times less than this
# nudge, so it can't move an action beyond the tolerance if the nudge moved it a quarter as far.
_TOLERANCE, _NUDGE = 0.01, 1e-3


def take_probe(policy: Policy) -> Probe | None:
    """None for a network that refuses such inputs, or that never repeats itself."""
    try:
        actions, again, nudged = (_play(policy, nudge) for nudge in (0, 0, _NUDGE))
    except CilError:
        return None
    steady = np.abs(nudged - actions).max(1) < _TOLERANCE / 4
    rows = [tuple(row) if ok else () for row, ok in zip(actions.round(4), steady, strict=True)]
    return tuple(rows) if np.array_equal(actions, again) else None


def largest_change(policy: Policy, probe: Probe) -> float:
    """Among the actions' numbers, or 0 if rounding explains them all."""
    pairs = zip(probe, _play(policy, 0), strict=True)
    change = max((np.abs(now - before).max() for before, now in pairs if before), default=0)
    return float(change * (change > _TOLERANCE))


def _play(policy: Policy, nudge: float) -> NDArray[np.float64]:
    """A row for each decision of each episode: the kind, the duration and the coordinates.

    Stored probes depend on these inputs, which must never change. Nor does RandomState's stream.
    """
    config, rng, rows = policy.config, np.random.RandomState(0), []
    slots, state = config.observation_schema.max_bodies, policy.initial_state(_EPISODES)

    def drawn(moments: Moments, *shape: int) -> NDArray[np.float32]:
        scale = [0 if each == BLIND else each for each in moments.scale]
        deviations, noise = rng.uniform(-1.5, 1.5, (2, _EPISODES, *shape, len(scale)))
        return np.asarray(moments.mean + scale * (deviations + nudge * noise), np.float32)

    for _ in range(_DECISIONS):
        features, bodies = config.normalisation.features, config.normalisation.bodies
        seen = Views(
            drawn(features),
            drawn(bodies, slots),
            np.ones((_EPISODES, slots), bool),
            {
                each.name: rng.randint(0, 256, (_EPISODES, each.size, each.size, 3), np.uint8)
                for each in config.cameras
            },
            np.empty(_EPISODES, object),
        )
        actions, state = policy.act_batch(config.tasks[0], seen, state)
        rows.append(np.column_stack([actions.kind, actions.duration, actions.coordinates]))
    return np.concatenate(rows, dtype=np.float64)
