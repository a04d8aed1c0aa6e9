"""Random departures from what a policy would do."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cil_runtime.outside import Environment
from cil_runtime.spaces import Action
from cil_runtime.spaces.arrays import used_coordinates

Change = Callable[[Any], Any]
"""From the policy's action at one step to the action that is played."""


def fixed(action: Any) -> Change:
    return lambda _: action


class Detours:
    def __init__(self, environment: Environment, features: NDArray[np.float32]) -> None:
        """`features` are those of each step of the episode."""
        self._environment, self._spec = environment, environment.spec
        self._used = used_coordinates(self._spec)
        self._example = environment.to_native(self._action(0, 0, np.zeros(self._used.shape[1])))
        deviation = features.std(0)
        self._origin, self._unit = features[0], np.where(deviation > 1e-6, deviation, np.inf)
        self.no_gains = np.zeros((sum(self._used.shape), features.shape[1] + 1))

    def draw(self, rng: Generator, longest: int) -> list[Change]:
        """Up to three stretches, each a held action or a held offset to the policy's own."""
        length = int(math.exp(rng.uniform(0, math.log(longest + 1))))
        ends = np.sort([0, *rng.integers(length, size=rng.integers(3)), length])
        return [each for steps in np.diff(ends) for each in [self._stretch(rng)] * steps]

    def by_feedback(self, gains: NDArray[np.float64], action: Any) -> Any:
        """A linear controller around the first observation: scores of kinds, then coordinates."""
        error = (self._environment.observation.features - self._origin) / self._unit
        output, kinds = gains[:, :-1] @ error + gains[:, -1], len(self._used)
        return self._environment.to_native(self._action(output[:kinds].argmax(), 0, output[kinds:]))

    def mutated(self, rng: Generator, gains: NDArray[np.float64]) -> NDArray[np.float64]:
        size = 10 ** rng.uniform(-1.2, 0) / math.sqrt(gains.shape[1])
        return gains + size * rng.normal(size=gains.shape)

    def by_expert(self, action: Any) -> Any:
        return self._environment.to_native(self._environment.simulator.expert())

    def storable(self, action: Any) -> Any:
        """Within the action space and of its type, so that it comes back from JSON unchanged."""
        environment, example = self._environment, self._example
        if isinstance(example, int):
            return int(np.ravel(action)[0])
        if environment.is_stepwise and isinstance(example, np.ndarray) and len(self._used) == 1:
            return environment.clipped(np.asarray(action, example.dtype).reshape(example.shape))
        return environment.to_native(environment.from_native(action))

    def _stretch(self, rng: Generator) -> Change:
        width = self._used.shape[1]
        if width and rng.random() < 0.5:
            # From a nudge to the whole range, in some of the coordinates.
            offset = rng.normal(size=width) * 10 ** rng.uniform(-1, 0.2)
            chosen = rng.permutation(width) <= rng.integers(width)
            return partial(self._shifted, offset * chosen)
        kind, duration = rng.integers([len(self._spec.kinds), len(self._spec.durations)])
        # At the last moment, only the strongest action will do.
        coordinates = rng.uniform(-1, 1, width) * rng.choice([1, 10])
        return fixed(self._environment.to_native(self._action(kind, duration, coordinates)))

    def _shifted(self, offset: Any, native: Any) -> Any:
        own = self._environment.from_native(native)
        shifted = self._action(own.kind, own.duration, own.coordinates + offset)
        return self._environment.to_native(shifted)

    def _action(self, kind: int, duration: int, coordinates: Any) -> Action:
        bounded = coordinates.clip(-1, 1) * self._used[kind]
        return Action(int(kind), int(duration), bounded.astype(np.float32))
