"""Shows that each part of the model learns on toy, and that learning needs no expert.

Each YAML file beside this one goes through `cil run` once for each seed. Its policy is then set
against controls on the run's own held-out scenes.

    python -m benchmarks.simulator_learning [--seeds 3] [NAME...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import yaml

from benchmarks.simulator_learning.controls import measure

FOLDER = Path(__file__).parent


def run_seed(name: str, seed: int) -> dict[str, float]:
    resources = list(yaml.safe_load_all((FOLDER / f"{name}.yaml").read_text()))
    for resource in resources:
        resource["spec"]["seed"] = seed
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output(
            [sys.executable, "-m", "cil_runtime.cli", "run", "-", "--json"],
            input=yaml.safe_dump_all(resources),
            cwd=folder,
            text=True,
        )
        dataset, run = (Path(folder, r["spec"]["storage"]["uri"]) for r in json.loads(printed))
        return measure(str(dataset), str(run))


def main() -> None:
    names = sorted(path.stem for path in FOLDER.glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Problem | Figure | Mean | By seed |\n|---|---|---|---|")
    for name in arguments.names:
        results = [run_seed(name, seed) for seed in range(arguments.seeds)]
        for figure in results[0]:
            values = [result[figure] for result in results]
            by_seed = ", ".join(f"{value:.1f}" for value in values)
            print(f"| {name} | {figure} | {np.mean(values):.1f} | {by_seed} |", flush=True)


if __name__ == "__main__":
    main()
