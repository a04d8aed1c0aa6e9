"""Gives both objectives the same search over the optimiser's settings.

Each study's first dataset and schedule are used. Policies are scored on the scenes of another
evaluation seed than the studies report. Results are kept under `cil-data/`, so a search resumes.
"""

import argparse
import itertools
import json
from pathlib import Path

import yaml

from benchmarks.learning_table import Resource, run_resources

FOLDER = Path(__file__).parent / "learning"
OBJECTIVES = ("counterfactual", "cloning")
GRID = list(itertools.product((1e-3, 3e-3, 1e-2), (0.01, 0.3)))
SCORING = {
    "validation": {"checks": 1, "episodesPerTask": 0},
    "evaluation": {"episodesPerTask": 30, "maxSteps": 120, "seed": 2},
}


def trial(study: str, run: Resource, objective: str, rate: float, decay: float) -> Resource:
    name = f"{study}-{objective}-{rate}-{decay}"
    settings = {"objective": objective, "learningRate": rate, "weightDecay": decay}
    storage = {"storage": {"uri": f"cil-data/learning/search/{name}"}}
    return run | {"metadata": {"name": name}, "spec": run["spec"] | settings | SCORING | storage}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["biased", "good"])
    columns = [f"{rate}, {decay}" for rate, decay in GRID]
    print(f"| Learning rate, weight decay | {' | '.join(columns)} |")
    print(f"|---|{'--:|' * len(columns)}")
    for study, objective in itertools.product(parser.parse_args().studies, OBJECTIVES):
        dataset, run, *_ = yaml.safe_load((FOLDER / f"{study}.yaml").read_text())["items"]
        trials = [trial(study, run, objective, *point) for point in GRID]
        _, *done = run_resources(json.dumps([dataset, *trials]))
        rates = (f"{100 * each['status']['evaluation']['successRate']:.0f}" for each in done)
        print(f"| {study}, `{objective}` | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
