"""A loop that starts from 20 demonstrations of FetchPickAndPlace, against an MLP that clones them.

A script plays the demonstrations into a robomimic file, and is given to nobody. The MLP has two
layers of 256 and shares no code with cil. As the loop keeps its best round, the MLP keeps its best
regularisation, on validation scenes. Both policies are scored in Gymnasium's own environment, on
the same seeds. The loop's results are kept in the folder, so a comparison resumes.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import gymnasium
import gymnasium_robotics
import h5py
import numpy as np
import torch
from torch import nn

from benchmarks.learning_table import run_resources
from cil_runtime.model import load_policy

TASK = "FetchPickAndPlace-v4"
DEMONSTRATIONS = 20
FIRST_TEST_SEED = 1_000_000
FIRST_VALIDATION_SEED = 2_000_000
UPDATES = 5000
# Weight decay, and noise on the standardised inputs. The second pair is the loop's own.
REGULARISERS = ((0.01, 0), (0.3, 0.05), (1, 0), (0.3, 0.1))


def scripted(seen):
    """Hover, descend, close the fingers, carry."""
    state = seen["observation"]
    to_block, opening = state[6:9], state[9] + state[10]
    if np.linalg.norm(to_block) < 0.02 and opening < 0.056:
        move, grip = seen["desired_goal"] - seen["achieved_goal"], -1
    elif np.linalg.norm(to_block) < 0.015:
        move, grip = to_block, -1
    else:
        move, grip = to_block + np.array([0, 0, 0.06]) * (np.linalg.norm(to_block[:2]) >= 0.02), 1
    return np.clip([*(10 * move), grip], -1, 1).astype(np.float32)


def play(env, act, seed):
    """Each step's observation, action and success."""
    seen, _ = env.reset(seed=seed)
    for _ in range(env.spec.max_episode_steps):
        action, before = act(seen), seen
        seen, _, _, _, info = env.step(action)
        yield before, action, bool(info["is_success"])


def record(env, path: Path, seed: int) -> None:
    with h5py.File(path, "w") as file:
        for number in range(DEMONSTRATIONS):
            seen, actions, _ = zip(*play(env, scripted, 1000 * seed + number), strict=True)
            file[f"data/demo_{number}/actions"] = actions
            for key in seen[0]:
                file[f"data/demo_{number}/obs/{key}"] = [each[key] for each in seen]


def inputs_of(seen) -> torch.Tensor:
    """The same numbers as cil's policy gets, the way to the goal included."""
    goal, reached = np.asarray(seen["desired_goal"]), np.asarray(seen["achieved_goal"])
    return torch.tensor(np.hstack([seen["observation"], reached, goal, goal - reached])).float()


def clone(path: Path, seed: int, decay: float, noise: float):
    with h5py.File(path) as file:
        inputs = torch.cat([inputs_of(each["obs"]) for each in file["data"].values()])
        wanted = torch.cat([torch.tensor(each["actions"][()]) for each in file["data"].values()])
    centre, scale = inputs.mean(0), inputs.std(0) + 1e-6
    torch.manual_seed(seed)
    hidden = (nn.Linear(len(centre), 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
    network = nn.Sequential(*hidden, nn.Linear(256, wanted.shape[1]))
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, UPDATES)
    for _ in range(UPDATES):
        batch = torch.randint(len(wanted), (128,))
        seen = (inputs[batch] - centre) / scale
        loss = (network(seen + noise * torch.randn_like(seen)) - wanted[batch]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    network.requires_grad_(False)
    return lambda seen: network((inputs_of(seen) - centre) / scale).clamp(-1, 1).numpy()


def loop(folder: Path, path: Path, seed: int, rounds: int) -> dict:
    simulator = {"name": "gymnasium", "options": {"imports": ["gymnasium_robotics"]}}
    dataset = {"simulator": simulator, "tasks": [TASK], "demonstrations": {"uri": str(path)}}
    dataset["maxFramesPerScene"] = 30
    spec = {"rounds": rounds, "dataset": dataset | {"seed": seed}, "training": {"seed": seed}}
    resource = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "fetch"}}
    resource["spec"] = spec | {"storage": {"uri": str(folder / f"loop-{seed}")}}
    [done] = run_resources(json.dumps(resource))
    return done["status"]


def success_of(env, act, episodes: int, reset=lambda: None, first=FIRST_TEST_SEED) -> float:
    """An episode succeeds once the block has been at the goal, as in cil's evaluation."""
    found = []
    for seed in range(first, first + episodes):
        reset()
        found.append(any(success for _, _, success in play(env, act, seed)))
    return mean(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--episodes", type=int, default=100)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    gymnasium.register_envs(gymnasium_robotics)
    env, rates = gymnasium.make(TASK), {"plain MLP": [], "tuned MLP": [], "loop": []}
    for seed in given.seeds:
        record(env, path := given.folder / f"demonstrations-{seed}.hdf5", seed)
        clones = [clone(path, seed, *each) for each in REGULARISERS]
        best = max(clones, key=lambda act: success_of(env, act, 100, first=FIRST_VALIDATION_SEED))
        rates["plain MLP"].append(success_of(env, clones[0], given.episodes))
        rates["tuned MLP"].append(success_of(env, best, given.episodes))
        agent = load_policy(loop(given.folder, path, seed, given.rounds)["policyUri"]).agent(TASK)
        rates["loop"].append(success_of(env, agent.act, given.episodes, agent.reset))
    for name, found in rates.items():
        print(f"{name}: {100 * mean(found):.1f} ({', '.join(f'{100 * r:.0f}' for r in found)})")


if __name__ == "__main__":
    main()
