"""Measures the centre and the scale of a network's inputs and of the critic's target."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Scene
from cil_runtime.model.config import Moments, Normalisation

# A column that hardly varies is mostly jitter, which dividing by its deviation would blow up.
_MIN_SCALE = 0.1


class _RunningMoments:
    def __init__(self) -> None:
        self._count = 0
        self._sum = self._squares = np.zeros(1)

    def add(self, rows: NDArray[Any]) -> None:
        rows = rows.astype(np.float64)
        self._count += len(rows)
        self._sum = self._sum + rows.sum(0)
        self._squares = self._squares + np.square(rows).sum(0)

    def result(self) -> Moments:
        mean, squares = self._sum / max(self._count, 1), self._squares / max(self._count, 1)
        scale = np.sqrt(np.maximum(squares - mean**2, _MIN_SCALE**2))
        return Moments(mean=mean.tolist(), scale=scale.tolist())


def fit_normalisation(scenes: Iterable[Scene]) -> Normalisation:
    """One pass over trunk and branch states, in constant memory."""
    features, bodies, score = _RunningMoments(), _RunningMoments(), _RunningMoments()
    for scene in scenes:
        for seen in (scene.observation, scene.branches.next_observation):
            features.add(seen.features.reshape(-1, seen.features.shape[-1]))
            bodies.add(seen.bodies[seen.mask])
        score.add(scene.branches.score.reshape(-1, 1))
    return Normalisation(features=features.result(), bodies=bodies.result(), score=score.result())
