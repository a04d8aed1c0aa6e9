"""Between an environment's own actions and cil's."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.observations import ObservationTranslator, leaves_of
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.spaces import Action, ActionKind, Actions, ActionSpec

_MAX_KINDS = 256
# Bounds of this size stand for none: MuJoCo's own infinity, or the largest float.
_NO_BOUND = 1e10


class ActionTranslator:
    """Each combination of discrete choices is a kind, and continuous values are coordinates."""

    def __init__(self, name: str, space: Any, steps: int) -> None:
        self._space, self._leaves = space, list(leaves_of(space))
        leaves = [each.space for each in self._leaves]
        self._boxes = [leaf for leaf in leaves if _is_continuous(leaf)]
        ranges = [each for leaf in leaves if not _is_continuous(leaf) for each in _ranges(leaf)]
        if any(np.abs([box.low, box.high]).max(initial=0) >= _NO_BOUND for box in self._boxes):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{name} acts in {space}, which is unbounded, but cil needs finite bounds; give "
                "its action_space the range that it has use for",
            )
        if not 0 < math.prod(each.stop - each.start for each in ranges) <= _MAX_KINDS:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{name} acts in {space}, but cil needs continuous actions, or at most "
                f"{_MAX_KINDS} discrete ones, or both",
            )
        sizes = [math.prod(leaf.shape) for leaf in leaves]
        self._continuous = np.repeat(list(map(_is_continuous, leaves)), sizes)
        self.packed_size = 8 * (2 + sum(sizes))
        self._choices = list(product(*ranges))
        low = np.concatenate([np.empty(0, np.float32), *(b.low.ravel() for b in self._boxes)])
        high = np.concatenate([np.empty(0, np.float32), *(b.high.ravel() for b in self._boxes)])
        self._low, self._high = low, high
        self.middle, self.half_range = (high + low) / 2, (high - low) / 2
        controls = tuple(f"control_{index}" for index in range(len(low)))
        names = ["_".join(map(str, ("action", *c))) if c else "control" for c in self._choices]
        self.spec = ActionSpec(
            kinds=tuple(ActionKind(name=kind, coordinates=controls) for kind in names),
            durations=(steps,),
        )

    def controls(self, coordinates: NDArray[np.float32]) -> NDArray[Any]:
        """Rounding would otherwise take some past their bounds."""
        scaled = self.middle + self.half_range * coordinates
        return np.asarray(np.minimum(np.maximum(scaled, self._low), self._high))

    def to_native(self, action: Action) -> Any:
        return self.to_natives(Actions.of([action]))[0]

    def to_natives(self, actions: Actions) -> list[Any]:
        space, controls = self._space, self.controls(actions.coordinates)
        if self._boxes and self._boxes[0] is space:
            return list(controls.astype(space.dtype).reshape(-1, *space.shape))
        choices = [self._choices[kind] for kind in actions.kind.tolist()]
        if isinstance(space, spaces.Discrete):
            return [each[0] for each in choices]
        return [_assemble(space, iter(a), iter(b)) for a, b in zip(choices, controls, strict=True)]

    def from_native(self, native: Any) -> Action:
        """Continuous values beyond the space's bounds are clipped."""
        choices: list[Any] = []
        controls: list[float] = []
        for each in self._leaves:
            if np.size(value := each.within(native)) != math.prod((leaf := each.space).shape):
                raise ValueError(f"{native!r} is not an action in {self._space}")
            (controls if _is_continuous(leaf) else choices).extend(np.ravel(value).tolist())
        if tuple(choices) not in self._choices or not np.isfinite(controls).all():
            raise ValueError(f"{native!r} is not an action in {self._space}")
        scaled = (controls - self.middle) / np.where(self.half_range > 0, self.half_range, 1)
        return Action(self._choices.index(tuple(choices)), 0, scaled.clip(-1, 1).astype(np.float32))

    def pack(self, native: Any, most: int) -> bytes:
        """A decision as doubles: its steps, whether the action was in doubles, and its values."""
        wide = getattr(native, "dtype", None) == np.float64
        if type(native) is int:
            return np.array([most, wide, native], np.float64).tobytes()
        values = [np.ravel(each.within(native)) for each in self._leaves]
        return np.concatenate([(most, wide), *values], dtype=np.float64).tobytes()

    def unpack(self, history: bytes) -> list[tuple[Any, int]]:
        """Each decision's action, and the steps for which it is held."""
        rows, space = np.frombuffer(history).reshape(-1, self.packed_size // 8), self._space
        values, steps = rows[:, 2:], rows[:, 0].astype(int).tolist()
        if isinstance(space, spaces.Discrete):
            actions = values[:, 0].astype(int).tolist()
        elif self._boxes and self._boxes[0] is space:
            kinds = [np.float64 if wide else space.dtype for wide in rows[:, 1].tolist()]
            actions = list(map(np.array, values.reshape(-1, *space.shape), kinds))
        else:
            choices, controls = (
                values[:, ~self._continuous].astype(int),
                values[:, self._continuous],
            )
            actions = [
                _assemble(space, iter(a), iter(b))
                for a, b in zip(choices.tolist(), controls, strict=True)
            ]
        return list(zip(actions, steps, strict=True))

    def layout(self, seen: ObservationTranslator) -> NativeLayout:
        """A composite action is its parts' values in a row."""
        continuous = self._continuous
        middle = np.zeros((len(self._choices), len(continuous)))
        middle[:, continuous], middle[:, ~continuous] = self.middle, self._choices
        reach = np.eye(len(continuous))[continuous] * self._reach_within_bounds()[:, None]
        categories: dict[str, list[range | None]] = {key: [] for key in seen.parts}
        for key, (_, leaf), size in zip(seen.keys, seen.leaves, seen.sizes, strict=True):
            one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
            categories[key] += _ranges(leaf) if one_hot else [None] * size
        shape, whole, wide = self._space.shape, not continuous.any(), bool(seen.offsets.any())
        return NativeLayout(
            seen.parts,
            middle,
            reach,
            seen.features_of,
            shape,
            whole,
            categories,
            wide,
            seen.flatten,
        )

    def _reach_within_bounds(self) -> NDArray[Any]:
        """Half of each range, less what a graph's float32 would round past a bound."""
        middle, reach = self.middle.astype(np.float32), self.half_range.astype(np.float32)
        outside = (middle + reach > self._high) | (middle - reach < self._low)
        return np.asarray((reach - outside * 2 * np.spacing(np.abs(middle) + reach)).clip(0))


def _is_continuous(space: Any) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _ranges(space: Any) -> list[range]:
    """The values that each element of a discrete space can take. None, for an unknown space."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.ravel(space.start)
        beyond = low + np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return list(map(range, low.tolist(), beyond.tolist()))
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.is_bounded():
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [range(low, high + 1) for low, high in bounds]
    return [range(0)]


def _assemble(space: Any, choices: Iterator[Any], controls: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, choices, controls) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, choices, controls) for part in space)
    if isinstance(space, spaces.Discrete):
        return next(choices)
    source = controls if _is_continuous(space) else choices
    return np.fromiter(source, space.dtype, math.prod(space.shape)).reshape(space.shape)
