"""Checks that `cloning` is no straw man, against a plain MLP that shares none of cil's training.

The MLP has two layers of 256 and a squared error. It gets the same scenes, rows, updates and test
scenes as the file's `cloning` run. Results are kept where the file says, so a comparison resumes.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import numpy as np
import torch
import yaml
from torch import nn

from benchmarks.learning_table import Resource, run_resources
from cil_runtime.datasets import open_dataset
from cil_runtime.evaluation.scenes import start_simulators
from cil_runtime.feed import WeightedRows
from cil_runtime.runs.record import RunRecord, open_run
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action


def train_mlp(record: RunRecord, seed: int):
    scenes = open_dataset(record.datasets[0].uri).scenes(states=False)
    every = round(1 / record.recipe.validation.fraction)
    rows = WeightedRows((s for s in scenes if (s.index + 1) % every), objective="cloning")[:]
    features, wanted = rows["features"], rows["coordinates"]
    centre, scale = features.mean(0), features.std(0) + 1e-6
    torch.manual_seed(seed)
    hidden = (nn.Linear(len(centre), 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
    network = nn.Sequential(*hidden, nn.Linear(256, wanted.shape[1]))
    optimiser = torch.optim.AdamW(network.parameters(), record.recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, record.total_steps)
    size = len(wanted) * record.recipe.epochs // record.total_steps
    for _ in range(record.total_steps):
        batch = torch.randint(len(wanted), (size,))
        loss = (network((features[batch] - centre) / scale) - wanted[batch]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()

    @torch.no_grad()
    def act(observation) -> Action:
        coordinates = network((torch.from_numpy(observation.features) - centre) / scale)
        return Action(0, 0, np.clip(coordinates.numpy(), -1, 1))

    return act


def success_of(act, record: RunRecord) -> float:
    settings = record.recipe.evaluation
    [(task, simulator)] = start_simulators(record.datasets, record.datasets[0].tasks).items()
    limit = settings.max_steps or simulator.max_steps
    seeds = (scene_seed("test", settings.seed, task, n) for n in range(settings.episodes_per_task))

    def succeeds(seed: int) -> bool:
        observation, steps = simulator.reset(task, seed), 0
        while steps < limit:
            outcome = simulator.step(act(observation))
            observation, steps = outcome.observation, steps + outcome.steps
            if outcome.success or outcome.terminated or outcome.truncated:
                return bool(outcome.success) and steps <= limit
        return False

    return mean(map(succeeds, seeds))


def with_seed(run: Resource, seed: int) -> Resource:
    storage = {"uri": f"{run['spec']['storage']['uri']}-{seed}"}
    spec = run["spec"] | {"seed": seed, "storage": storage}
    return run | {"metadata": {"name": f"cloning-{seed}"}, "spec": spec}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a dataset of one task, and a run that clones it")
    dataset, *runs = yaml.safe_load_all(Path(parser.parse_args().file).read_text())
    [run] = [each for each in runs if each["spec"].get("objective") == "cloning"]
    _, *done = run_resources(json.dumps([dataset, *(with_seed(run, seed) for seed in range(3))]))
    torch.set_num_threads(1)
    records = [open_run(each["spec"]["storage"]["uri"]).record for each in done]
    rates = {
        "cloning": [record.result.evaluation.success_rate for record in records],
        "plain MLP": [success_of(train_mlp(each, each.recipe.seed), each) for each in records],
    }
    for name, found in rates.items():
        print(f"{name}: {100 * mean(found):.1f} ({', '.join(f'{100 * r:.0f}' for r in found)})")


if __name__ == "__main__":
    main()
