"""The page of a run: its evaluation, its curves, and rollouts that are the evaluation's own."""

import re

import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.evaluation.scenes import play_episodes
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import load_policy
from cil_runtime.ranks import Ranks
from cil_runtime.runs.record import open_run
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.visual import rollout as filming
from cil_runtime.visual.camera import PICTURE_SIZE
from cil_runtime.visual.curves import plot_curves
from cil_runtime.visual.run import run_page, run_values
from tests.harness.datasets import make_dataset
from tests.harness.pages import HOSTILE, Page, differing_pixels, frames_of
from tests.harness.training import train_here, training_job

OPTIONS = {
    "tasks": {HOSTILE: {"objects": [{"shape": "peg", "goal": {}}], "success": {"within": 0.5}}}
}
TASKS = [HOSTILE, "sort-objects"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    make_dataset(folder, simulator={"name": "toy", "options": OPTIONS}, tasks=TASKS)
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    evaluation = {"episodes_per_task": 4, "max_steps": 12}
    job = training_job(tmp_path_factory.mktemp("run"), data, evaluation=evaluation)
    train_here(job)
    return job.spec.storage


@pytest.fixture(scope="module")
def page(run):
    return Page(run_page(run))


def test_a_task_name_full_of_markup_stays_text(page):
    assert page.is_inert()
    assert HOSTILE in page.rows
    assert f"{HOSTILE} scene" in page.text


def test_each_task_has_both_rates_and_their_intervals(run, page):
    evaluation = open_run(run).record.result.evaluation
    for task, score in (evaluation.tasks | {"all": evaluation}).items():
        shown = [float(word) / 100 for word in re.findall(r"([\d.]+)%", " ".join(page.rows[task]))]
        stored = [score.success_rate, *score.success_interval]
        stored += [score.expert_success_rate, *score.expert_success_interval]
        assert shown == pytest.approx(stored, abs=0.00051)


def test_it_has_curves_and_moving_pictures(page):
    assert len(page.plots) == 6
    assert len(page.pictures) == 2
    for source in page.pictures:
        first, *_, last = frames_of(source)
        assert differing_pixels(first[:, :PICTURE_SIZE], first[:, -PICTURE_SIZE:]) == 0
        assert differing_pixels(first, last) > 50


@pytest.mark.parametrize("index", range(3))
def test_a_rollout_is_the_evaluations_own_episode(run, monkeypatch, index):
    monkeypatch.setattr(filming, "MAX_FRAMES", 4)
    policy, toy = load_policy(run), create_simulator("toy", OPTIONS)
    settings = EvaluationRecipe(episodes_per_task=3, max_steps=21, success_at_end=index == 2)
    how = {"split": "test", "ranks": Ranks(), "progress": lambda done, total: None}
    evaluated = play_episodes(policy, {HOSTILE: toy}, settings, **how)

    rollout = filming.film_rollout(policy, HOSTILE, settings, toy, index)

    own, expert = rollout["episodes"].values()
    assert (own.steps, own.success) == (evaluated.steps[0, index], evaluated.success[0, index])
    assert expert.success == evaluated.expert_success[0, index]
    assert len(frames_of(rollout["animation"])) <= 4


def test_the_worst_failure_is_filmed_first(run):
    episodes = open_run(run).episode_log().episodes
    assert {each.success for each in episodes} == {True, False}
    films = run_values(run, pictures=2)["rollouts"]["taken"]
    failures = [each for each in episodes if (each.task, each.success) == (films[0]["task"], False)]
    assert films[0]["scene"] == min(failures, key=lambda each: each.total_return).index
    assert [film["episodes"]["Policy"].success for film in films] == [False, False]


def test_an_unfinished_cloning_run_shows_what_it_has(data, tmp_path):
    job = training_job(tmp_path, data, objective="cloning")
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 1))

    page = Page(run_page(Location(uri=str(tmp_path))))

    assert "Unfinished: this is the run as of its checkpoint at step 2" in page.text
    assert "Gradient norm" in page.text
    assert "advantage" not in page.text
    assert page.pictures == []


def test_a_users_rule_is_named(data, tmp_path):
    rule = "examples.algorithms.elites:Elites"
    train_here(training_job(tmp_path, data, epochs=1, algorithm={"name": rule}))
    assert f"{rule} · toy" in Page(run_page(Location(uri=str(tmp_path)), pictures=0)).text


def test_a_long_runs_plots_stay_small():
    (plot,) = plot_curves({"training/loss": [(n, n * 7919 % 101) for n in range(100_000)]}, None)
    assert len(plot.source) < 100_000
