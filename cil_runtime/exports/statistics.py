"""LeRobot's statistics of a feature, gathered in constant memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLE_NUMBERS = 2**20


class Statistics:
    """Quantiles come from a uniform sample of the rows, and the rest from all of them."""

    def __init__(self, *shape: int) -> None:
        self._shape, self._count, width = shape, 0, shape[0]
        self._mean, self._squares = np.zeros(width), np.zeros(width)
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)
        self._rng = np.random.default_rng(0)
        self._sample: list[NDArray[np.float64]] = []
        self._share = 1.0

    def add(self, values: NDArray[Any]) -> None:
        rows = np.asarray(values, np.float64).reshape(-1, len(self._mean))
        mean, count = rows.mean(0), self._count + len(rows)
        shift = mean - self._mean
        self._squares += np.square(rows - mean).sum(0) + shift**2 * self._count * len(rows) / count
        self._mean += shift * len(rows) / count
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        self._count = count
        self._sample.append(rows[self._rng.random(len(rows)) < self._share])
        while self._share * count * rows.shape[1] > _SAMPLE_NUMBERS:
            sample, self._share = np.concatenate(self._sample), self._share / 2
            self._sample = [sample[self._rng.random(len(sample)) < 0.5]]

    def result(self, frames: int) -> dict[str, list[Any]]:
        quantiles = np.quantile(np.concatenate(self._sample), list(_QUANTILES.values()), axis=0)
        found = {
            "min": self._low,
            "max": self._high,
            "mean": self._mean,
            "std": np.sqrt(self._squares / self._count),
            **dict(zip(_QUANTILES, quantiles, strict=True)),
        }
        lists = {name: each.reshape(self._shape).tolist() for name, each in found.items()}
        return lists | {"count": [frames]}
