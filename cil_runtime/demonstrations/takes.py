"""Demonstrations that hold a simulator's states, played again there and branched from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import Reason
from cil_runtime.demonstrations.recording import Place
from cil_runtime.simulators.core import Batch, States
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.spaces import Actions, Observation, Observations

STATES = "states"
"""The key of an episode's states."""


class Frame(NamedTuple):
    snapshot: bytes
    seen: Observation
    outcome: Outcome
    """Of the recorded action."""


class Take(NamedTuple):
    """One episode, in a small part of the bytes of its snapshots."""

    place: Place
    task: str
    model: str | None
    states: NDArray[np.float64]
    actions: Actions

    def retrace(self, simulator: Any) -> list[Frame]:
        actions = [self.actions.one(frame) for frame in range(len(self.states))]
        try:
            frames = simulator.retrace(self.task, self.model, self.states, actions)
        except ValueError as error:
            raise self.place.fault(str(error), Reason.SCHEMA_MISMATCH) from error
        return [Frame(*each) for each in frames]


@dataclass(frozen=True)
class Starts:
    """Each scene starts at a frame of its task that its seed picks. All are equally likely."""

    takes: Sequence[Take]

    @property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for take in self.takes:
            digest.update(repr((take.task, take.model, take.states.shape)).encode())
            digest.update(take.states.tobytes() + take.actions.coordinates.tobytes())
        return digest.hexdigest()

    def install(self, batch: Batch) -> None:
        """From now on, `batch.reset` starts scenes here."""

        def reset(task: str, seeds: Sequence[int]) -> tuple[States, Observations]:
            frames = self._frames(batch.simulator, task, seeds)
            states = batch.restore(task, seeds, [frame.snapshot for frame in frames])
            return states, Observations.of([frame.seen for frame in frames], batch.simulator.schema)

        batch.reset = reset  # type: ignore[method-assign]

    def _frames(self, simulator: Any, task: str, seeds: Sequence[int]) -> list[Frame]:
        takes = [take for take in self.takes if take.task == task]
        ends = np.cumsum([len(take.states) for take in takes])
        picks = np.array(seeds) % ends[-1]
        chosen, frames = np.searchsorted(ends, picks, "right"), dict[int, Frame]()
        for number in np.unique(chosen):
            retraced = takes[number].retrace(simulator)
            frames |= {pick: retraced[pick - ends[number]] for pick in picks[chosen == number]}
        return [frames[pick] for pick in picks]
