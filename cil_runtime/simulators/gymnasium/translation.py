"""Between an environment's own observations and actions, and cil's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.catalogue import (
    GymnasiumOptions,
    make,
    seconds_per_step,
    steps_held,
)
from cil_runtime.simulators.native import NativeLayout
from cil_runtime.simulators.options import parse_options
from cil_runtime.spaces import (
    Action,
    ActionKind,
    Actions,
    ActionSpec,
    Observation,
    ObservationSchema,
)

_MAX_FEATURES = 10_000
_MAX_KINDS = 256
_NO_BODIES = np.zeros((0, 0), np.float32)


class ObservationTranslator:
    """Flattens as Gymnasium does, and adds the way to the goal where there is one."""

    def __init__(self, name: str, space: Any) -> None:
        if not space.is_np_flattenable or spaces.flatdim(space) > _MAX_FEATURES:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{name} observes {space}, but cil needs a state of a fixed size, with at most "
                f"{_MAX_FEATURES:,} numbers",
            )
        self._space, self._is_box = space, isinstance(space, spaces.Box)
        # The names carry the environment's, since Walker2d and HalfCheetah have equal shapes.
        names: list[str] = []
        columns, self.categories = {}, {}
        for key, part in space.items() if isinstance(space, spaces.Dict) else [(None, space)]:
            prefix, size = name if key is None else f"{name}.{key}", spaces.flatdim(part)
            columns[key] = range(len(names), len(names) + size)
            names += [f"{prefix}[{index}]" for index in range(size)]
            self.categories[key or "observation"] = list(_categories(part))
        self.parts = {key or "observation": len(part) for key, part in columns.items()}
        self.width = len(names)
        desired, achieved = columns.get("desired_goal", ()), columns.get("achieved_goal", ())
        self._goals = np.array([desired, achieved] if len(desired) == len(achieved) else [(), ()])
        names += [f"{name}.to_goal[{index}]" for index in range(self._goals.shape[1])]
        self.goal_columns = np.vstack([self._goals, range(self.width, len(names))])
        self.schema = ObservationSchema(features=tuple(names))

    def flatten(self, native: Any) -> NDArray[Any]:
        if self._is_box:
            return np.asarray(native).ravel()
        return np.asarray(spaces.flatten(self._space, native))

    def unflatten(self, flat: NDArray[Any]) -> Any:
        return spaces.unflatten(self._space, flat[: self.width].copy())

    def unbatched(self, native: Any) -> list[Any] | None:
        """The observations in a vector environment's batch, or None if this is only one."""
        space, value = next(_leaves(self._space, native))
        if np.ndim(value) <= len(space.shape):
            return None
        return list(iterate(batch_space(self._space, len(value)), native))

    def observation(self, flat: NDArray[Any]) -> Observation:
        features = self.features_of(np, flat[None].astype(np.float64))[0]
        return Observation(features.astype(np.float32), _NO_BODIES)

    def features_of(self, library: Any, flat: Any) -> Any:
        """For many rows, in operations that `torch` has too."""
        if not self._goals.size:
            return flat
        desired, achieved = (flat[:, each[0] : each[-1] + 1] for each in self._goals.tolist())
        return library.concatenate([flat, desired - achieved], 1)


class ActionTranslator:
    """Each combination of discrete choices is a kind, and continuous values are coordinates."""

    def __init__(self, name: str, space: Any, steps: int) -> None:
        self._space = space
        leaves = [leaf for leaf, _ in _leaves(space, None)]
        self._boxes = [leaf for leaf in leaves if _is_continuous(leaf)]
        ranges = [each for leaf in leaves if not _is_continuous(leaf) for each in _ranges(leaf)]
        count = math.prod(map(len, ranges))
        if not (0 < count <= _MAX_KINDS and all(box.is_bounded() for box in self._boxes)):
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{name} acts in {space}, but cil needs continuous actions with finite bounds, "
                f"or at most {_MAX_KINDS} discrete ones, or both",
            )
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
        for leaf, value in _leaves(self._space, native):
            if np.size(value) != math.prod(leaf.shape):
                raise ValueError(f"{native!r} is not an action in {self._space}")
            (controls if _is_continuous(leaf) else choices).extend(np.ravel(value).tolist())
        if tuple(choices) not in self._choices or not np.isfinite(controls).all():
            raise ValueError(f"{native!r} is not an action in {self._space}")
        scaled = (controls - self.middle) / np.where(self.half_range > 0, self.half_range, 1)
        return Action(self._choices.index(tuple(choices)), 0, scaled.clip(-1, 1).astype(np.float32))

    def layout(self, seen: ObservationTranslator) -> NativeLayout:
        """A composite action is its parts' values in a row."""
        leaves = [leaf for leaf, _ in _leaves(self._space, None)]
        continuous = np.repeat(
            list(map(_is_continuous, leaves)), [math.prod(leaf.shape) for leaf in leaves]
        )
        middle = np.zeros((len(self._choices), len(continuous)))
        middle[:, continuous], middle[:, ~continuous] = self.middle, self._choices
        reach = np.eye(len(continuous))[continuous] * self.half_range[:, None]
        shape, whole = self._space.shape, not continuous.any()
        return NativeLayout(
            seen.parts, middle, reach, seen.features_of, shape, whole, seen.categories
        )


class Translator:
    """Both ways for one environment, which is made only for its spaces."""

    def __init__(self, options: Mapping[str, Any], tasks: Sequence[str]) -> None:
        settings = parse_options(GymnasiumOptions, {**options, "environment": tasks[0]})
        with make(settings) as env:
            self._seen = ObservationTranslator(tasks[0], env.observation_space)
            self.seconds_per_step = seconds_per_step(env.unwrapped)
            steps = steps_held(settings, self.seconds_per_step)
            self._done = ActionTranslator(tasks[0], env.action_space, steps)
        self.unbatched = self._seen.unbatched
        self.schema, self.action_spec = self._seen.schema, self._done.spec

    def from_native(self, task: str, observation: Any) -> Observation:
        return self._seen.observation(self._seen.flatten(observation))

    def to_native(self, action: Action) -> Any:
        return self._done.to_native(action)

    def native_layout(self) -> NativeLayout:
        return self._done.layout(self._seen)


def _is_continuous(space: Any) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _leaves(space: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """The simple spaces within `space`, each with its part of `value` if there is one."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        for key in keys:
            yield from _leaves(space[key], None if value is None else value[key])
    else:
        yield space, value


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


def _categories(space: Any) -> Iterator[range | None]:
    for leaf, _ in _leaves(space, None):
        one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        yield from _ranges(leaf) if one_hot else [None] * spaces.flatdim(leaf)


def _assemble(space: Any, choices: Iterator[Any], controls: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, choices, controls) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, choices, controls) for part in space)
    if isinstance(space, spaces.Discrete):
        return next(choices)
    source = controls if _is_continuous(space) else choices
    return np.fromiter(source, space.dtype, math.prod(space.shape)).reshape(space.shape)
