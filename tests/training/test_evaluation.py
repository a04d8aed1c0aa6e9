"""Closed-loop evaluation, the choice of a checkpoint, and `cil evaluate`."""

import json
import math
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import TrainingResult
from cil_runtime.cli.app import app
from cil_runtime.evaluation.episodes import Episodes
from cil_runtime.evaluation.intervals import wilson_interval
from cil_runtime.model import load_policy
from cil_runtime.runs.record import Validation, open_run
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy
from tests.harness.datasets import make_dataset
from tests.harness.training import train_here, train_on_ranks, training_job
from tests.harness.training_simulators import (
    BrokenWhenReported,
    Generous,
    Recording,
    Unjudged,
    named,
)

EVALUATION = {"episodes_per_task": 3, "max_steps": 40, "seed": 7}


@pytest.fixture(scope="module")
def run(uneven, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    train_here(training_job(folder, uneven, evaluation=EVALUATION))
    return folder


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    return result.stdout


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (0, 50), (41, 50), (50, 50), (7, 1000)])
def test_intervals_are_wilsons(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(list(expected), abs=1e-6)


def test_a_summary_overall_and_by_task():
    summary = Episodes(
        ("a", "b"),
        returns=np.array([[1.0, 3.0], [5.0, 7.0]]),
        steps=np.array([[10.0, 20.0], [80.0, 80.0]]),
        success=np.array([[1.0, 1.0], [0.0, 0.0]]),
        steps_to_success=np.array([[10.0, 20.0], [0.0, 0.0]]),
        expert_steps=np.zeros((2, 2)),
        expert_success=np.array([[1.0, 0.0], [math.nan, math.nan]]),
    ).summary()
    assert (summary.episodes, summary.mean_return, summary.success_rate) == (4, 4, 0.5)
    assert (summary.mean_steps_to_success, summary.expert_success_rate) == (15, 0.5)
    assert summary.tasks["a"].success_interval == wilson_interval(2, 2)
    assert summary.tasks["b"].to_json().keys() == {
        "episodes",
        "meanReturn",
        "successRate",
        "successInterval",
    }


@pytest.mark.parametrize(
    ("rates", "chosen"), [([1, 1, 1], 2), ([0.5, 1, 0.9], 2), ([1, 0.9, 0.3], 1), ([1, 0.5, 0], 0)]
)
def test_the_latest_checkpoint_is_chosen_unless_it_is_clearly_worse(run, rates, chosen):
    validations = [
        Validation(step=n, frames=0, success_rate=p, standard_error=math.sqrt(p * (1 - p) / 9))
        for n, p in enumerate(rates)
    ]
    record = open_run(run).record
    stored = [record.checkpoints[0].model_copy(update={"step": n}) for n in range(len(rates))]
    unfinished = {"validations": validations, "checkpoints": stored, "result": TrainingResult()}
    assert record.model_copy(update=unfinished).chosen_step == chosen


def test_a_damaged_checkpoint_is_not_chosen(uneven, tmp_path):
    job = training_job(tmp_path, uneven, epochs=4, validation={"checks": 2, "fraction": 0.25})
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("validating", 0))
    halfway = open_run(tmp_path).record.checkpoints[-1]
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", halfway.step + 1))
    record = json.loads((tmp_path / "run.json").read_text())
    record["validations"][0]["loss"] = -1e9
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert open_run(tmp_path).record.chosen_step == halfway.step

    (tmp_path / halfway.key).unlink()
    result = train_here(job).training
    assert result.exported_step == result.step


def test_a_conditioned_critic_tells_datasets_apart_by_their_noise(tmp_path):
    sizes = {"scenes_per_task": 64, "max_frames_per_scene": 1, "continuation": 0}
    make_dataset(tmp_path / "calm", trunk_noise=0, **sizes)
    make_dataset(tmp_path / "noisy", trunk_noise=1, simulator=named(Generous), **sizes)
    spec = {"model": {"hidden": 8, "conditioned_critic": True}, "learning_rate": 0.03, "epochs": 12}
    train_here(training_job(tmp_path / "run", tmp_path / "calm", tmp_path / "noisy", **spec))
    policy = load_policy(str(tmp_path / "run"))
    seen = policy.create_simulator("sort-objects").reset("sort-objects", 99)
    arguments = ("sort-objects", seen, policy.initial_state())
    calm, noisy = (policy.value(*arguments, trunk_noise=noise)[0] for noise in (0, 1))
    assert noisy - calm == pytest.approx(5, abs=1)
    with pytest.raises(ValueError, match="conditioned on trunk_noise"):
        policy.value(*arguments)


def test_another_version_of_the_simulator_is_named(run, monkeypatch, caplog):
    stored = Toy({}).version
    monkeypatch.setattr(Toy, "version", "next")
    evaluate(run, "--episodes-per-task", 1)
    assert f"simulator version {stored}, and episodes are played on next" in caplog.text


def test_the_choice_is_made_before_a_reported_scene_is_played(tmp_path):
    make_dataset(tmp_path / "data", simulator=named(Recording))
    Recording.seeds.clear()
    spec = {"evaluation": EVALUATION, "validation": {"checks": 2, "episodes_per_task": 2}}
    train_here(training_job(tmp_path / "run", tmp_path / "data", **spec))
    validation = [scene_seed("validation", 7, "sort-objects", n) for n in (0, 1, 0, 1)]
    policy_and_expert = [scene_seed("test", 7, "sort-objects", n) for n in (0, 0, 1, 1, 2, 2)]
    assert Recording.seeds == validation + policy_and_expert


def test_without_a_success_signal_only_the_return_is_given(tmp_path):
    make_dataset(tmp_path / "data", simulator=named(Unjudged), max_frames_per_scene=2)
    job = training_job(tmp_path / "run", tmp_path / "data", evaluation=EVALUATION)
    evaluation = train_here(job).training.evaluation
    assert evaluation.to_json().keys() == {"episodes", "meanReturn", "tasks"}
    assert 40 <= evaluation.mean_return < 44


@pytest.mark.slow
def test_a_failing_simulator_stops_all_ranks_and_names_the_scene(tmp_path):
    make_dataset(tmp_path / "data", simulator=named(BrokenWhenReported))
    evaluation = {"episodes_per_task": 100_000}
    validation = {"checks": 1, "episodes_per_task": 0}
    job = training_job(
        tmp_path / "run", tmp_path / "data", evaluation=evaluation, validation=validation
    )
    error = train_on_ranks(job, 2).error
    assert error.reason is Reason.SIMULATOR_FAILED
    assert error.message == "task sort-objects, test scene 1: OverflowError: the table fell over"


@pytest.mark.slow
def test_ranks_together_find_what_one_process_finds(uneven, tmp_path):
    report = train_on_ranks(training_job(tmp_path, uneven, evaluation=EVALUATION), 3)
    stored = [each.to_json() for each in open_run(tmp_path).episode_log().episodes]
    expected = report.training.evaluation.to_json() | {"perEpisode": stored}
    assert json.loads(evaluate(tmp_path, "--json")) == expected


def test_a_copied_policy_is_evaluated_without_its_run(run, tmp_path):
    shutil.copytree(run / "policy", tmp_path / "copy")
    flags = ("--task", "push-to-goal", "--json")
    found = json.loads(evaluate(tmp_path / "copy", *flags))
    stored = open_run(run).record.result.evaluation
    assert found["tasks"] == {"push-to-goal": stored.tasks["push-to-goal"].to_json()}


def test_the_table_has_a_row_for_each_task_and_one_for_all(run):
    rows = [line.split() for line in evaluate(run, "--episodes-per-task", 1).splitlines()]
    rows = [row for row in rows if row[1:2] in (["1"], ["2"])]
    assert [row[:2] for row in rows] == [["push-to-goal", "1"], ["sort-objects", "1"], ["all", "2"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--task", "fly"), "wasn't trained on the task 'fly'"),
        (("--options", "[]"), "--options"),
        (("--simulator", "tyo"), "did you mean 'toy'"),
    ],
)
def test_bad_input_is_named(run, flags, message):
    with pytest.raises(CilError, match=message):
        evaluate(run, *flags)
