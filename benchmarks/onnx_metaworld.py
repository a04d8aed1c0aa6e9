"""Scores an exported policy with Meta-World's own evaluator, on its MT1 benchmark.

Run it by its path, in an environment that has only onnxruntime and metaworld.
"""

import argparse
import json
import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import gymnasium
import numpy as np
import onnxruntime
from metaworld.evaluation import evaluation


class Agent:
    def __init__(self, session, task: int) -> None:
        self._session, inputs = session, {each.name: each for each in session.get_inputs()}
        self._inputs = {"state": np.zeros((1, inputs["state"].shape[1]), np.float32)}
        if "task" in inputs:
            self._inputs["task"] = np.array([task])

    def reset(self, env_mask) -> None:
        self._inputs["state"][env_mask] = 0

    def eval_action(self, observations):
        inputs = self._inputs | {"observation": np.float32(observations)}
        actions, self._inputs["state"] = self._session.run(None, inputs)
        return actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="from cil export --format onnx")
    parser.add_argument("--episodes", type=int, default=50)
    given = parser.parse_args()
    session = onnxruntime.InferenceSession(given.file)
    tasks = json.loads(session.get_modelmeta().custom_metadata_map["cil.tasks"])
    for number, task in enumerate(tasks):
        envs = gymnasium.vector.SyncVectorEnv(
            [lambda task=task: gymnasium.make("Meta-World/MT1", env_name=task, seed=0)],
            autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP,
        )
        success, *_ = evaluation(Agent(session, number), envs, given.episodes)
        print(f"{task}: {100 * success:.0f}% of {given.episodes} episodes")


if __name__ == "__main__":
    main()
