"""What a loop that names only its environment and its time scores in the plain environment.

Loops are kept under `cil-data/`, so an interrupted one resumes.
"""

import argparse

import gymnasium

from cil_runtime import learn, load_policy

ENVIRONMENTS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5")


def mean_return(uri: str, task: str, env: gymnasium.Env, episodes: int = 10) -> float:
    agent, total = load_policy(uri).agent(task), 0.0
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        agent.reset()
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            total, ended = total + float(reward), terminated or truncated
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for task in given.tasks:
        for seed in range(given.seeds):
            uri = f"cil-data/returns/{task}-{seed}"
            steps = learn(task, seconds=60 * given.minutes, seed=seed, uri=uri).history[-1]["steps"]
            plain = mean_return(uri, task, gymnasium.make(task))
            print(f"{task}, seed {seed}: {plain:,.0f} after {steps:,} steps", flush=True)


if __name__ == "__main__":
    main()
