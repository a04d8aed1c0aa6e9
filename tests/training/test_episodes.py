"""Each episode of an evaluation: what is stored, success at the end, videos, and a later check."""

import json
import logging
import random
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.cli.app import app
from cil_runtime.evaluation.scenes import play_policy
from cil_runtime.evaluation.together import expert_acts, play_together
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy
from cil_runtime.visual.film import failures_first
from tests.harness.datasets import files_in, make_dataset
from tests.harness.training import train_here, training_job
from tests.harness.training_simulators import InUnits, named

TASK = "push-to-goal"
step = Toy.step


def job_in(folder, **evaluation):
    evaluation = {"episodes_per_task": 4, "max_steps": 40, "seed": 7} | evaluation
    return training_job(folder / "run", folder / "data", evaluation=evaluation)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    make_dataset(folder / "data", tasks=[TASK])
    train_here(job_in(folder))
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "copy"))


def cil(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def judge(monkeypatch, succeeds):
    """Replace toy's test of success by one on its clock."""
    monkeypatch.setattr(
        Toy, "step", lambda toy, action: replace(step(toy, action), success=succeeds(toy._clock))
    )


def test_inspect_and_evaluate_give_the_stored_episodes(finished):
    stored = json.loads((finished / "run/episodes.json").read_text())["episodes"]
    assert [each["seed"] for each in stored] == [scene_seed("test", 7, TASK, n) for n in range(4)]
    assert stored[0].keys() >= {"task", "index", "steps", "return", "success", "expertSuccess"}
    for command in ("inspect", "evaluate"):
        assert json.loads(cil(command, finished / "run", "--json"))["perEpisode"] == stored
    assert str(stored[0]["seed"]) not in cil("inspect", finished / "run")


def test_episodes_that_do_not_add_up_are_damage(copy):
    log = json.loads((copy / "run/episodes.json").read_text())
    log["episodes"][1]["return"] += 1
    (copy / "run/episodes.json").write_text(json.dumps(log))
    [problem] = open_run(copy / "run").damage()
    assert "episodes.json is damaged" in problem


@pytest.mark.parametrize(
    ("succeeds", "at_end", "since"),
    [
        (lambda clock: clock < 20, False, None),
        (lambda clock: clock < 20 or clock >= 30, True, 30),
        (lambda clock: clock <= 60, True, 0),
    ],
)
def test_success_can_be_required_at_the_end(finished, monkeypatch, succeeds, at_end, since):
    judge(monkeypatch, succeeds)
    policy, toy = load_policy(str(finished / "run")), open_batch(Toy({}))
    first, last = (EvaluationRecipe(max_steps=60, success_at_end=each) for each in (False, True))
    assert play_policy(policy, toy, TASK, [1], first).success == 1
    played = play_policy(policy, toy, TASK, [1], last)
    assert (played.success, play_together(toy, TASK, [1], expert_acts, last).success) == (
        at_end,
        at_end,
    )
    assert played.steps >= 60
    if at_end:
        assert 0 <= played.steps_to_success - since <= max(toy.simulator.action_spec.durations)


def test_a_run_keeps_its_rule_of_success_and_a_flag_overrides_it(copy, monkeypatch):
    judge(monkeypatch, lambda clock: clock < 20)
    shutil.rmtree(copy / "run")
    assert train_here(job_in(copy, success_at_end=True)).training.evaluation.success_rate == 0
    assert json.loads(cil("evaluate", copy / "run", "--json"))["successRate"] == 0
    overridden = cil("evaluate", copy / "run", "--json", "--no-success-at-end")
    assert json.loads(overridden)["successRate"] == 1


def test_failures_come_first_from_each_task_in_turn():
    outcomes = {"good": [True, True, False], "bad": [False, True, False]}
    results = [
        EpisodeResult(task=task, index=n, seed=0, steps=1, total_return=-n, success=success)
        for task, own in outcomes.items()
        for n, success in enumerate(own)
    ]
    order = [f"{each.task} {each.index}" for each in failures_first(results)]
    assert order == ["bad 2", "good 2", "bad 0", "good 1", "bad 1", "good 0"]


def test_videos_show_the_worst_episodes_to_their_end(finished, tmp_path):
    flags = ("--videos", tmp_path / "new", "--max-videos", 2, "--json")
    printed = json.loads(cil("evaluate", finished / "run", *flags))["perEpisode"]
    worst = sorted(printed, key=lambda each: (each["success"], each["return"]))[:2]
    assert len(list((tmp_path / "new").iterdir())) == 2
    for episode in worst:
        with av.open(tmp_path / f"new/0-{TASK}-scene-{episode['index']}-failure.mp4") as video:
            first, *_, last = video.decode(video=0)
        assert last.time == pytest.approx(0.05 * episode["steps"])
        pixels = [frame.to_ndarray(format="rgb24").astype(int) for frame in (first, last)]
        assert (np.abs(pixels[0] - pixels[1]) > 60).sum() > 50


def test_videos_of_a_simulator_that_cannot_draw_are_refused(tmp_path):
    make_dataset(tmp_path / "data", simulator=named(InUnits), tasks=["go"])
    train_here(training_job(tmp_path / "run", tmp_path / "data"))
    with pytest.raises(CilError, match="has no method render"):
        cil("evaluate", tmp_path / "run", "--videos", tmp_path / "videos")


def test_a_result_that_the_simulator_no_longer_gives_is_refused(copy, monkeypatch, caplog):
    before = files_in(copy)
    train_here(job_in(copy))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    judge(monkeypatch, lambda clock: False)
    with pytest.raises(CilError, match=r"no longer matches .* test scene 0 of push") as raised:
        train_here(job_in(copy))
    assert raised.value.reason is Reason.NOT_REPRODUCIBLE
    assert files_in(copy) == before


@pytest.mark.parametrize("unsure", ["other machine", "no episodes"])
def test_where_rounding_could_explain_a_change_the_score_is_stale(copy, monkeypatch, unsure):
    if unsure == "no episodes":
        (copy / "run/episodes.json").unlink()
    else:
        monkeypatch.setattr("cil_runtime.evaluation.unchanged.playing_platform", lambda: "ARM")
    assert train_here(job_in(copy)).training.evaluation.stale is None
    judge(monkeypatch, lambda clock: True)
    assert "now has a success rate of 1" in train_here(job_in(copy)).training.evaluation.stale


def test_another_version_of_the_simulator_plays_every_episode_again(copy, monkeypatch):
    reset, last = Toy.reset, scene_seed("test", 7, TASK, 3)
    monkeypatch.setattr(Toy, "reset", lambda toy, task, s: reset(toy, task, s + (s == last)))
    monkeypatch.setattr(Toy, "version", "next")
    with pytest.raises(CilError, match="test scene 3 of push"):
        train_here(job_in(copy))


def test_a_simulator_that_never_repeats_itself_cannot_confirm_a_score(copy, monkeypatch):
    noise = random.Random(0).random
    monkeypatch.setattr(Toy, "step", lambda toy, action: replace(step(toy, action), reward=noise()))
    assert "doesn't repeat itself" in train_here(job_in(copy)).training.evaluation.stale
