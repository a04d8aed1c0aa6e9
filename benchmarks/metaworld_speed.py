"""Records per second on MT10, against a plain `env.step` loop and against bare `mj_step`.

The plain loop scores the very groups that cil made: the same snapshots, candidates, continuation
and stop at success, with one reward per decision. Bare physics repeats only cil's `mj_step` calls.
cil's time includes its resets, candidates and trunk; the other two are spared those.
"""

import argparse
import time
import warnings
from statistics import geometric_mean
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.policies import ENV_POLICY_MAP

from cil_runtime.branching.player import Player
from cil_runtime.branching.rollouts import ranked
from cil_runtime.datasets.scene import Scene
from cil_runtime.formats.recipes import DatasetRecipe, SimulatorRecipe
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.metaworld import MetaWorld
from cil_runtime.simulators.metaworld.features import READINGS, observation_of
from cil_runtime.simulators.metaworld.physics import open_env
from cil_runtime.simulators.metaworld.tasks import MT10

STATE = mujoco.mjtState.mjSTATE_INTEGRATION
RECIPE = DatasetRecipe(simulator=SimulatorRecipe(name="metaworld"), tasks=list(MT10))
HOLD = 4
TOLERANCE = 1e-6


def restore(env: Any, snapshot: bytes) -> None:
    mujoco.mj_setState(env.model, env.data, np.frombuffer(snapshot)[:-READINGS].copy(), STATE)
    env.curr_path_length = 0


def plain_branch(env: Any, expert: Any, action: Any) -> tuple[Any, float, bool, list[Any]]:
    """The readings after `action`, the branch's total and success, and the controls it used."""
    total, first, controls = 0.0, None, []
    for remaining in range(RECIPE.continuation, -1, -1):
        for _ in range(HOLD):
            readings, reward, _, _, info = env.step(action)
            controls.append((env.data.mocap_pos.copy(), env.data.ctrl.copy()))
        first = readings if first is None else first
        if info["success"]:
            return first, total + MetaWorld.success_reward * (remaining + 1), True, controls
        # Some rewards are float32, in which the sum would round by more than the tolerance.
        total += float(reward)
        if remaining:
            action = expert.get_action(readings.copy()).clip(-1, 1)
    return first, total, False, controls


def compare(env: Any, scene: Scene) -> tuple[float, float, int]:
    """Seconds in the plain loop and in bare physics, and how many records agree with cil's."""
    expert = ENV_POLICY_MAP[scene.task]()
    plain = bare = 0.0
    agreeing = 0
    for frame, snapshot in enumerate(scene.states):
        start = time.process_time()
        rows = []
        for action in scene.action.coordinates[frame]:
            restore(env, snapshot)
            rows.append(plain_branch(env, expert, action))
        plain += time.process_time() - start
        readings, totals, success, controls = zip(*rows, strict=True)

        for branch in controls:
            restore(env, snapshot)
            for env.data.mocap_pos, env.data.ctrl in branch:
                start = time.process_time()
                mujoco.mj_step(env.model, env.data, env.frame_skip)
                bare += time.process_time() - start

        features = np.array([observation_of(each).features for each in readings])
        seen = np.abs(features - scene.branches.next_observation.features[frame]).max(axis=1)
        scores = ranked(np.array([totals]), np.array([success]), np.zeros((1, len(rows)), bool))[0]
        scored = np.abs(scores - scene.branches.score[frame])
        agreeing += int((np.maximum(seen, scored) <= TOLERANCE).sum())
    return plain, bare, agreeing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=1, help="scenes of each task")
    scenes = parser.parse_args().scenes
    warnings.filterwarnings("ignore", message=r"Constant\(s\) may be too high")
    simulator = MetaWorld({})
    player = Player(open_batch(simulator), RECIPE)
    speedups, shares, all_records, all_agreeing = [], [], 0, 0
    print("| Task | Records/s | Plain loop | Speed-up | Share of `mj_step` | Within 1e-6 |")
    print("|---|--:|--:|--:|--:|--:|")
    for task in MT10:
        simulator.reset(task, 0)
        env = open_env(ALL_V3_ENVIRONMENTS[task])
        totals = np.zeros(5)
        for index in range(scenes):
            start = time.process_time()
            scene = player.play(task, index)
            seconds = time.process_time() - start
            env._last_rand_vec = simulator.physics.env._last_rand_vec
            env.reset()
            totals += (scene.is_oracle.size, seconds, *compare(env, scene))
        records, ours, plain, bare, agreeing = totals
        speedups.append(plain / ours)
        shares.append(bare / ours)
        all_records, all_agreeing = all_records + records, all_agreeing + agreeing
        print(
            f"| {task} | {records / ours:.0f} | {records / plain:.0f} | {plain / ours:.1f}x "
            f"| {bare / ours:.0%} | {agreeing / records:.1%} |",
            flush=True,
        )
    print(
        f"| All ({all_records:.0f} records) | | | {geometric_mean(speedups):.2f}x "
        f"| {geometric_mean(shares):.0%} | {all_agreeing / all_records:.1%} |"
    )


if __name__ == "__main__":
    main()
