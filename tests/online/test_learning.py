"""With nothing set but a budget, a loop learns what is best in the plain environment."""

import logging
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
import yaml

from cil_runtime import learn, load_policy
from cil_runtime.datasets import open_dataset
from cil_runtime.online.position import decode_position
from cil_runtime.runs.record import open_run
from tests.harness.apiserver import REPOSITORY
from tests.harness.command import cil_json
from tests.online import puzzles
from tests.online.puzzles import maker, play

pytestmark = pytest.mark.slow


def run_loop(folder, dataset, steps):
    spec = {"stopAt": {"simulatorSteps": steps}, "dataset": dataset, "storage": {"uri": "out"}}
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "puzzle"}}
    return cil_json("run", "-", stdin=yaml.safe_dump(head | {"spec": spec}), cwd=folder)[0][
        "status"
    ]


@pytest.mark.parametrize("kind", [puzzles.Homing, puzzles.Glitching])
def test_a_dense_reward_is_learned_even_through_spikes_in_the_sensor(kind):
    result = learn(maker(kind), steps=8000)
    assert play(result.agent, maker(kind))[1] >= 0.95


def test_a_sparse_reward_is_learned_and_the_reported_rate_is_true():
    result = learn(maker(puzzles.Treasure), steps=24_000)
    assert play(result.agent, maker(puzzles.Treasure))[1] >= 0.98
    assert result.evaluation.episodes == 100
    assert result.evaluation.success_rate >= 0.98


def test_hindsight_finds_a_goal_that_random_play_never_meets():
    result = learn(maker(puzzles.Needle), steps=24_000)
    assert play(result.agent, maker(puzzles.Needle), 50)[1] >= 0.8


def test_curiosity_outlasts_the_time_limit_and_an_action_that_it_cuts_short(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    options = {"make": "tests.online.puzzles:Toiling", "stepsPerDecision": 4}
    run_loop(
        tmp_path, {"simulator": {"name": "gymnasium", "options": options}, "tasks": ["t"]}, 9000
    )
    [stored] = tmp_path.glob("out/rounds/*/position.npz")
    position = decode_position(stored.read_bytes(), "")
    assert (position.curiosity, position.can_fail) == (1, 0)


def test_curiosity_finds_a_reward_that_lies_behind_a_cost():
    result = learn("MountainCarContinuous-v0", steps=24_000)
    assert play(result.agent, lambda: gymnasium.make("MountainCarContinuous-v0"), 5)[0] > 85


def test_a_given_policy_is_scored_and_then_surpassed():
    result = learn(puzzles.homing, policy=puzzles.Hesitant, steps=24_000)
    baseline = result.baseline
    assert (baseline.source, baseline.episodes, baseline.beaten) == ("initFrom", 100, True)
    assert baseline.success_rate == pytest.approx(
        play(puzzles.Hesitant(), puzzles.homing)[1], abs=0.15
    )
    # The first round only copies it.
    assert result.history[0]["success_rate"] == pytest.approx(baseline.success_rate, abs=0.25)
    assert play(result.agent, puzzles.homing)[1] >= 0.95
    assert yaml.safe_load(result.manifest)["spec"]["initFrom"] == {
        "name": "tests.online.puzzles:Hesitant"
    }


@pytest.mark.parametrize(("peak", "afresh"), [(1, 1), (6, 0)])
def test_a_copy_is_kept_unless_new_networks_overtake_it(peak, afresh, tmp_path):
    hills = maker(puzzles.Hills, peak=peak)
    # The first call ends in the middle of the trial.
    for steps in (20_000, 56_000):
        result = learn(hills, policy=puzzles.far_left, steps=steps, uri=tmp_path)
    assert play(result.agent, hills, 5)[0] > 0.95 * 25 * max(peak, 3)
    [stored] = tmp_path.glob("rounds/*/position.npz")
    at = decode_position(stored.read_bytes(), "")
    assert (at.afresh, at.defended, at.copied) == (afresh, 1 - afresh, None)


def test_demonstrations_teach_what_no_reward_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    env = puzzles.haystack()
    with h5py.File(tmp_path / "shown.hdf5", "w") as file:
        for seed in range(150):
            (seen, _), rows, over = env.reset(seed=1000 + seed), [], False
            while not over:
                rows.append((seen, action := (3 * (seen[5:] - seen[:5])).clip(-1, 1)))
                seen, _, _, over, info = env.step(action)
                over |= info["is_success"]
            episode = file.create_group(f"data/demo_{seed}")
            episode["obs/state"], episode["actions"] = map(np.array, zip(*rows, strict=True))
    simulator = {"name": "gymnasium", "options": {"make": "tests.online.puzzles:haystack"}}
    dataset = {"simulator": simulator, "tasks": ["hay"], "demonstrations": {"uri": "shown.hdf5"}}
    for steps in (1000, 9000):
        status = run_loop(tmp_path, dataset, steps)
    assert status["round"] == 2
    assert play(load_policy(status["policyUri"]).agent("hay"), puzzles.haystack, 50)[1] >= 0.8


def test_luck_is_not_taken_for_skill():
    agent = learn(maker(puzzles.Lottery), steps=10_000).agent
    assert [agent.act([side]) for side in (-1.0, 1.0)] == [1, 0]


@pytest.mark.parametrize(("days", "best"), [(4, 8), (1, 1)])
def test_nothing_is_counted_on_past_the_time_limit(days, best):
    make = maker(puzzles.Orchard, days=days)
    result = learn(make, steps=4000)
    assert play(result.agent, make, 1)[0] == result.evaluation.mean_return == best


@pytest.mark.parametrize("signal", [{}, {"always": False}, {"key": "solved"}])
def test_success_outranks_lingering_however_it_is_signalled(signal):
    make = maker(puzzles.Doorstep, **signal)
    result = learn(make, steps=8000)
    assert play(result.agent, make, 20)[1] == result.evaluation.success_rate == 1


def test_breaking_the_physics_is_no_way_to_save_costs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    dataset = {"simulator": {"name": "tests.online.puzzles:Brittle"}, "tasks": ["default"]}
    status = run_loop(tmp_path, dataset, 16_000)

    scenes = list(open_dataset(tmp_path / "out/rounds/001/dataset").scenes())
    assert any(scene.branches.diverged.any() for scene in scenes)
    episodes = open_run(Path(status["policyUri"]).parent).episode_log().episodes
    assert {each.steps for each in episodes} == {20}
    # Standing still costs about 13.
    assert status["evaluation"]["meanReturn"] > -6


def test_a_loop_says_when_it_has_seen_no_reward(caplog):
    with caplog.at_level(logging.WARNING):
        learn(maker(puzzles.Barren), steps=1000)
    assert "no reward has been seen" in caplog.text


def test_a_loop_whose_policy_reaches_the_goal_doesnt_say_that_it_learns_nothing(caplog):
    with caplog.at_level(logging.WARNING):
        result = learn("Acrobot-v1", steps=4000)
    assert result.history[0]["mean_return"] > -500
    assert "nothing is being learned" not in caplog.text
