"""Run by `peer-python`: saves checkpoints with LeRobot, and plays them in cil and without it."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

from cil_runtime.api.errors import CilError
from cil_runtime.evaluation.baseline import play_outside
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.outside import OutsidePolicy, provide
from cil_runtime.simulators import create_simulator
from cil_runtime.simulators.gymnasium import Gymnasium

TASK, SEED, STEPS = "Pendulum-v1", 5, 12
STATE, REST, IMAGE = "observation.state", "observation.environment_state", "observation.images.side"
ACT = {"dim_model": 16, "dim_feedforward": 16, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
ACT |= {"chunk_size": 4, "n_action_steps": 4, "pretrained_backbone_weights": None}
DIFFUSION = {"down_dims": (8, 16), "diffusion_step_embed_dim": 8, "num_inference_steps": 2}
CASES = {
    "queue": ("act", ACT, REST),
    "ensemble": ("act", ACT | {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}, REST),
    "camera": ("act", ACT, IMAGE),
    "diffusion": ("diffusion", DIFFUSION, REST),
}


def picture_of(env):
    shades = np.arange(32 * 32 * 3).reshape(32, 32, 3) * env.state[0]
    return (shades % 256).astype(np.uint8)


class Pictured(Gymnasium):
    def camera_names(self):
        return ["side"]

    def render_camera(self, camera, size):
        return picture_of(self._env)


def save(folder, name, options, second):
    kind, shape = (FeatureType.ENV, (3,)) if second == REST else (FeatureType.VISUAL, (3, 32, 32))
    inputs = {STATE: PolicyFeature(FeatureType.STATE, (3,)), second: PolicyFeature(kind, shape)}
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (1,))}
    config = make_policy_config(
        name, input_features=inputs, output_features=outputs, device="cpu", **options
    )
    values = {"mean": 0.3, "std": 0.7, "min": -1.5, "max": 1.8}
    shapes = {STATE: (3,), REST: (3,), IMAGE: (3, 1, 1), "action": (1,)}
    statistics = {k: {n: torch.full(s, v) for n, v in values.items()} for k, s in shapes.items()}
    parts = (
        get_policy_class(name)(config),
        *make_pre_post_processors(config, dataset_stats=statistics),
    )
    for part in parts:
        part.save_pretrained(folder)
    return parts


def play_plainly(policy, before, after):
    env, earned = gymnasium.make(TASK), 0.0
    observation, _ = env.reset(seed=SEED)
    policy.eval().reset()
    torch.manual_seed(SEED)
    for _ in range(STEPS):
        picture = torch.tensor(picture_of(env.unwrapped)).permute(2, 0, 1) / 255
        inputs = {STATE: torch.tensor(observation), REST: torch.tensor(observation), IMAGE: picture}
        inputs = {key: inputs[key][None] for key in policy.config.input_features}
        observation, reward, *_ = env.step(after(policy.select_action(before(inputs)))[0].numpy())
        earned += float(reward)
    return earned


def main(root):
    found = {}
    for case, arguments in CASES.items():
        parts = save(root / case / "pretrained_model", *arguments)
        policy = OutsidePolicy(provide(root / case), Pictured({"environment": TASK}), TASK)
        policy.require_snapshots()
        assert len(policy.save().actor) < 100_000
        played = play_outside(policy, TASK, [SEED], EvaluationRecipe(max_steps=STEPS))
        found[case] = played.returns[0], play_plainly(*parts)
    try:
        other = create_simulator("gymnasium", {}, ["CartPole-v1"])
        OutsidePolicy(provide(root / "queue"), other, "CartPole-v1")
    except CilError as error:
        found["refusal"] = error.message
    (root / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
