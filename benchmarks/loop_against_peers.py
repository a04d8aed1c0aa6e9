"""How soon a loop, PPO and SAC each reach a return of 4,000 on HalfCheetah, start-up included.

Needs `pip install stable-baselines3`. The peers have RL Zoo's tuned settings for HalfCheetah. Each
side is a process of its own, run in turn, and has arrived once its deterministic policy averages
the target over 10 episodes. A peer's clock stops during those tests. The loop's doesn't.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time

TASK, TARGET, EPISODES = "HalfCheetah-v5", 4000, 10
PATIENCE_SECONDS = 1800
TEST_EVERY_SECONDS = 15


def build_peer(name: str, seed: int):
    import torch
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env, test_env = make_vec_env(TASK, seed=seed), make_vec_env(TASK, seed=seed + 1000)
    if name == "SAC":
        return SAC("MlpPolicy", env, learning_starts=10_000, seed=seed), test_env
    env = VecNormalize(env, gamma=0.98)
    test_env = VecNormalize(test_env, training=False, norm_reward=False)
    test_env.obs_rms = env.obs_rms
    network = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU}
    network["net_arch"] = {"pi": [256, 256], "vf": [256, 256]}
    tuned = {"batch_size": 64, "n_steps": 512, "n_epochs": 20, "learning_rate": 2.0633e-05}
    tuned |= {"gamma": 0.98, "gae_lambda": 0.92, "clip_range": 0.1, "max_grad_norm": 0.8}
    tuned |= {"ent_coef": 0.000401762, "vf_coef": 0.58096}
    return PPO("MlpPolicy", env, policy_kwargs=network, seed=seed, **tuned), test_env


def train_peer(name: str, seed: int, began: float, patience: float) -> dict:
    from stable_baselines3.common.evaluation import evaluate_policy

    model, test_env = build_peer(name, seed)
    state = {"seconds": 0.0, "return": -float("inf"), "steps": 0}
    paused = 0.0

    def keep_going(*_) -> bool:
        nonlocal paused
        now = time.time()
        if now - began - paused < state["seconds"] + TEST_EVERY_SECONDS:
            return True
        scored = float(evaluate_policy(model, test_env, EPISODES)[0])
        state.update(
            {"seconds": now - began - paused, "return": scored, "steps": model.num_timesteps}
        )
        paused += time.time() - now
        return scored < TARGET and state["seconds"] < patience

    model.learn(10**8, callback=keep_going)
    return state


def run_peer(name: str, seed: int, patience: float) -> dict:
    given = ["--peer", name, "--seed", seed, "--began", time.time(), "--patience", patience]
    command = [sys.executable, "-m", "benchmarks.loop_against_peers", *map(str, given)]
    return json.loads(subprocess.check_output(command))


def run_loop(seed: int) -> dict:
    from benchmarks.learning_table import run_resources

    with tempfile.TemporaryDirectory() as folder:
        spec = {
            "rounds": 200,
            "stopAt": {"meanReturn": TARGET},
            "dataset": {"simulator": {"name": "gymnasium"}, "tasks": [TASK], "seed": seed},
            "training": {"seed": seed},
            "storage": {"uri": folder},
        }
        head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "race"}}
        began = time.time()
        status = run_resources(json.dumps(head | {"spec": spec}))[0]["status"]
        seconds = time.time() - began
    steps = sum(each["simulatorSteps"] for each in status["history"])
    return {"seconds": seconds, "return": status["validation"]["meanReturn"], "steps": steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=PATIENCE_SECONDS, help="in seconds")
    parser.add_argument(
        "--times", type=float, default=math.inf, help="stop a peer at this multiple of cil's time"
    )
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    parser.add_argument("--began", type=float, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        print(json.dumps(train_peer(given.peer, given.seed, given.began, given.patience)))
        return
    ours = run_loop(given.seed)
    patience = min(given.patience, given.times * ours["seconds"])
    print(f"cil: {ours['return']:,.0f} after {ours['seconds']:.0f} s and {ours['steps']:,} steps")
    for name in ("SAC", "PPO"):
        peer = run_peer(name, given.seed, patience)
        print(
            f"{name}: {peer['return']:,.0f} after {peer['seconds']:.0f} s and {peer['steps']:,} "
            f"steps, {peer['seconds'] / ours['seconds']:.1f}x as long",
            flush=True,
        )
        # Only the better peer counts, so the second needs no longer than the first took.
        patience = min(patience, peer["seconds"])


if __name__ == "__main__":
    main()
