"""The towers of the network `mlp`, in NumPy, with their gradients and AdamW.

Workers need no torch for them. At these sizes much of torch's time goes to its
bookkeeping: see `benchmarks.own_plumbing`.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]

_BETAS = 0.9, 0.99
_WEIGHT_DECAY = 0.01


@dataclass
class Tower:
    """A matrix, a layer norm, and then for each further layer a SiLU, a matrix and a bias."""

    sizes: NDArray[np.int64]
    """Of the inputs, and of each layer."""
    weights: Rows
    """All in one vector, which `parts` divides."""

    @classmethod
    def drawn(cls, sizes: Sequence[int], rng: np.random.Generator) -> Self:
        tower = cls(np.array(sizes), np.zeros(sum(map(np.prod, _shapes(sizes))), np.float32))
        first, gain, _, *layers = tower.parts
        for matrix in (first, *layers[::2]):
            matrix[:] = rng.uniform(-1, 1, matrix.shape) / np.sqrt(len(matrix))
        gain[:] = 1
        layers[-2] *= 0.1
        return tower

    @cached_property
    def parts(self) -> list[Rows]:
        """Views. Matrices are `[inputs, outputs]`."""
        shapes = _shapes(self.sizes.tolist())
        ends = pairwise(accumulate(map(math.prod, shapes), initial=0))
        return [self.weights[a:b].reshape(own) for (a, b), own in zip(ends, shapes, strict=True)]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy's parts must be views of its own weights."""
        return Tower, (self.sizes, self.weights)

    def doubled(self, seed: int) -> "Tower":
        """The same function, with each hidden unit twice, as in Net2Net (Chen et al., 2016).

        Twins share their way out unevenly, so that they learn apart.
        """
        rng, (inputs, *hidden, outputs) = np.random.default_rng(seed), self.sizes
        parts = [np.tile(part, 2) for part in self.parts[:-2]] + self.parts[-2:]
        for index in range(3, len(parts), 2):
            share = rng.normal(0.5, 0.5, parts[index].shape).astype(np.float32)
            parts[index] = np.vstack([parts[index] * share, parts[index] * (1 - share)])
        sizes = np.array([inputs, *np.multiply(hidden, 2), outputs])
        return Tower(sizes, np.concatenate(parts, axis=None))

    def __call__(self, inputs: Rows, tape: list[Rows] | None = None) -> Rows:
        """Given `[lanes, rows, inputs]`, a lane's bits don't depend on the lanes beside it."""
        first, gain, shift, *layers = self.parts
        normal = inputs @ (first - first.mean(1, keepdims=True))
        scale = 1 / np.sqrt(dots(normal, normal)[..., None] / len(gain) + 1e-5)
        normal *= scale
        values = normal * gain
        kept: list[Any] = [normal, scale]
        values += shift
        for matrix, bias in zip(layers[::2], layers[1::2], strict=True):
            # The sigmoid. Without AVX-512, NumPy's tanh would take twice as long as its exp.
            gate = np.exp(-values.clip(-30, 30))
            gate += 1
            np.reciprocal(gate, gate)
            values *= gate
            kept += values, gate
            values = values @ matrix
            values += bias
        if tape is not None:
            tape += kept
        return np.asarray(values)

    def gradient(self, inputs: Rows, slope_at: Callable[[Rows], Rows], out: Self) -> None:
        """Of a loss over `[rows, inputs]`, given its slope at the tower's outputs."""
        first = np.matmul(inputs.T, self._back(inputs, slope_at, out.parts), out.parts[0])
        first -= first.mean(1, keepdims=True)

    def slope(self, inputs: Rows, count: int) -> Rows:
        """Of a single output, along the last `count` inputs."""
        first = self.parts[0][-count:]
        centred = first - first.mean(1, keepdims=True)
        return np.asarray(self._back(inputs, np.ones_like, []) @ centred.T)

    def _back(self, inputs: Rows, slope_at: Callable[[Rows], Rows], out: list[Rows]) -> Rows:
        """The slope at the first matrix's outputs. The later parts' gradients go into `out`."""
        tape: list[Rows] = []
        slope, ones = slope_at(self(inputs, tape)), np.ones(len(inputs), np.float32)
        for index in range(len(self.parts) - 2, 2, -2):
            gate, values = tape.pop(), tape.pop()
            if out:
                np.matmul(values.T, slope, out[index])
                np.matmul(ones, slope, out[index + 1])
            slope = np.dot(slope, self.parts[index].T)
            values *= 1 - gate
            values += gate
            slope *= values
        normal, scale = tape
        if out:
            np.matmul(ones, slope * normal, out[1])
            np.matmul(ones, slope, out[2])
        slope *= self.parts[1]
        normal *= dots(slope, normal)[:, None] / normal.shape[1]
        slope -= normal
        slope *= scale
        return slope


@dataclass
class Trained:
    """A tower, and AdamW's moments for it."""

    tower: Tower
    moments: Rows
    steps: int = 0

    @classmethod
    def of(cls, tower: Tower) -> Self:
        return cls(tower, np.zeros((2, len(tower.weights)), np.float32))

    def doubled(self, seed: int) -> "Trained":
        """Its steps begin small, as if every weight had had the largest gradients so far."""
        tower = self.tower.doubled(seed)
        moments = np.zeros((2, len(tower.weights)), np.float32)
        moments[1] = np.quantile(self.moments[1], 0.99)
        return Trained(tower, moments, self.steps)

    @cached_property
    def _gradient(self) -> Tower:
        return Tower(self.tower.sizes, np.empty_like(self.tower.weights))

    def step(self, inputs: Rows, slope_at: Callable[[Rows], Rows], learning_rate: float) -> None:
        self.tower.gradient(inputs, slope_at, self._gradient)
        self.steps += 1
        gradient, weights = self._gradient.weights, self.tower.weights
        for moment, beta, value in zip(self.moments, _BETAS, (gradient, gradient**2), strict=True):
            moment += (1 - beta) * (value - moment)
        first, second = (1 - beta**self.steps for beta in _BETAS)
        weights *= 1 - learning_rate * _WEIGHT_DECAY
        rate = learning_rate * second**0.5 / first
        weights -= rate * self.moments[0] / (np.sqrt(self.moments[1]) + 1e-8)


def warm_blas() -> None:
    """Until OpenBLAS has filled its buffers once, a product can take four times as long.

    It has a buffer for each thread that is in it at once. See `benchmarks.own_plumbing`.
    """
    squares = [np.ones((512, 512), np.float32)] * 4
    with ThreadPoolExecutor(2) as threads:
        threads.map(np.matmul, squares, squares)


def _shapes(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    layers = [shape for pair in pairwise(sizes[1:]) for shape in (pair, pair[1:])]
    return [(sizes[0], sizes[1]), (sizes[1],), (sizes[1],), *layers]


def dots(a: Rows, b: Rows) -> Rows:
    """Along the last axis. NumPy 1, which robosuite asks for, has no `vecdot`."""
    return np.asarray(np.einsum("...i,...i", a, b))
