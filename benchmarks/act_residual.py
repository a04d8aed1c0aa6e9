"""What a loop with no settings adds to a LeRobot ACT checkpoint that sees, and half succeeds.

LeRobot's own classes learn from a few scripted demonstrations. The checkpoint, and then the loop's
policy, play 50 scenes of the plain environment. Both are kept under `cil-data/act-residual/`.
It needs the extras `lerobot`, `metaworld` and `demonstrations`.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

from benchmarks.loop_returns import run_loop
from benchmarks.plain import metaworld_rate, metaworld_scene
from cil_runtime import load_policy
from cil_runtime.simulators.mujoco_pictures import render_mujoco
from cil_runtime.storage import file_checksum

FOLDER = Path("cil-data/act-residual")
CAMERA, SIZE, CHUNK = "corner4", 64, 16
STATE, IMAGE = "observation.state", f"observation.images.{CAMERA}"
SHAPE = {"dim_model": 128, "dim_feedforward": 256, "n_encoder_layers": 2, "use_vae": False}
SHAPE |= {"chunk_size": CHUNK, "n_action_steps": CHUNK, "pre_norm": True, "dropout": 0}


def see(env) -> dict:
    return {"images": {CAMERA: render_mujoco(env.model, env.data, SIZE, CAMERA)}}


def inputs_of(observation, images) -> dict:
    picture = torch.tensor(images[CAMERA].copy()).permute(2, 0, 1) / 255
    return {STATE: torch.tensor(observation[:4]).float(), IMAGE: picture}


def demonstrations(task: str, count: int) -> dict:
    from metaworld.policies import ENV_POLICY_MAP

    script, frames = ENV_POLICY_MAP[task](), []
    for seed in range(1000, 1000 + count):
        (env, observation), seen, actions, solved = metaworld_scene(task, seed), [], [], 0
        while solved < CHUNK and len(actions) < 200:
            seen.append(inputs_of(observation, **see(env)))
            actions.append(torch.tensor(script.get_action(observation).clip(-1, 1)).float())
            observation, *_, info = env.step(actions[-1].numpy())
            solved += info["success"]
        chunks = torch.stack(actions).unfold(0, CHUNK, 1).transpose(1, 2)
        frames += [each | {"action": chunk} for each, chunk in zip(seen, chunks, strict=False)]
    return {key: torch.stack([each[key] for each in frames]) for key in frames[0]}


def train(folder: Path, task: str, count: int, steps: int) -> None:
    torch.manual_seed(0)
    data = demonstrations(task, count)
    inputs = {
        STATE: PolicyFeature(FeatureType.STATE, (4,)),
        IMAGE: PolicyFeature(FeatureType.VISUAL, (3, SIZE, SIZE)),
    }
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (4,))}
    config = make_policy_config(
        "act",
        input_features=inputs,
        output_features=outputs,
        device="cpu",
        pretrained_backbone_weights=None,
        **SHAPE,
    )
    rows = {STATE: data[STATE], "action": data["action"][:, 0]}
    statistics = {k: {"mean": v.mean(0), "std": v.std(0) + 0.01} for k, v in rows.items()}
    statistics[IMAGE] = {"mean": torch.full((3, 1, 1), 0.45), "std": torch.full((3, 1, 1), 0.25)}
    policy = get_policy_class("act")(config)
    before, after = make_pre_post_processors(config, dataset_stats=statistics)
    optimiser = torch.optim.AdamW(policy.parameters(), 3e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-4, total_steps=steps)
    for chosen in torch.randint(len(data[STATE]), (steps, 32)):
        batch = {key: each[chosen] for key, each in data.items()}
        batch["action_is_pad"] = torch.zeros(32, CHUNK, dtype=torch.bool)
        optimiser.zero_grad()
        policy(before(batch))[0].backward()
        optimiser.step()
        schedule.step()
    for part in (before, after, policy):
        part.save_pretrained(folder)


class Checkpoint:
    """Played by LeRobot alone."""

    def __init__(self, folder: Path) -> None:
        self.policy = get_policy_class("act").from_pretrained(folder)
        self.before, self.after = make_pre_post_processors(self.policy.config, str(folder))
        self.reset = self.policy.reset

    def act(self, observation, images) -> np.ndarray:
        chosen = self.policy.select_action(self.before(inputs_of(observation, images)))
        return self.after(chosen)[0].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="door-open-v3")
    parser.add_argument("--demonstrations", type=int, default=3)
    parser.add_argument("--training-steps", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=360)
    given = parser.parse_args()
    task, folder = given.task, FOLDER / given.task / "checkpoint"
    if not (weights := folder / "model.safetensors").exists():
        train(folder, task, given.demonstrations, given.training_steps)
    checksum = file_checksum(weights)
    print(f"the checkpoint: {metaworld_rate(task, Checkpoint(folder), see=see):.0%}", flush=True)
    if not given.seconds:
        return
    dataset = {"simulator": {"name": "metaworld", "options": {"expert": False}}, "tasks": [task]}
    uri = str(FOLDER / task / "loop")
    status = run_loop(dataset, uri, 0, {"seconds": given.seconds}, initFrom={"uri": str(folder)})
    steps, policy = sum(each["simulatorSteps"] for each in status["history"]), load_policy(uri)
    rate = metaworld_rate(task, policy.agent(task), see=see)
    print(
        f"under a residual that reads {policy.config.inputs.features}: {rate:.0%}, {steps:,} steps"
    )
    print(f"its weights are {'unchanged' if file_checksum(weights) == checksum else 'CHANGED'}")


if __name__ == "__main__":
    main()
