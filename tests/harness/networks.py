"""Small networks and scenes on the toy simulator, for tests of the model and the loss."""

from functools import cache

import torch

from cil_runtime.branching.player import ScenePlayer
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.formats.recipes import DatasetRecipe, ModelRecipe
from cil_runtime.model import ActorCritic, ModelConfig
from cil_runtime.simulators.registry import create_simulator

TASKS = ("push-to-goal", "sort-objects")


def toy():
    return create_simulator("toy", {})


@cache
def toy_scenes(k=8):
    recipe = DatasetRecipe(simulator={"name": "toy"}, tasks=TASKS, k=k, max_frames_per_scene=6)
    player = ScenePlayer(toy(), recipe)
    return [player.play(task, index) for task in TASKS for index in range(2)]


def toy_network(seed=0, **settings):
    """An untrained network whose heads, unlike a fresh one's, clearly depend on its inputs."""
    simulator = toy()
    config = ModelConfig(
        settings=ModelRecipe(**{"hidden": 16, **settings}),
        observation_schema=simulator.schema,
        action_spec=simulator.action_spec,
        tasks=TASKS,
        normalisation=fit_normalisation(toy_scenes()),
    )
    torch.manual_seed(seed)
    model = ActorCritic(config)
    torch.nn.init.normal_(model.actor.output.weight)
    return model
