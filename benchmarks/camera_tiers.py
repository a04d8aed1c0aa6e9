"""A camera policy's success on MT50 by tier of difficulty, which is how papers report it.

The tiers are those of LeRobot's Meta-World benchmark.
Results are kept under `cil-data/`, so an interrupted study resumes and a finished one only prints.
"""

from pathlib import Path
from statistics import mean

from benchmarks.learning_table import run_resources

STUDY = Path(__file__).parent / "cameras" / "mt50.yaml"
HARDER = {
    "Medium": "basketball bin-picking box-close coffee-pull coffee-push hammer peg-insert-side "
    "push-wall soccer sweep sweep-into",
    "Hard": "assembly hand-insert pick-out-of-hole pick-place push push-back",
    "Very hard": "disassemble pick-place-wall shelf-place stick-pull stick-push",
}


def main() -> None:
    scores = run_resources(STUDY.read_text())[-1]["status"]["evaluation"]["tasks"]
    harder = {tier: [f"{name}-v3" for name in names.split()] for tier, names in HARDER.items()}
    tiers = {"Easy": list(set(scores).difference(*harder.values()))} | harder
    print("| | " + " | ".join(tiers) + " | Mean of the tiers | Mean of the tasks |")
    for who, rate in (("cil", "successRate"), ("The experts", "expertSuccessRate")):
        rates = [mean(scores[task][rate] for task in tasks) for tasks in tiers.values()]
        rates += [mean(rates), mean(each[rate] for each in scores.values())]
        print(f"| {who} | " + " | ".join(f"{100 * each:.1f}" for each in rates) + " |")


if __name__ == "__main__":
    main()
