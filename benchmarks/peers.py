"""Stable-Baselines3's learners, with RL Zoo's settings where it has them and otherwise their own.

`python -m benchmarks.peers NAME TASK TARGET PATIENCE BEGAN` trains one until its deterministic
policy reaches the target, and prints how long that took. Its clock stops while it is tested.
"""

import json
import sys
import time

import gymnasium

from tests.online.puzzles import Treasure, maker

EPISODES = 10
# Each MuJoCo task of RL Zoo's is tuned on its v4.
_WIDE = {"log_std_init": -2, "ortho_init": False, "net_arch": {"pi": [256] * 2, "vf": [256] * 2}}
_NORMALISED = {"normalize": True}
_DQN = {"batch_size": 128, "policy_kwargs": {"net_arch": [256, 256]}}
_LATE = {"learning_starts": 10_000}
# fmt: off
TUNED = {
    "PPO": {
        "Pendulum-v1": {"n_envs": 4, "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3,
                        "use_sde": True, "sde_sample_freq": 4},
        "Acrobot-v1": {**_NORMALISED, "n_envs": 16, "n_steps": 256, "gae_lambda": 0.94,
                       "n_epochs": 4},
        "MountainCar-v0": {**_NORMALISED, "n_envs": 16, "n_steps": 16, "gae_lambda": 0.98,
                           "n_epochs": 4},
        "Ant-v5": _NORMALISED,
        "Swimmer-v5": {**_NORMALISED, "n_envs": 4, "n_steps": 1024, "batch_size": 256,
                       "gamma": 0.9999, "gae_lambda": 0.98, "learning_rate": 6e-4},
        "HalfCheetah-v5": {**_NORMALISED, "n_steps": 512, "n_epochs": 20, "gamma": 0.98,
                           "gae_lambda": 0.92, "learning_rate": 2.0633e-5, "clip_range": 0.1,
                           "ent_coef": 0.000401762, "vf_coef": 0.58096, "max_grad_norm": 0.8,
                           "policy_kwargs": _WIDE},
        "Hopper-v5": {**_NORMALISED, "n_steps": 512, "n_epochs": 5, "batch_size": 32,
                      "gamma": 0.999, "gae_lambda": 0.99, "learning_rate": 9.80828e-5,
                      "ent_coef": 0.00229519, "vf_coef": 0.835671, "max_grad_norm": 0.7,
                      "policy_kwargs": _WIDE},
        "Walker2d-v5": {**_NORMALISED, "n_steps": 512, "n_epochs": 20, "batch_size": 32,
                        "learning_rate": 5.05041e-5, "clip_range": 0.1, "ent_coef": 0.000585045,
                        "vf_coef": 0.871923, "max_grad_norm": 1},
    },
    "SAC": {
        "Pendulum-v1": {"learning_rate": 1e-3},
        "Swimmer-v5": {**_LATE, "gamma": 0.999},
        **dict.fromkeys(("HalfCheetah-v5", "Ant-v5", "Hopper-v5", "Walker2d-v5"), _LATE),
    },
    "DQN": {
        "Acrobot-v1": {**_DQN, "n_timesteps": 100_000, "learning_rate": 6.3e-4,
                       "buffer_size": 50_000, "learning_starts": 0, "target_update_interval": 250,
                       "gradient_steps": -1, "exploration_fraction": 0.12,
                       "exploration_final_eps": 0.1},
        "MountainCar-v0": {**_DQN, "n_timesteps": 120_000, "learning_rate": 4e-3, "gamma": 0.98,
                           "buffer_size": 10_000, "learning_starts": 1000, "train_freq": 16,
                           "target_update_interval": 600, "gradient_steps": 8,
                           "exploration_fraction": 0.2, "exploration_final_eps": 0.07},
    },
}
# fmt: on
sparse = maker(Treasure)


def make(task: str) -> gymnasium.Env:
    """`Sparse` pays 1 for a success and nothing else, so its return is its success rate."""
    return sparse() if task == "Sparse" else gymnasium.make(task)


def build(name: str, task: str):
    """The model, an environment to test it in, and the steps that its schedules are laid over."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    settings = dict(TUNED[name].get(task, {}))
    env = make_vec_env(lambda: make(task), settings.pop("n_envs", 1), seed=0)
    test_env = make_vec_env(lambda: make(task), EPISODES, seed=1000)
    if settings.pop("normalize", False):
        env = VecNormalize(env, gamma=settings.get("gamma", 0.99))
        test_env = VecNormalize(test_env, training=False, norm_reward=False)
        test_env.obs_rms = env.obs_rms
    if settings.get("policy_kwargs") is _WIDE:
        settings["policy_kwargs"] = _WIDE | {"activation_fn": torch.nn.ReLU}
    steps = settings.pop("n_timesteps", 10**8)
    return getattr(stable_baselines3, name)("MlpPolicy", env, seed=0, **settings), test_env, steps


def train(name: str, task: str, target: float, patience: float, began: float) -> dict:
    from stable_baselines3.common.evaluation import evaluate_policy

    model, test_env, steps = build(name, task)
    found = {"seconds": 0.0, "score": None, "steps": 0, "arrived": False}

    def keep_going(*_) -> bool:
        nonlocal began
        now = time.time()
        if now - began < min(max(found["seconds"] + 1, 1.05 * found["seconds"]), patience):
            return True
        score = float(evaluate_policy(model, test_env, 100 if task == "Sparse" else EPISODES)[0])
        found.update(seconds=now - began, score=score, steps=model.num_timesteps)
        found["arrived"] = score >= target
        began += time.time() - now
        return not found["arrived"] and found["seconds"] < patience

    model.learn(steps, callback=keep_going)
    return found


if __name__ == "__main__":
    print(json.dumps(train(*sys.argv[1:3], *map(float, sys.argv[3:]))))
