"""An online loop on one core and on two, and its learner's peak memory at ten times the steps."""

import argparse
import os
import resource
import tempfile

from benchmarks.loop_returns import dataset_of, run_loop


def seconds_on(cores: set[int], task: str, steps: int) -> float:
    """Those of the rounds, which include start-up and validation."""
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as folder:
        status = run_loop(dataset_of(task), folder, 0, {"simulatorSteps": steps})
    return sum(each["seconds"] for each in status["history"])


def peak_megabytes() -> float:
    """Of the largest process so far, which is a learner."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="HalfCheetah-v5")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--part", choices=["cores", "memory"])
    given, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    two = seconds_on(set(cores[:2]), given.task, given.steps)
    if given.part != "memory":
        one = seconds_on(set(cores[:1]), given.task, given.steps)
        print(f"one core {one:.1f} s, two {two:.1f} s: {one / two:.2f}x", flush=True)
    if given.part != "cores":
        short = peak_megabytes()
        seconds_on(set(cores[:2]), given.task, 10 * given.steps)
        print(f"{short:.0f} MB, and {peak_megabytes():.0f} MB at ten times the steps")


if __name__ == "__main__":
    main()
