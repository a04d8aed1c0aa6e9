"""How fast a dataset is made when a policy drives it, against bare simulation of the same actions.

cil's side plays, encodes, writes and commits shards, with a dataset's default settings and a
loop's default network. One process, in CPU seconds. The two sides take turns, and each figure is
the median of the rounds.
"""

import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from mujoco.rollout import Rollout

from cil_runtime.api.location import Location
from cil_runtime.branching.start import start_player
from cil_runtime.datasets.shards import build_shard
from cil_runtime.generation.driver import worker_settings
from cil_runtime.generation.manifest_writer import ManifestWriter, Offer
from cil_runtime.storage import open_store
from tests.harness.datasets import dataset_job, make_dataset
from tests.harness.training import train_here, training_job

ROUNDS = 3
SCENES = 32
TASKS = ("Pendulum-v1", "Acrobot-v1", "Reacher-v5", "Ant-v5", "FetchPush-v4", "HalfCheetah-v5")
Timed = Callable[[], float]
"""Does some work, and returns its steps a second."""


def trained(folder: Path, spec: dict) -> Location:
    small = {"scenes_per_task": 2, "max_frames_per_scene": 5}
    make_dataset(folder / "dataset", **spec | small)
    settings = {
        "model": {"name": "mlp"},
        "validation": {"checks": 1},
        "evaluation": {"episodes_per_task": 0},
    }
    train_here(training_job(folder / "run", folder / "dataset", steps=50, **settings))
    return Location(uri=str(folder / "run"))


class Generation:
    """Each call adds a shard to a dataset."""

    def __init__(self, folder: Path, spec: dict, policy: Location) -> None:
        settings = worker_settings(dataset_job(folder, policy=policy, **spec))
        self.player, identity = start_player(settings.recipe, policy)
        self.store, self.task = open_store(folder), spec["tasks"][0]
        self.writer = ManifestWriter(self.store, identity, SCENES * (ROUNDS + 1))
        self.starts = itertools.count(0, SCENES)

    def __call__(self) -> float:
        began, first = time.process_time(), next(self.starts)
        self.scenes = self.player.play_many(self.task, range(first, first + SCENES))
        encoded = build_shard(self.scenes, with_policy=True)
        self.store.write(encoded.shard.key, encoded.data)
        self.writer.commit([Offer(encoded.shard)])
        return encoded.shard.simulator_steps / (time.process_time() - began)


def bare_steps(ours: Generation) -> Timed:
    """The latest trunks again in the plain environment. Its resets aren't timed."""
    env, to_native = gymnasium.make(ours.task), ours.player.simulator.to_native

    def play() -> float:
        steps = seconds = 0
        for scene in ours.scenes * 2:
            actions = [to_native(scene.trunk_action.one(n)) for n in range(scene.frames)]
            env.reset(seed=scene.seed)
            began = time.process_time()
            for action in actions:
                env.step(action)
            steps, seconds = steps + len(actions), seconds + time.process_time() - began
        return steps / seconds

    return play


def bare_rollout(ours: Generation, decisions: int = 5) -> Timed:
    """The latest scenes' candidates from their own snapshots, in one call."""
    env = gymnasium.make(ours.task).unwrapped
    model, rollout, data = env.model, Rollout(nthread=0), mujoco.MjData(env.model)

    def play() -> float:
        rows = np.array([np.frombuffer(state) for each in ours.scenes for state in each.states])
        actions = np.concatenate([scene.action.coordinates for scene in ours.scenes])
        starts = rows[:, : 1 + model.nq + model.nv].repeat(actions.shape[1], axis=0)
        controls = actions.reshape(-1, 1, model.nu).repeat(decisions * env.frame_skip, axis=1)
        began = time.process_time()
        rollout.rollout(model, data, starts, controls.astype(np.float64))
        return len(starts) * decisions / (time.process_time() - began)

    return play


def compare(task: str, folder: Path) -> None:
    options = {"imports": ["gymnasium_robotics"]} if task.startswith("Fetch") else {}
    spec = {"simulator": {"name": "gymnasium", "options": options}, "tasks": [task]}
    spec |= {"k": 8, "max_frames_per_scene": 30, "continuation": 4}
    ours = Generation(folder / "driven", spec, trained(folder, spec))
    bare = (bare_rollout if task == "HalfCheetah-v5" else bare_steps)(ours)
    pairs = [(ours(), bare()) for _ in range(ROUNDS + 1)][1:]
    own, limit = (statistics.median(side) for side in zip(*pairs, strict=True))
    shares = [each[0] / each[1] for each in pairs]
    print(
        f"{task}: {own:,.0f} steps a second against {limit:,.0f}, "
        f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
