"""Measures a trained policy beside versions of it that can't have learned."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.results import Evaluation
from cil_runtime.branching.player import Player
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.scene import Scene
from cil_runtime.evaluation.scenes import play_episodes
from cil_runtime.model import Policy, load_policy
from cil_runtime.ranks import Ranks
from cil_runtime.runs.record import open_run
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check import random_action
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.spaces import Action, Actions, Observation

_CALIBRATION_SCENES = 200


class Control(Policy):
    """A copy of a policy, for a subclass to change how it acts."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.config, policy.network.state_dict())
        self._rng = np.random.default_rng(0)


class Forgetful(Control):
    """The same weights, with the GRU reset at every step."""

    def act_batch(self, task, seen, state, rngs=None):
        return super().act_batch(task, seen, self.initial_state(len(seen.mask)))


class Random(Control):
    """Uniform over all actions."""

    def act_batch(self, task, seen, state, rngs=None):
        spec = self.config.action_spec
        return Actions.of([random_action(spec, self._rng) for _ in seen.mask]), state


class Still(Control):
    """All coordinates zero, which beats random actions wherever control has a cost."""

    def act_batch(self, task, seen, state, rngs=None):
        zeros = np.zeros(self.config.action_spec.max_coordinates, np.float32)
        return Actions.of([Action(0, 0, zeros)] * len(seen.mask)), state


def measure(dataset_uri: str, run_uri: str) -> dict[str, float]:
    """Success in % where the simulator has it, else returns; and the coverage of any quantiles."""
    manifest, policy = open_dataset(dataset_uri).manifest, load_policy(run_uri)
    recipe, settings = manifest.identity.recipe, open_run(run_uri).record.recipe.evaluation
    [task] = recipe.tasks
    simulator = create_simulator(recipe.simulator.name, recipe.simulator.options, [task])

    def play(player: Policy) -> Evaluation:
        return play_episodes(
            player,
            {task: simulator},
            settings,
            split="test",
            ranks=Ranks(),
            progress=lambda *_: None,
        ).summary()

    players = {"policy": policy, "random": Random(policy)}
    if simulator.success_reward is None:
        players["zero action"] = Still(policy)
        return {f"return, {name}": play(player).mean_return for name, player in players.items()}
    players["GRU reset"] = Forgetful(policy)
    figures = {f"success, {name}": 100 * (play(p).success_rate or 0) for name, p in players.items()}
    if count := policy.config.settings.quantiles:
        # The scenes that the dataset would get next if it grew.
        unseen = range(manifest.scene_count, manifest.scene_count + _CALIBRATION_SCENES)
        player = Player(open_batch(simulator), recipe)
        shares = coverage(policy, (player.play(task, index) for index in unseen))
        for index, share in enumerate(shares):
            figures[f"scores below the {(index + 0.5) / count:.0%} quantile"] = 100 * share
    return figures


def coverage(policy: Policy, scenes: Iterable[Scene]) -> NDArray[np.float64]:
    """For each predicted quantile, the share of all candidates that scored below it."""
    below = []
    for scene in scenes:
        state, seen = policy.initial_state(), scene.observation
        for frame, scores in enumerate(scene.branches.score):
            observation = Observation(seen.features[frame], seen.bodies[frame][seen.mask[frame]])
            _, quantiles = policy.value(scene.task, observation, state, scene.trunk_noise)
            _, state = policy.act(scene.task, observation, state)
            below.append(scores[:, None] < quantiles)
    return np.asarray(np.concatenate(below).mean(axis=0))
