"""Puts a run's settings and its stored scenes into an algorithm's terms."""

from typing import get_args

import numpy as np

from cil_runtime.algorithms import Algorithm, Groups, create_algorithm
from cil_runtime.algorithms.base import Floats
from cil_runtime.algorithms.registry import canonical_options
from cil_runtime.api.settings import Objective, TrainingSettings
from cil_runtime.datasets.scene import Scene
from cil_runtime.formats.recipes import AlgorithmRecipe, TrainingRecipe


def recipe_of(settings: TrainingSettings) -> TrainingRecipe:
    """The settings as they are stored, where all the ways to name one algorithm are the same."""
    recipe = TrainingRecipe.of(settings)
    if recipe.algorithm is None:
        return recipe
    name = recipe.algorithm.name
    options = canonical_options(name, recipe.algorithm.options)
    if name in get_args(Objective) and not options:
        return recipe.model_copy(update={"objective": name, "algorithm": None})
    return recipe.model_copy(update={"algorithm": AlgorithmRecipe(name=name, options=options)})


def algorithm_of(recipe: TrainingRecipe) -> Algorithm:
    named = recipe.algorithm or AlgorithmRecipe(name=recipe.objective)
    return create_algorithm(
        named.name,
        named.options,
        selection=recipe.selection,
        critic_at_outcomes=recipe.critic_at_outcomes,
    )


def teaches_critic(scene: Scene, discount: float | None) -> bool:
    """A demonstration's scores say nothing of what is to come, and another discount's mislead."""
    return not scene.recorded and discount in (None, scene.discount)


def groups_of(scene: Scene, score_scale: float | Floats = 1.0) -> Groups:
    branches, tried, trunk = scene.branches, scene.action, scene.trunk_action[:, None]
    taken = (tried.kind == trunk.kind) & (tried.duration == trunk.duration)
    taken &= (tried.coordinates == trunk.coordinates).all(2)
    return Groups(
        action=tried,
        candidate_type=scene.candidate_type,
        is_oracle=scene.is_oracle,
        reward=branches.reward,
        score=branches.score,
        ended=branches.ended,
        followed=np.where(taken.any(1), taken.argmax(1), scene.is_oracle.argmax(1)),
        is_last=np.arange(scene.frames) == scene.frames - 1,
        discount=scene.discount,
        has_expert=branches.next_expert is not None,
        score_scale=score_scale,
    )
