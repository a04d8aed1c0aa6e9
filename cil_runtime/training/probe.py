"""Tries a new run's network on a few frames, so that a broken one fails before it is stored."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from cil_runtime.datasets import Scene
from cil_runtime.feed.collation import collate
from cil_runtime.feed.lessons import Lessons
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model import ModelConfig, Policy, State, SumAndCount
from cil_runtime.model.plugins import blaming_network, build_network, load_weights
from cil_runtime.spaces import Views

_LANES = 2


def probe_network(
    config: ModelConfig, weights: Mapping[str, Tensor], recipe: TrainingRecipe, scene: Scene
) -> None:
    """It works on copies, and so leaves no trace in the weights."""
    network = build_network(config)
    load_weights(network, weights)
    with blaming_network("in initial_state"):
        state = network.initial_state(_LANES)
        if not (isinstance(state, Mapping) and all(len(t) == _LANES for t in state.values())):
            raise TypeError("it must return a mapping of names to tensors with n rows each")
    lookahead, frames = (
        getattr(network, "lookahead", 0),
        min(scene.frames, recipe.sampler.window, 4),
    )
    lesson = Lessons(recipe, config.normalisation, config.tasks, config.inputs, lookahead)(scene)
    playing = np.ones((frames, _LANES), bool)
    batch = collate(lesson[playing.nonzero()[0]], playing, config).batch
    with blaming_network("in losses"):
        terms, after = network.losses(batch, state)
        _require_like(after, state)
        if not all(isinstance(term, SumAndCount) and not term.sum.dim() for term in terms.values()):
            raise TypeError("its terms must each be a SumAndCount whose sum is one number")
        if not (learning := [term.sum for term in terms.values() if term.sum.requires_grad]):
            raise ValueError("no term depends on a parameter that requires a gradient")
    with blaming_network("in the backward pass"):
        sum(learning[1:], learning[0]).backward()  # type: ignore[no-untyped-call]

    policy, seen = Policy(config, weights), scene.observation[[0] * _LANES]
    pixels = {name: each[:_LANES].numpy() for name, each in batch.observations.images.items()}
    views = Views(seen.features, seen.bodies, seen.mask, pixels, np.empty(_LANES, object))
    _, after = policy.act_batch(scene.task, views if pixels else seen, policy.initial_state(_LANES))
    with blaming_network("in act"):
        _require_like(after, state)


def _require_like(returned: State, given: State) -> None:
    found, wanted = ({name: tuple(t.shape) for name, t in s.items()} for s in (returned, given))
    if found != wanted:
        raise ValueError(f"it returned a state of the shapes {found}, and was given {wanted}")
