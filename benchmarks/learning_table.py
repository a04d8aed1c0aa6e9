"""Runs learning studies through `cil run` and prints their success rates over seeds.

Runs whose names differ only in a trailing `-SEED` are one method. Results are kept under
`cil-data/`, so an interrupted study resumes and a finished one only prints.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from cil_runtime.datasets import open_dataset

STUDIES = sorted((Path(__file__).parent / "learning").glob("*.yaml"))
Resource = dict[str, Any]


def run_resources(text: str) -> list[Resource]:
    """Give YAML or JSON to `cil run`, and return the resources with their status."""
    command = [sys.executable, "-m", "cil_runtime.cli", "run", "-", "--json"]
    return json.loads(subprocess.check_output(command, input=text, text=True))


def spread(rates: list[float]) -> str:
    return f"{100 * mean(rates):.1f} ({', '.join(f'{100 * rate:.0f}' for rate in rates)})"


def success_cells(runs: list[Resource], rate: str) -> list[str]:
    evaluations = [run["status"]["evaluation"] for run in runs]
    by_task = (
        f"{100 * mean(each['tasks'][task][rate] for each in evaluations):.0f}"
        for task in sorted(evaluations[0]["tasks"])
    )
    return [spread([each[rate] for each in evaluations]), *by_task]


def cost_cells(runs: list[Resource], simulator_steps: dict[str, int]) -> list[str]:
    simulated = (sum(simulator_steps[d["name"]] for d in run["spec"]["datasets"]) for run in runs)
    return [
        f"{mean(simulated):,.0f}",
        f"{mean(run['status']['step'] for run in runs):,.0f}",
        f"{mean(run['status']['loss'] for run in runs):.2f}",
    ]


def print_table(resources: list[Resource]) -> None:
    simulator_steps, methods = {}, defaultdict(list)
    for resource in resources:
        name = resource["metadata"]["name"]
        if resource["kind"] == "CILDataset":
            dataset = open_dataset(resource["spec"]["storage"]["uri"])
            simulator_steps[name] = dataset.manifest.simulator_steps
        else:
            methods[re.sub(r"-\d+$", "", name)].append(resource)
    first = next(iter(methods.values()))
    tasks = sorted(first[0]["status"]["evaluation"]["tasks"])
    header = ["Method", "Success, % (seeds)", *tasks, "Simulator steps", "Updates", "Last loss"]
    rows = [header, ["---"] * len(header)]
    rows.append(["expert", *success_cells(first[:1], "expertSuccessRate"), "", "", ""])
    for method, runs in methods.items():
        rows.append(
            [method, *success_cells(runs, "successRate"), *cost_cells(runs, simulator_steps)]
        )
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=STUDIES, help="default: benchmarks/learning/")
    for file in parser.parse_args().files:
        print_table(run_resources(Path(file).read_text()))


if __name__ == "__main__":
    main()
