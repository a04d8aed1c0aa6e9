"""Measures the centre and the scale of a network's inputs and of the critic's target.

No figure here has a unit, so neither the unit nor the offset of a column changes what is learned.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.datasets.scene import Scene
from cil_runtime.feed.groups import algorithm_of, groups_of, teaches_critic
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model.config import BLIND, Moments, Normalisation, signed_log

# A column whose deviation is within this many roundings of its mean is a constant.
_ROUNDINGS = 2


class _RunningMoments:
    """Sums are taken around the first row, so that a large offset costs no precision."""

    def __init__(self) -> None:
        self._count = 0
        self._origin = self._sum = self._squares = np.zeros(1)

    def add(self, rows: NDArray[Any]) -> None:
        if len(rows) and not self._count:
            self._origin = rows[0].astype(np.float64)
        rows = rows - self._origin
        self._count += len(rows)
        self._sum = self._sum + rows.sum(0)
        self._squares = self._squares + np.square(rows).sum(0)

    def result(self, stored_as: type[np.floating], constant_scale: float) -> Moments:
        shift, squares = self._sum / max(self._count, 1), self._squares / max(self._count, 1)
        mean, deviation = self._origin + shift, np.sqrt(np.maximum(squares - shift**2, 0))
        precision = np.finfo(stored_as)
        rounding = np.maximum(_ROUNDINGS * precision.eps * np.abs(mean), precision.tiny)
        scale = np.where(deviation > rounding, deviation, constant_scale)
        return Moments(mean=mean.tolist(), scale=scale.tolist())


def fit_normalisation(
    scenes: Iterable[Scene], recipe: TrainingRecipe | None = None, discount: float | None = None
) -> Normalisation:
    """One pass over trunk and branch states, in constant memory."""
    recipe = recipe or TrainingRecipe()
    algorithm, log_score = algorithm_of(recipe), recipe.log_critic
    features, bodies, score = _RunningMoments(), _RunningMoments(), _RunningMoments()
    for scene in scenes:
        for seen in (scene.observation, scene.branches.next_observation):
            features.add(seen.features.reshape(-1, seen.features.shape[-1]))
            bodies.add(seen.bodies[seen.mask])
        if teaches_critic(scene, discount):
            returns = checked_targets(algorithm, groups_of(scene)).returns
            targets = (scene.branches.score if returns is None else returns).reshape(-1, 1)
            score.add(signed_log(targets) if log_score else targets)
    return Normalisation(
        features=features.result(np.float32, BLIND),
        bodies=bodies.result(np.float32, BLIND),
        score=score.result(np.float64, 1.0),
        log_score=log_score,
    )
