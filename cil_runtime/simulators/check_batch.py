"""Tests a simulator's batch against its plain steps, and its rows against each other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.batch import PlugIn, open_batch
from cil_runtime.simulators.core import Batch, States
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.recording import ROUNDING
from cil_runtime.spaces import Actions

# A batch may do its arithmetic in another order than the plain simulator does.
_TOLERANCE = 1e-5
_Columns = dict[str, NDArray[Any]]


def batch_faults(
    simulator: Simulator, task: str, seeds: Sequence[int], snapshots: list[bytes], actions: Actions
) -> Iterator[str]:
    """The faults of a batch with a row for each decision of some scenes, in their order."""
    batch, plain = open_batch(simulator), PlugIn(simulator)
    if not batch.interleaves:
        return
    states = batch.restore(task, seeds, snapshots)
    reached, first = _play(batch, states, actions)
    _, alone = _play(batch, states[-1:], actions[-1:])
    last = {name: column[-1:] for name, column in first.items()}
    yield from _differences(alone, last, "when a row is played alone")

    going = np.flatnonzero(np.diff(seeds) == 0)
    if not len(going):
        return
    later = task, reached.seed[going].tolist(), batch.snapshots(reached[going])
    _, second = _play(batch, reached[going], actions[going + 1])
    _, again = _play(batch, batch.restore(*later), actions[going + 1])
    _, expected = _play(plain, plain.restore(task, seeds, snapshots), actions)
    yield from _differences(first, expected, "from the plain simulator's", _TOLERANCE)
    yield from _differences(second, again, "after load(snapshots())")
    _, again = _play(plain, plain.restore(*later), actions[going + 1])
    expected = {name: column[going + 1] for name, column in expected.items()}
    where = "in the plain simulator, once it has restored the batch's snapshots"
    yield from _differences(again, expected, where, 100 * _TOLERANCE)


def _play(batch: Batch, states: States, actions: Actions) -> tuple[States, _Columns]:
    """With time to spare, since a snapshot doesn't say how much is left."""
    states.left[:] = np.iinfo(np.int32).max
    after, outcomes = batch.step(states, actions)
    expert = after.expert
    return after, {
        "the features": outcomes.observation.features,
        "the bodies": outcomes.observation.bodies,
        "the mask": outcomes.observation.mask,
        "the reward": outcomes.reward,
        "success": outcomes.success,
        "terminated": outcomes.terminated,
        "ended": outcomes.ended,
        "steps": outcomes.steps,
        "the expert's action": (
            np.column_stack(list(vars(expert).values())) if expert else np.zeros(len(after.seed))
        ),
    }


def _differences(
    found: _Columns, expected: _Columns, where: str, tolerance: float = ROUNDING
) -> Iterator[str]:
    for name, column in found.items():
        other = expected[name]
        if (column.dtype, column.shape) != (other.dtype, other.shape):
            forms = f"{column.dtype}{list(column.shape)}, not {other.dtype}{list(other.shape)}"
            yield f"there is a difference in {name} {where}: {forms}"
        elif not np.allclose(column, other, rtol=tolerance, atol=tolerance):
            gap = np.abs(column.astype(float) - other).max()
            yield f"there is a difference of {gap:.3g} in {name} {where}"
