"""A camera policy's success on MT50 by tier of difficulty, which is how papers report it.

After a loop, cloning gets as many pictures and updates, with the same network, in a single round
that the experts drive. The tiers are those of LeRobot's Meta-World benchmark.
Results are kept under `cil-data/`, so an interrupted study resumes and a finished one only prints.
"""

import argparse
import json
import math
from pathlib import Path
from statistics import mean

from benchmarks.learning_table import run_resources
from cil_runtime.datasets import open_dataset
from cil_runtime.runs.record import open_run

STUDY = Path(__file__).parent / "loops" / "mt50-camera.yaml"
HARDER = {
    "Medium": "basketball bin-picking box-close coffee-pull coffee-push hammer peg-insert-side "
    "push-wall soccer sweep sweep-into",
    "Hard": "assembly hand-insert pick-out-of-hole pick-place push push-back",
    "Very hard": "disassemble pick-place-wall shelf-place stick-pull stick-push",
}


def cloning_like(loop: dict) -> dict:
    spec = loop["spec"]
    rounds = sorted(Path(spec["storage"]["uri"], "rounds").glob("[0-9]*"))
    first, *_ = manifests = [open_dataset(each / "dataset").manifest for each in rounds]
    pictures = sum(each.pictures for each in manifests)
    steps = sum(open_run(each / "run").record.total_steps for each in rounds)
    print(f"The loop drew {pictures:,} pictures, for {steps:,} updates", flush=True)
    scenes = math.ceil(first.scenes_per_task * pictures / first.pictures)
    single = {
        "rounds": 1,
        "dataset": spec["dataset"] | {"scenesPerTask": scenes, "k": 1},
        "training": spec["training"] | {"steps": steps},
        "storage": {"uri": spec["storage"]["uri"] + "-cloned"},
    }
    return {key: loop[key] for key in ("apiVersion", "kind", "metadata")} | {"spec": single}


def print_row(who: str, done: dict, rate: str = "successRate") -> None:
    scores = done["status"]["evaluation"]["tasks"]
    harder = [[f"{name}-v3" for name in names.split()] for names in HARDER.values()]
    tiers = [set(scores).difference(*harder), *harder]
    rates = [mean(scores[task][rate] for task in tasks) for tasks in tiers]
    rates += [mean(rates), mean(each[rate] for each in scores.values())]
    print(f"| {who} | " + " | ".join(f"{100 * each:.1f}" for each in rates) + " |", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    (done,) = run_resources(STUDY.read_text())
    print("| | Easy | " + " | ".join(HARDER) + " | Mean of the tiers | Mean of the tasks |")
    print_row("The experts", done, "expertSuccessRate")
    print_row("cil", done)
    print_row("Cloning", run_resources(json.dumps(cloning_like(done)))[0])


if __name__ == "__main__":
    main()
