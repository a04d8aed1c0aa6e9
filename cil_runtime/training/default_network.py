"""The network of a run that names none: `mlp`, unless the data shows that it can't do the task.

Given memory that it doesn't need, a network learns to repeat its own last action, and fails when
it has to act alone: the copycat problem (Wen et al., 2020).
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cil_runtime.datasets import Scene
from cil_runtime.feed.corpus import Corpus
from cil_runtime.formats.camera_encoder import NAME
from cil_runtime.formats.recipes import EncoderRecipe, ModelRecipe, TrainingRecipe
from cil_runtime.model import ModelConfig
from cil_runtime.training.optimiser import AdamW

_STEPS, _BATCH, _WIDTH = 400, 128, 64
# An action that is missed by less than this, on coordinates in [-1, 1], is only imprecise.
_TOLERANCE = 0.2
# Of the error of always guessing the mean action.
_UNEXPLAINED = 0.03
# Where the past is of no use, its many inputs raise the error on the scenes that are held back.
_MENDED = 0.75
# The usual encoder can't fit the objects of so many, even in the scenes that it trains on.
_MANY_TASKS = 8
_WIDE_ENCODER = EncoderRecipe(name=NAME, options={"width": 256, "channels": [32, 64, 96, 128]})


def memoryless(recipe: TrainingRecipe, corpus: Corpus) -> ModelRecipe | None:
    """The default `mlp`, or None if the spec or the observations call for another network."""
    encoder = recipe.model.encoder
    if recipe.model != ModelRecipe(encoder=encoder) or (encoder and encoder.name != NAME):
        return None
    # Bodies come in no order, which only the set encoder of `gru` allows for.
    if corpus.schema.max_bodies > 1 and recipe.inputs.features == "all":
        return None
    options: dict[str, float] = {"hidden": 128 if len(corpus.tasks) == 1 else 256}
    if recipe.inputs.cameras and recipe.objective == "cloning":
        # Pictures can't tell which side of a teacher's threshold a state is on, and the mean of
        # what it does on the two sides is often to stand still.
        options["median"] = True
    if recipe.inputs.cameras and len(corpus.tasks) >= _MANY_TASKS:
        options["layers"], encoder = 3, encoder or _WIDE_ENCODER
    return ModelRecipe(name="mlp", options=options, encoder=encoder)


def needs_memory(scenes: Iterable[Scene], config: ModelConfig) -> bool:
    """Whether a small network misses the oracle's actions, and one given the past mends that."""
    tables = [_table(scene, config) for scene in scenes]
    if len(tables) < 4:
        return False
    now, past, action = (torch.from_numpy(np.vstack(each)) for each in zip(*tables, strict=True))
    held_back = torch.cat([torch.full([len(t[0])], n % 4 == 3) for n, t in enumerate(tables)])
    alone = _error(_fitted(now, action, held_back), action[held_back])
    if alone <= _UNEXPLAINED * _error(action.mean(0), action[held_back]):
        return False
    both = torch.cat([now, (past - past.mean(0)) / (past.std(0) + 1e-6)], 1)
    return _error(_fitted(both, action, held_back), action[held_back]) < _MENDED * alone


def _table(scene: Scene, config: ModelConfig) -> list[NDArray[np.float32]]:
    """For each frame: what is seen, a summary of what was seen before, and the oracle's action."""
    seen, spec = config.normalisation.apply(scene.observation), config.action_spec
    now = np.hstack([seen.features, seen.bodies.sum(1)])
    task = np.eye(len(config.tasks))[[config.task_index(scene.task)] * len(now)]
    change = np.diff(now, axis=0, prepend=now[:1])
    mean = now.cumsum(0) / np.arange(1, len(now) + 1)[:, None]
    past = change, mean, np.maximum.accumulate(now), np.minimum.accumulate(now)
    oracle = scene.action[scene.is_oracle]
    choices = np.eye(len(spec.kinds))[oracle.kind], np.eye(len(spec.durations))[oracle.duration]
    parts = (now, task), past, (oracle.coordinates, *choices)
    return [np.hstack(each, dtype=np.float32) for each in parts]


def _fitted(inputs: Tensor, action: Tensor, held_back: Tensor) -> Tensor:
    """The guesses at the rows that are held back, of a network that learned the others."""
    network = nn.Sequential(
        *(nn.Linear(inputs.shape[1], _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()),
        nn.Linear(_WIDTH, action.shape[1]),
    )
    optimiser, rows = AdamW(network, {}, 0.1), (~held_back).nonzero()[:, 0]
    for step, batch in enumerate(rows[torch.randint(len(rows), (_STEPS, _BATCH))]):
        (network(inputs[batch]) - action[batch]).square().mean().backward()
        optimiser.step(0.01 * (1 - step / _STEPS), 1)
    guesses: Tensor = network(inputs[held_back]).detach()
    return guesses


def _error(guesses: Tensor, action: Tensor) -> float:
    return float(((guesses - action).abs() - _TOLERANCE).relu().square().mean())
