"""Generation on robosuite against a bare loop of `env.step`, in steps for each second of CPU.

Both follow one script, with noise on its actions. Starting is left out of both.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.lift_demonstrations import ARGUMENTS, lift
from cil_runtime.datasets import open_dataset
from tests.harness.datasets import Generator, dataset_job

OPTIONS = {"reward_shaping": True, "expert": "benchmarks.lift_demonstrations:lift"}


def generation(scenes):
    """Branching, snapshots, Parquet and the manifest, in one worker."""
    with tempfile.TemporaryDirectory() as folder:
        simulator = {"name": "robosuite", "options": OPTIONS}
        job = dataset_job(Path(folder), simulator=simulator, tasks=["Lift"], scenes_per_task=scenes)
        generator = Generator(job)
        generator.worker._player.batch.reset("Lift", range(8))
        began = time.process_time()
        generator.finish()
        seconds = time.process_time() - began
        steps = sum(scene.simulator_steps for scene in open_dataset(job.spec.storage).scenes())
    return steps, seconds


def bare(steps):
    """Only the time in `env.step` counts."""
    import robosuite

    env = robosuite.make("Lift", reward_shaping=True, hard_reset=False, **ARGUMENTS)
    rng, seconds = np.random.default_rng(0), 0.0
    for step in range(steps):
        if step % 32 == 0:
            seen = env.reset()
        action = (lift(seen) + rng.normal(0, 0.15, 7)).clip(-1, 1)
        began = time.process_time()
        seen = env.step(action)[0]
        seconds += time.process_time() - began
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=4)
    steps, seconds = generation(parser.parse_args().scenes)
    ours, theirs = steps / seconds, steps / bare(steps)
    print(f"generation {ours:.0f} steps/s, env.step {theirs:.0f}: {ours / theirs:.0%} (target 70%)")


if __name__ == "__main__":
    main()
