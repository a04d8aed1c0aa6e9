"""Writes scripted demonstrations of robosuite's Lift as a robomimic file. A third of them fail.

They are played in the plain environment, with no part of cil. Those that fail aim beside the cube.
"""

import argparse
import json
from pathlib import Path

import h5py
import numpy as np

ARGUMENTS = {
    "robots": "Panda",
    "control_freq": 20,
    "has_offscreen_renderer": False,
    "use_camera_obs": False,
}
MOST_FRAMES = 80


def lift(observation, miss=(0.0, 0.0, 0.0)):
    """A script for Lift: above the cube, turn to its faces, down, close, and up."""
    way = observation["cube_pos"] + miss - observation["robot0_eef_pos"]
    width = np.ptp(observation["robot0_gripper_qpos"])
    turn = _yaw(observation["cube_quat"]) - _yaw(observation["robot0_eef_quat"])
    turn = (turn + np.pi / 4) % (np.pi / 2) - np.pi / 4
    aside, there = np.linalg.norm(way[:2]), np.linalg.norm(way) < 0.015
    if there and width < 0.05 and np.ptp(observation["robot0_gripper_qvel"]) < 0.02:
        return np.array([0, 0, 0.6, 0, 0, 0, 1.0])
    way[2] += min(2 * max(aside - 0.01, 0) + 0.1 * max(abs(turn) - 0.1, 0), 0.06)
    return np.array([*(15 * way).clip(-1, 1), 0, 0, np.clip(turn, -0.5, 0.5), 2.0 * there - 1])


def write_demonstrations(path, count=20, seed=0):
    """Returns whether each succeeded. `seed` decides the noise, and robosuite draws the scenes."""
    import robosuite

    rng, env, succeeded = np.random.default_rng(seed), robosuite.make("Lift", **ARGUMENTS), []
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        notes = {"env_name": "Lift", "env_version": robosuite.__version__, "type": 1}
        data.attrs["env_args"] = json.dumps({**notes, "env_kwargs": ARGUMENTS})
        for number in range(count):
            angle = rng.uniform(0, 2 * np.pi)
            miss = 0.08 * np.array([np.cos(angle), np.sin(angle), 0]) * (number % 3 == 1)
            columns = _play(env, miss, rng)
            group = data.create_group(f"demo_{number}")
            group.attrs["model_file"] = env.model.get_xml()
            group.attrs["num_samples"] = len(columns["actions"])
            group.update(columns)
            succeeded.append(bool(columns["dones"][-1]))
    return succeeded


def _play(env, miss, rng):
    seen, rows = env.reset(), []
    while len(rows) < MOST_FRAMES and not env._check_success():
        action = lift(seen, miss)
        action[:6] = (action[:6] + rng.normal(0, 0.05, 6)).clip(-1, 1)
        row = {f"obs/{key}": seen[key] for key in seen if key.startswith("robot0_")}
        row |= {"obs/object": seen["object-state"], "states": env.sim.get_state().flatten()}
        seen, reward, _, _ = env.step(action)
        rows.append(
            row | {"actions": action, "rewards": reward, "dones": int(env._check_success())}
        )
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def _yaw(quaternion):
    x, y, z, w = quaternion
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Releases up to 1.5.1 draw their scenes from here.
    np.random.seed(arguments.seed)
    succeeded = write_demonstrations(arguments.path, arguments.count, arguments.seed)
    print(f"{sum(succeeded)} of {len(succeeded)} succeed")


if __name__ == "__main__":
    main()
