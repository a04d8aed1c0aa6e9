"""Converts between cil's observations and actions and an environment's own, without physics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cil_runtime.plugins import resolve_path
from cil_runtime.simulators.registry import (
    RECORDED,
    create_simulator,
    naming_missing_modules,
)
from cil_runtime.spaces import Actions, ActionSpec, ObservationSchema

# Each is built from the simulator's options and tasks, and loads no MuJoCo of its own accord.
_TRANSLATORS = {
    "metaworld": "cil_runtime.simulators.metaworld.simulator:Translator",
    "gymnasium": "cil_runtime.simulators.gymnasium.translation:Translator",
    RECORDED: "cil_runtime.simulators.recorded:Translator",
}


def _unchanged(library: Any, flat: Any) -> Any:
    return flat


@dataclass(frozen=True)
class NativeLayout:
    """An environment's observations and actions as flat rows of numbers, for files and graphs."""

    parts: Mapping[str, int]
    """The width of each named part of an observation, in order."""
    middle: NDArray[Any]
    """`[kinds, A]`: the action of each kind, at coordinates of zero."""
    reach: NDArray[Any]
    """`[C, A]`: what a coordinate of 1 adds to that. The rows are orthogonal."""
    features: Callable[[Any, Any], Any] = _unchanged
    """From `numpy` or `torch`, and observations `[N, width]` of that library, to features."""
    action_shape: tuple[int, ...] | None = None
    """Of one action, if the environment doesn't take it flat."""
    whole_numbers: bool = False
    """Whether actions are integers."""
    categories: Mapping[str, Sequence[range | None]] | None = None
    """For each number of each part as the environment gives it, its values if it is one-hot."""
    doubles: bool = False
    """Whether observations need float64 until they have become features."""
    flatten: Callable[[Any], NDArray[Any]] | None = None
    """From an observation to its row, where that takes more than joining its parts."""

    @classmethod
    def continuous(
        cls, parts: Mapping[str, int], low: NDArray[Any], high: NDArray[Any], **others: Any
    ) -> "NativeLayout":
        """For one kind of action, whose coordinates span these bounds."""
        return cls(parts, ((high + low) / 2)[None], np.diag((high - low) / 2), **others)

    @property
    def width(self) -> int:
        return sum(self.parts.values())

    def rows_of(self, actions: Actions) -> NDArray[Any]:
        """`[N, A]`: the environment's own actions, flat and not rounded."""
        return np.asarray(self.middle[actions.kind] + actions.coordinates @ self.reach)

    def natives_of(self, actions: Actions) -> NDArray[Any]:
        """The same, in the shape and of the type that the environment takes."""
        rows = self.rows_of(actions)
        rows = rows.round().astype(np.int64) if self.whole_numbers else rows.astype(np.float32)
        return rows if self.action_shape is None else rows.reshape(len(rows), *self.action_shape)

    def actions_of(self, rows: NDArray[Any]) -> Actions:
        """From `[N, A]`, with no clipping. A row that is none of the choices has the kind -1."""
        choices = np.ptp(self.middle, axis=0) > 0
        same = (rows[:, None, choices] == self.middle[:, choices]).all(2)
        kind, squares = np.where(same.any(1), same.argmax(1), -1), np.square(self.reach).sum(1)
        # Infinity times zero would spoil a row's other coordinates.
        offsets = (rows - self.middle[kind]).astype(np.float64).clip(-1e30, 1e30)
        along = offsets @ self.reach.T / np.where(squares, squares, 1)
        return Actions(kind, np.zeros_like(kind), along.astype(np.float32))


class Translator(Protocol):
    """What is needed of a simulator to play or export a policy. It may be the simulator."""

    @property
    def schema(self) -> ObservationSchema: ...

    @property
    def action_spec(self) -> ActionSpec: ...


def create_translator(
    name: str,
    options: Mapping[str, Any],
    tasks: Sequence[str],
    schema: ObservationSchema | None = None,
) -> Translator:
    """A policy's `schema` tells it what only playing the environment could."""
    if name not in _TRANSLATORS:
        return create_simulator(name, options, tasks)
    with naming_missing_modules(name):
        translator: Translator = resolve_path(_TRANSLATORS[name])(options, tasks)
    if schema and hasattr(translator, "adopt"):
        translator.adopt(schema)
    return translator


def layout_of(translator: Translator) -> NativeLayout | None:
    return translator.native_layout() if hasattr(translator, "native_layout") else None
