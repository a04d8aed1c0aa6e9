"""What a loop with no settings makes of experts who misjudge where things are.

One policy learns three Meta-World tasks, and then plays 50 scenes of each in the plain environment.
Loops are kept under `cil-data/biased/`, so an interrupted one resumes.
"""

import argparse

from benchmarks.loop_returns import run_loop
from benchmarks.plain import metaworld_rate
from cil_runtime import load_policy

TASKS = ["reach-v3", "push-v3", "pick-place-v3"]
BIASES = {
    "right": {"object": [0.02, 0, 0], "goal": [0.03, 0, 0]},
    "near": {"object": [0, -0.02, 0], "goal": [0, -0.04, 0]},
    "askew": {"object": [-0.02, 0.01, 0.01], "goal": [-0.04, 0.03, 0.02]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("biases", nargs="*", default=list(BIASES))
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in given.biases:
        simulator = {"name": "metaworld", "options": {"expertBias": BIASES[name]}}
        uri, stop = f"cil-data/biased/{name}-{given.seed}", {"seconds": given.seconds}
        status = run_loop({"simulator": simulator, "tasks": TASKS}, uri, given.seed, stop)
        policy, steps = load_policy(uri), sum(each["simulatorSteps"] for each in status["history"])
        rates = ", ".join(
            f"{each} {metaworld_rate(each, policy.agent(each)):.0%}" for each in TASKS
        )
        expert = status["baseline"]["successRate"]
        print(f"{name}: {rates}, in {steps:,} steps; the expert {expert:.0%}", flush=True)


if __name__ == "__main__":
    main()
