"""Tests a simulator's `batch()` against its plain steps, and its rows against each other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.batch import BatchSimulator, LoopedBatch, OffersBatch, Outcomes
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions

# A batch may do its arithmetic in another order than the plain simulator does.
_TOLERANCE = 1e-5

_Columns = dict[str, NDArray[Any]]


def batch_faults(simulator: Simulator, recordings: Sequence[Any]) -> Iterator[str]:
    """The first fault of a batch with a row for each decision of one task's recorded scenes."""
    batch = simulator.batch() if isinstance(simulator, OffersBatch) else None
    if batch is None:
        return
    rows = [
        (scene.seed, each.state, each.action) for scene in recordings for each in scene.decisions
    ]
    seeds, states, actions = zip(*rows, strict=True)
    trial = _Trial(simulator, batch, recordings[0].task, seeds, Actions.of(actions))
    if fault := next(trial.faults(states), None):
        yield fault


class _Trial:
    def __init__(
        self,
        simulator: Simulator,
        batch: BatchSimulator,
        task: str,
        seeds: Sequence[int],
        actions: Actions,
    ) -> None:
        self._simulator, self._batch = simulator, batch
        self._task, self._seeds, self._actions = task, seeds, actions

    def faults(self, states: Sequence[bytes]) -> Iterator[str]:
        batch, plain = self._batch, LoopedBatch(self._simulator)
        everyone = np.ones(len(states), bool)
        first = self._play(batch, states, everyone)
        # A row that has ended is never stepped again.
        going = ~(first["terminated"] | first["success"])
        reached = batch.snapshots()
        second = self._step(batch, going) if going.any() else {}

        expected = self._play(plain, states, everyone)
        yield from _differences(first, expected, "from the plain simulator's", _TOLERANCE)
        if second:
            expected = self._play(plain, reached, going)
            where = "in the plain simulator, once it has restored the batch's snapshots"
            yield from _differences(second, expected, where, _TOLERANCE)
            again = self._play(batch, reached, going)
            yield from _differences(second, again, "after load(snapshots())")

        some = np.arange(len(states)) % 2 == 0
        expected = {name: column[some] for name, column in first.items()}
        fewer = self._play(batch, states, some)
        yield from _differences(fewer, expected, "when other rows are inactive")
        after = batch.snapshots()
        batch.load(self._task, self._seeds, states)
        if after[1::2] != batch.snapshots()[1::2]:
            yield "step() changed an inactive row"

        batch.load(self._task, self._seeds[-1:], states[-1:])
        alone = _columns(batch.step(self._actions[-1:], everyone[-1:]))
        expected = {name: first[name][-1:] for name in alone}
        yield from _differences(alone, expected, "when a row is played alone")

    def _play(
        self, batch: BatchSimulator, states: Sequence[bytes], active: NDArray[np.bool_]
    ) -> _Columns:
        batch.load(self._task, self._seeds, states)
        return self._step(batch, active)

    def _step(self, batch: BatchSimulator, active: NDArray[np.bool_]) -> _Columns:
        expert = batch.expert()
        columns = _columns(batch.step(self._actions, active))
        columns["the expert's action"] = (
            np.zeros((len(active), 0))
            if expert is None
            else np.column_stack((expert.kind, expert.duration, expert.coordinates))
        )
        return {name: column[active] for name, column in columns.items()}


def _columns(outcomes: Outcomes) -> _Columns:
    return {
        "the features": outcomes.observation.features,
        "the bodies": outcomes.observation.bodies,
        "the mask": outcomes.observation.mask,
        "the reward": outcomes.reward,
        "success": outcomes.success,
        "terminated": outcomes.terminated,
        "steps": outcomes.steps,
    }


def _differences(
    found: _Columns, expected: _Columns, where: str, tolerance: float = 0.0
) -> Iterator[str]:
    for name, column in found.items():
        other = expected[name]
        if (column.dtype, column.shape) != (other.dtype, other.shape):
            forms = f"{column.dtype}{list(column.shape)}, not {other.dtype}{list(other.shape)}"
            yield f"there is a difference in {name} {where}: {forms}"
        elif not np.allclose(column, other, rtol=tolerance, atol=tolerance):
            gap = np.abs(column.astype(float) - other).max()
            yield f"there is a difference of {gap:.3g} in {name} {where}"
