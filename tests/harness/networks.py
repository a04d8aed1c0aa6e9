"""Small networks and scenes on the toy simulator, for tests of the model and the loss."""

from functools import cache

import numpy as np
import torch

from cil_runtime.branching.player import Player
from cil_runtime.feed.collation import Segment, collate
from cil_runtime.feed.groups import algorithm_of, groups_of
from cil_runtime.feed.lessons import Lessons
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
    return scene, np.arange(scene.frames)[start:stop], start


def window_of(lanes, config, lookahead=0, **recipe):
    """One window that holds all of the lanes' segments."""
    lessons = Lessons(TrainingRecipe(**recipe), config.normalisation)
    lanes = [[Segment(lessons(scene), *rest) for scene, *rest in lane] for lane in lanes]
    [window] = collate(lanes, 1, config, 1000, lookahead)
    return window
