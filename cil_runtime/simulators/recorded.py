"""Observations and actions for demonstrations with no simulator, such as a real robot's."""

import functools
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cil_runtime.api.base import Struct
from cil_runtime.formats.versions import added_in
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options
from cil_runtime.simulators.protocol import NO_BODIES
from cil_runtime.spaces import (
    Action,
    ActionKind,
    Actions,
    ActionSpec,
    Observation,
    ObservationSchema,
)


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
    whole_numbers: bool = added_in(3, False)
    choices: tuple[tuple[int, ...], ...] = added_in(3, ())
    """If there are any, an action is one of these."""


class Translator:
    """An observation is a mapping with the recording's keys, or their values in a row."""

    def __init__(self, options: Mapping[str, Any], tasks: Sequence[str] = ()) -> None:
        recorded = parse_options(RecordedOptions, options)
        parts = {part.key: len(part.names) for part in recorded.observation}
        names = [f"{part.key}[{name}]" for part in recorded.observation for name in part.names]
        self.schema = ObservationSchema(features=tuple(names))
        if recorded.choices:
            middle = np.array(recorded.choices, float)
            layout = NativeLayout(parts, middle, np.zeros((0, middle.shape[1])))
            kinds = [ActionKind(name="_".join(map(str, ("action", *c)))) for c in recorded.choices]
        else:
            low, high = np.array([(each.low, each.high) for each in recorded.action]).T
            layout = NativeLayout.continuous(parts, low, high)
            # With the range in the name, datasets that scale actions differently can't be mixed.
            controls = tuple(f"{each.name} [{each.low}, {each.high}]" for each in recorded.action)
            kinds = [ActionKind(name="control", coordinates=controls)]
        shape = () if recorded.whole_numbers and len(recorded.action) == 1 else None
        self._layout = replace(layout, action_shape=shape, whole_numbers=recorded.whole_numbers)
        self.action_spec = ActionSpec(kinds=tuple(kinds))

    def from_native(self, task: str, observation: Any) -> Observation:
        if isinstance(observation, Mapping):
            observation = np.concatenate([_part(observation, key) for key in self._layout.parts])
        elif np.shape(observation)[-1:] != (self._layout.width,):
            observation = np.ravel(observation)
        return Observation(np.asarray(observation, np.float32), NO_BODIES)

    def to_native(self, action: Action) -> Any:
        [native] = self._layout.natives_of(Actions.of([action]))
        return native if native.ndim else native.item()

    def native_layout(self) -> NativeLayout:
        return self._layout


def _part(observation: Any, key: str) -> Any:
    """`obs/arm/q` may also be given as the environment has it: `arm/q`, or `q` within `arm`."""
    short = re.sub(r"^(obs/|observation\.)", "", key)
    if key in observation or short in observation:
        return np.ravel(observation[key if key in observation else short])
    return np.ravel(functools.reduce(operator.getitem, short.split("/"), observation))
