"""Small networks and scenes on the toy simulator, for tests of the model and the loss."""

from functools import cache

import numpy as np
import torch

from cil_runtime.branching.player import Player
from cil_runtime.feed.collation import collate
from cil_runtime.feed.groups import algorithm_of, groups_of
from cil_runtime.feed.lessons import Lesson, Lessons
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.formats.recipes import DatasetRecipe, ModelRecipe, TrainingRecipe
from cil_runtime.model import ModelConfig, Policy, build_network
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.registry import create_simulator

TASKS = ("push-to-goal", "sort-objects")


def toy():
    return create_simulator("toy", {})


@cache
def toy_scenes(k=8):
    recipe = DatasetRecipe(simulator={"name": "toy"}, tasks=TASKS, k=k, max_frames_per_scene=6)
    player = Player(open_batch(toy()), recipe)
    return [player.play(task, index) for task in TASKS for index in range(2)]


def toy_config(**settings):
    simulator = toy()
    return ModelConfig(
        settings=ModelRecipe(**settings if "name" in settings else {"hidden": 16, **settings}),
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
        tasks=TASKS,
        normalisation=fit_normalisation(toy_scenes()),
    )


def toy_network(seed=0, **settings):
    """An untrained network whose heads, unlike a fresh one's, clearly depend on its inputs."""
    torch.manual_seed(seed)
    network = build_network(toy_config(**settings))
    torch.nn.init.normal_(network.actor.output.weight)
    return network


def toy_policy(seed=0, provenance=None, **settings):
    return Policy(toy_config(**settings), toy_network(seed, **settings).state_dict(), provenance)


def critic_targets(scene):
    """What the default algorithm has the critic learn at each frame, `[T, N]`."""
    returns = algorithm_of(TrainingRecipe()).targets(groups_of(scene)).returns
    return returns if returns.ndim == 2 else returns[:, None]


def segment(scene, start=0, stop=None):
    return scene, np.arange(scene.frames)[start:stop]


def window_of(lanes, config, lookahead=0, **recipe):
    """One window that holds all of the lanes' segments."""
    recipe = TrainingRecipe(**recipe)
    teach = Lessons(recipe, config.normalisation, config.tasks, config.inputs, lookahead)
    parts = [teach(scene)[frames] for lane in lanes for scene, frames in lane]
    loads = [sum(len(frames) for _, frames in lane) for lane in lanes]
    playing = np.arange(max(loads) + 1)[:, None] < loads
    if not parts:
        return collate(teach(toy_scenes()[0]).blank(), playing, config)
    by_lane = (playing.T.cumsum() - 1).reshape(playing.T.shape)
    return collate(Lesson.gather(parts)[by_lane.T[playing]], playing, config)
