"""Generation's simulator steps a second in one process, as a share of a bare loop of `env.step`.

    python -m benchmarks.restoring [TASK...]

Generation has a dataset's defaults. The last columns are the milliseconds that a group of four
branches takes, early and late in an episode. Where a copy is dear, branches with the same discrete
action are played once, so compare the continuous LunarLander too.
"""

import argparse
import time

import gymnasium
import numpy as np

from cil_runtime.branching.start import start_player
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators import Actions
from cil_runtime.simulators.check import random_action

PACKAGES = {
    "Pendulum-v1": "gymnasium",
    "Hopper-v5": "gymnasium",
    "FetchPush-v4": "gymnasium_robotics",
    "dm_control/cartpole-swingup-v0": "shimmy",
    "dm_control/walker-walk-v0": "shimmy",
    "MiniGrid-DoorKey-6x6-v0": "minigrid",
    "LunarLander-v3": "gymnasium",
    "LunarLanderContinuous-v3": "gymnasium",
    "gym_pusht/PushT-v0": "gym_pusht",
}
FRAMES = 10
# A whole batch of these would take many minutes.
SCENES = {"gym_pusht/PushT-v0": 1}


def bare_rate(task, seconds):
    env, steps, began = gymnasium.make(task, disable_env_checker=True), 0, time.perf_counter()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(100)]
    while time.perf_counter() - began < seconds:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        steps += len(actions)
    return steps / (time.perf_counter() - began)


def generation_rate(player, task, seconds, count):
    """After a first batch of scenes, which makes the live copies."""
    player.play_many(task, range(count))
    steps, first, began = 0, count, time.perf_counter()
    while time.perf_counter() - began < seconds:
        scenes = player.play_many(task, range(first, first := first + count))
        steps += sum(scene.simulator_steps for scene in scenes)
    return steps / (time.perf_counter() - began)


def group_milliseconds(batch, task):
    """Of each frame of the longest of a few episodes, which follow their best branch."""
    rng, episodes = np.random.default_rng(0), []
    for seed in range(2):
        (states, _), times = batch.reset(task, [seed]), []
        while len(times) < 500:
            actions = Actions.of([random_action(batch.simulator.action_spec, rng) for _ in "abcd"])
            began = time.perf_counter()
            after, outcomes = batch.step(states[[0] * 4], actions)
            times.append(1000 * (time.perf_counter() - began))
            if outcomes.ended[best := outcomes.reward.argmax()]:
                break
            states = after[[best]]
        episodes.append(times)
    return max(episodes, key=len)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(PACKAGES))
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    print("| Task | Restored by | Bare | Generation | Share | First frames | Middle | Last |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for task in arguments.tasks:
        simulator = {"name": "gymnasium", "options": {"imports": [PACKAGES[task]]}}
        player, _ = start_player(DatasetRecipe(simulator=simulator, tasks=[task]), None)
        ours, bare = (
            generation_rate(player, task, arguments.seconds, SCENES.get(task, player.lanes)),
            bare_rate(task, arguments.seconds),
        )
        times = group_milliseconds(player.batch, task)
        starts = 0, len(times) // 2, max(len(times) - FRAMES, 0)
        frames = " | ".join(
            f"{np.median(times[at : at + FRAMES]):.2f} (frame {at})" for at in starts
        )
        way = player.simulator.restoring.partition(":")[0]
        print(
            f"| {task} | {way} | {bare:,.0f} | {ours:,.0f} | {ours / bare:.0%} | {frames} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
