"""The page of a training run: its success against the expert, its curves and some rollouts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import yaml

from cil_runtime.api.location import Location
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy, load_policy
from cil_runtime.runs.record import RunRecord, open_run
from cil_runtime.visual.camera import Camera, Pictures, take_pictures
from cil_runtime.visual.curves import plot_curves
from cil_runtime.visual.page import render_page
from cil_runtime.visual.rollout import Rollout, film_rollout

_ROLLOUTS = 2


def run_page(location: Location, pictures: int | None = None) -> str:
    """The HTML of the report, with rollouts of up to `pictures` tasks."""
    return render_page("run.html", **run_values(location, pictures))


def run_values(location: Location, pictures: int | None) -> dict[str, Any]:
    """What `run.html` shows."""
    run = open_run(location)
    record = run.record
    tasks = _choose_tasks(record, _ROLLOUTS if pictures is None else pictures)
    rollouts: Pictures[Rollout] = Pictures()
    if record.finished and tasks:
        rollouts = _film_tasks(record, load_policy(location), tasks)
    return {
        "uri": run.store.uri,
        "record": record,
        "recipe": record.recipe,
        "result": record.result,
        "settings": yaml.safe_dump(record.recipe.to_json(), sort_keys=False),
        "plots": plot_curves(run.curves(), record.chosen_step if record.finished else None),
        "rollouts": rollouts,
    }


def _choose_tasks(record: RunRecord, count: int) -> list[str]:
    """Tasks spread evenly from the worst to the best, so that the pictures don't flatter."""
    tasks = list(dict.fromkeys(task for dataset in record.datasets for task in dataset.tasks))
    if evaluation := record.result.evaluation:
        scores = evaluation.tasks
        tasks = sorted(scores, key=lambda t: (scores[t].success_rate or 0, scores[t].mean_return))
    places = np.linspace(0, len(tasks) - 1, min(count, len(tasks)))
    return [tasks[round(place)] for place in places]


def _film_tasks(record: RunRecord, policy: Policy, tasks: Sequence[str]) -> Pictures[Rollout]:
    rollouts: list[Rollout] = []
    for task in tasks:
        source = record.provenance.dataset_of(task)
        film = partial(_film, policy, task, record.recipe.evaluation)
        pictures = take_pictures(source.simulator, source.tasks, film)
        rollouts += pictures.taken
        if pictures.problem:
            return Pictures(rollouts, pictures.problem)
    return Pictures(rollouts)


def _film(policy: Policy, task: str, settings: EvaluationRecipe, camera: Camera) -> list[Rollout]:
    return [film_rollout(policy, task, settings, camera)]
