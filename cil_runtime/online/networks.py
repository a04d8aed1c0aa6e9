"""The actor and the critic as workers get them: arrays, which need no torch.

Each lane has matrix products of its own, so its bits don't depend on the lanes beside it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms.base import Choices
from cil_runtime.spaces import ActionSpec
from cil_runtime.spaces.flat import MAX_DEVIATIONS

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class Scaling:
    """The centre and the scale of each input."""

    mean: Rows
    scale: Rows

    def apply(self, inputs: Rows) -> Rows:
        scaled = (inputs - self.mean) / self.scale
        return np.asarray(scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled))


@dataclass(frozen=True)
class Tower:
    """A tower of the network `mlp`. Matrices are `[inputs, outputs]`."""

    scaling: Scaling
    first: Rows
    task: Rows
    """The first layer's bias, for each task."""
    norm: tuple[Rows, Rows]
    layers: list[tuple[Rows, Rows]]
    clock: Rows | None = None
    """What the nearness of the time limit adds to a critic's first layer."""

    def __call__(self, inputs: Rows, task: int, nearness: NDArray[Any] | None = None) -> Rows:
        """From `[lanes, rows, inputs]`."""
        values = self.scaling.apply(inputs) @ self.first + self.task[task]
        if nearness is not None and self.clock is not None:
            values += nearness.astype(np.float32)[..., None] * self.clock
        values -= values.mean(-1, keepdims=True)
        values /= np.sqrt(np.square(values).mean(-1, keepdims=True) + 1e-5)
        values = values * self.norm[0] + self.norm[1]
        for weight, bias in self.layers:
            # SiLU, in a form that can't overflow.
            values *= 0.5
            values = (values + values * np.tanh(values)) @ weight + bias
        return np.asarray(values)


def choices_of(actor: Tower, inputs: Rows, task: int, spec: ActionSpec) -> Choices:
    """What the actor makes of `[lanes, inputs]`."""
    outputs, kinds = actor(inputs[:, None], task)[:, 0], len(spec.kinds)
    means = outputs[:, kinds + len(spec.durations) :].reshape(len(inputs), kinds, -1)
    return Choices(outputs[:, :kinds], outputs[:, kinds : kinds + len(spec.durations)], means)
