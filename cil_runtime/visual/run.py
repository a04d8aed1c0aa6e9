"""The page of a training run: its success against the expert, its curves and some rollouts."""

from collections.abc import Iterator

from cil_runtime.api.location import Location
from cil_runtime.model import Policy, load_policy
from cil_runtime.runs.record import Run, open_run
from cil_runtime.visual.camera import open_camera, take_pictures
from cil_runtime.visual.curves import plot_curves
from cil_runtime.visual.film import failures_first
from cil_runtime.visual.page import render_page
from cil_runtime.visual.rollout import film_rollout
from cil_runtime.visual.tables import Facts, score_rows

_ROLLOUTS = 2


def run_page(location: Location, pictures: int | None = None) -> str:
    """The HTML of the report, with films of up to `pictures` episodes."""
    return render_page("run.html", **run_values(location, pictures))


def run_values(location: Location, pictures: int | None) -> Facts:
    """What `run.html` shows."""
    run = open_run(location)
    record = run.record
    scenes = _choose_scenes(run, _ROLLOUTS if pictures is None else pictures)
    films = _film(load_policy(location), scenes) if record.finished and scenes else ()
    simulators = ", ".join(dict.fromkeys(each.simulator.name for each in record.datasets))
    return {
        "uri": run.store.uri,
        "record": record,
        "recipe": record.recipe,
        "result": record.result,
        "scores": record.result.evaluation and score_rows(record.result.evaluation.to_json()),
        "settings": record.recipe.to_json(),
        "plots": plot_curves(run.curves(), record.chosen_step if record.finished else None),
        "simulators": simulators,
        "rollouts": take_pictures(simulators, films),
    }


def _choose_scenes(run: Run, count: int) -> list[tuple[str, int]]:
    """Tasks and scene indices: the failures, and then one success of each task."""
    if log := run.episode_log():
        ordered = failures_first(log.episodes)
        failures = [(each.task, each.index) for each in ordered if not each.success]
        successes = {each.task: each.index for each in reversed(ordered) if each.success}
        in_order = dict.fromkeys(each.task for each in ordered if each.success)
        return [*failures, *((task, successes[task]) for task in in_order)][:count]
    tasks = list(dict.fromkeys(task for dataset in run.record.datasets for task in dataset.tasks))
    if evaluation := run.record.result.evaluation:
        scores = evaluation.tasks
        tasks = sorted(scores, key=lambda t: (scores[t].success_rate or 0, scores[t].mean_return))
    return [(task, 0) for task in tasks[:count]]


def _film(policy: Policy, scenes: list[tuple[str, int]]) -> Iterator[Facts]:
    for task, index in scenes:
        source = policy.provenance.dataset_of(task)
        camera = open_camera(source.simulator, source.tasks)
        yield film_rollout(policy, task, policy.provenance.evaluation, camera, index)
