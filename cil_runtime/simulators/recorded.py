"""Observations and actions for demonstrations with no simulator, such as a real robot's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.base import Struct
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation, ObservationSchema


class Part(Struct):
    key: str
    names: tuple[str, ...]


class Control(Struct):
    name: str
    low: float
    high: float


class RecordedOptions(Struct):
    """Stored where a simulator's options would be."""

    observation: tuple[Part, ...]
    action: tuple[Control, ...]


class Translator:
    """An observation is a mapping with the recording's keys, or their values in a row."""

    def __init__(self, options: Mapping[str, Any], tasks: Sequence[str] = ()) -> None:
        recorded = parse_options(RecordedOptions, options)
        parts = {part.key: len(part.names) for part in recorded.observation}
        low, high = np.array([(each.low, each.high) for each in recorded.action]).T
        self._layout = NativeLayout.continuous(parts, low, high)
        names = [f"{part.key}[{name}]" for part in recorded.observation for name in part.names]
        self.schema = ObservationSchema(features=tuple(names))
        # With the range in the name, datasets that scale their actions differently can't be mixed.
        controls = tuple(f"{each.name} [{each.low}, {each.high}]" for each in recorded.action)
        self.action_spec = ActionSpec(kinds=(ActionKind(name="control", coordinates=controls),))

    def from_native(self, task: str, observation: Any) -> Observation:
        if isinstance(observation, Mapping):
            observation = np.concatenate([np.ravel(observation[key]) for key in self._layout.parts])
        return Observation(np.asarray(observation, np.float32), np.zeros((0, 0), np.float32))

    def to_native(self, action: Action) -> NDArray[np.float32]:
        layout = self._layout
        return np.asarray(layout.middle[0] + action.coordinates @ layout.reach, np.float32)

    def native_layout(self) -> NativeLayout:
        return self._layout
