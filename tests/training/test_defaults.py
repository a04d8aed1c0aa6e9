"""What a run learns when its spec sets next to nothing."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run
from tests.harness.datasets import make_dataset
from tests.harness.recordings import imported, write_robomimic
from tests.harness.training import train_here, training_job
from tests.harness.training_simulators import InUnits

pytestmark = pytest.mark.slow


class Corridor(gymnasium.Env):
    """The first frame shows which way to turn in the fourth."""

    observation_space, action_space = Box(-9, 9, (3,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.way = 0, int(self.np_random.integers(2))
        return np.float32([0, 2 * self.way - 1, self.np_random.uniform()]), {}

    def step(self, action):
        self.t += 1
        right = self.t == 4 and action == self.way
        return (
            np.float32([self.t, 0, self.np_random.uniform()]),
            float(right),
            self.t == 4,
            False,
            {},
        )


class Delay(gymnasium.Env):
    """Each step to the right costs a little, and only the far end pays."""

    observation_space, action_space = Box(0, 9, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = int(self.np_random.integers(5))
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = min(self.x + int(action), 4)
        return np.float32([self.x]), (self.x == 4) - 0.05 * int(action), False, False, {}


class Pictured(InUnits):
    """The picture shows where the goal is from here."""

    def render(self, size):
        place = (np.mgrid[:size, :size] / size * 6 - 3) - self.gap[:, None, None]
        spot = 255 * np.exp(-np.square(place).sum(0) / 0.2)
        return np.repeat(spot[:, :, None], 3, 2).astype(np.uint8)


gymnasium.register("DefaultsCorridor-v0", Corridor, max_episode_steps=9)
gymnasium.register("DefaultsDelay-v0", Delay, max_episode_steps=100)


def default_job(where, *data, episodes=10, **spec):
    unset = {"epochs": 20, "model": {}, "sampler": {}, "validation": {"checks": 1}}
    evaluation = {"episodes_per_task": episodes}
    return training_job(where, *data, evaluation=evaluation, **unset | spec)


def demonstrations(folder, task, expert, count):
    env, episodes = gymnasium.make(task), []
    for seed in range(count):
        seen, actions, ended = [env.reset(seed=seed)[0]], [], False
        while not ended:
            actions.append(expert(env.unwrapped, seen[-1]))
            after, _, ended, _, _ = env.step(actions[-1])
            seen.append(after)
        episodes.append({"obs/state": np.array(seen[:-1]), "actions": np.array(actions)})
    source = write_robomimic(folder / "demos.hdf5", episodes)
    imported(folder / "data", source, simulator={"name": "gymnasium"}, tasks=[task])
    return folder / "data"


def test_a_clone_does_not_copy_its_own_past(tmp_path):
    def along_the_velocity(env, seen):
        return np.float32([1 if seen[1] >= 0 else -1])

    data = demonstrations(tmp_path, "MountainCarContinuous-v0", along_the_velocity, 20)
    job = default_job(tmp_path / "run", data, episodes=5, objective="cloning")
    result = train_here(job).training
    assert result.evaluation.mean_return > 85

    assert train_here(job).training == result
    with pytest.raises(CilError, match="holds another run"):
        train_here(
            default_job(
                tmp_path / "run", data, episodes=5, objective="cloning", model={"hidden": 8}
            )
        )


def test_a_task_that_needs_memory_gets_it(tmp_path):
    data = demonstrations(
        tmp_path, "DefaultsCorridor-v0", lambda env, _: env.way * (env.t == 3), 80
    )
    result = train_here(default_job(tmp_path / "run", data, episodes=20, objective="cloning"))
    assert result.training.evaluation.mean_return == 1


def test_a_camera_run_uses_its_pictures(tmp_path):
    simulator = {"name": f"{__name__}:Pictured", "options": {"near": 0.25}}
    scenes = {"tasks": ["go"], "scenes_per_task": 40, "scenes_per_shard": 20}
    make_dataset(
        tmp_path / "data", simulator=simulator, **scenes, cameras=[{"name": "default", "size": 16}]
    )
    inputs = {"cameras": ["default"], "features": "none"}
    job = default_job(tmp_path / "run", tmp_path / "data", episodes=20, inputs=inputs)
    assert train_here(job).training.evaluation.success_rate >= 0.9
    assert open_run(job.spec.storage).record.recipe.model.name == "mlp"


@pytest.mark.parametrize(
    ("other", "model"),
    [({}, {}), ({"discount": 0.5}, {}), (None, {"name": "tests.harness.plugin_networks:Reflex"})],
    ids=["beside no discount", "beside another", "without values"],
)
def test_a_critic_carries_a_late_reward_back(tmp_path, other, model):
    """Branches are one step long, so only a critic can show the way from the start."""
    scenes = {"simulator": {"name": "gymnasium"}, "tasks": ["DefaultsDelay-v0"], "k": 2}
    scenes |= {"continuation": 0, "scenes_per_shard": 30, "max_frames_per_scene": 2}
    outside = [] if other is None else [tmp_path / "other"]
    for where in outside:
        make_dataset(where, **scenes | other | {"scenes_per_task": 1, "max_frames_per_scene": 1})
    run = None
    for number in range(5):
        data, policy = tmp_path / f"data{number}", run and Location(uri=str(run))
        make_dataset(data, **scenes, scenes_per_task=30, discount=0.9, policy=policy, seed=number)
        run, earlier = tmp_path / f"run{number}", run
        spec = {"init_from": earlier, "model": model, "steps": 60, "learning_rate": 0.01}
        train_here(default_job(run, *outside, data, episodes=10 * (number == 4), **spec))
    assert load_policy(str(run)).config.discount == 0.9
    assert open_run(Location(uri=str(run))).record.result.evaluation.mean_return > 90
