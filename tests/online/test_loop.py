"""An online loop under `cil run` and `learn`: what it stores, and that its bits always repeat."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

from cil_runtime import learn, load_policy
from cil_runtime.api.errors import CilError
from cil_runtime.api.resources import CILLoop
from cil_runtime.datasets import open_dataset
from cil_runtime.loops.rounds import goes_online, identity_of
from cil_runtime.loops.stored import begin_loop
from cil_runtime.online import schedule
from cil_runtime.online.loop import play_loop
from cil_runtime.online.plan import plan_for
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import read_curves
from cil_runtime.storage import open_store
from tests.harness.apiserver import REPOSITORY, eventually
from tests.harness.command import CIL, cil, cil_json
from tests.online import puzzles

HOMING = {"simulator": {"name": "gymnasium", "options": {"make": "tests.online.puzzles:homing"}}}


@pytest.fixture(scope="module", autouse=True)
def _importable_puzzles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(REPOSITORY))
        yield


def manifest(workers=2, dataset=None, **spec):
    dataset = HOMING | {"tasks": ["homing"], "workers": {"replicas": workers}} | (dataset or {})
    spec = {"stopAt": {"simulatorSteps": 12_000}, "storage": {"uri": "out"}, **spec}
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "home"}}
    return head | {"spec": spec | {"dataset": dataset}}


def run(folder, written):
    (folder / "loop.yaml").write_text(written if isinstance(written, str) else yaml.dump(written))
    return cil_json("run", "loop.yaml", cwd=folder)[0]["status"]


def digests(status):
    return [each["weightsDigest"] for each in status["history"]]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("online")
    return folder, run(folder, manifest(workers=1))


@pytest.mark.slow
def test_each_round_is_an_ordinary_dataset_and_run(finished):
    folder, status = finished
    steps = np.cumsum([each["simulatorSteps"] for each in status["history"]])
    assert (status["phase"], len(steps)) == ("Succeeded", 3)
    assert 12_000 <= steps[-1] < 13_000
    assert load_policy(str(folder / "out")).weights_digest == status["weightsDigest"]
    replay = "verify out/rounds/002/dataset --replay 20"
    for command in ("verify out", replay, "inspect out", "report out -o page.html"):
        result = cil(*command.split(), cwd=folder)
        assert result.returncode == 0, result.stderr
    curve = read_curves(open_store(folder / "out"))["validation/success_rate"]
    assert [step for step, _ in curve] == steps.tolist()
    assert [path.parent.name for path in folder.glob("out/rounds/*/position.npz")] == ["003"]


@pytest.mark.slow
def test_a_finished_loop_stays_finished(finished):
    folder, status = finished
    stored = (folder / "out/loop.json").read_bytes()
    assert run(folder, manifest())["evaluation"] == status["evaluation"]
    assert (folder / "out/loop.json").read_bytes() == stored


@pytest.mark.slow
def test_a_kill_and_other_numbers_of_workers_change_no_bit(finished, tmp_path):
    (tmp_path / "loop.yaml").write_text(yaml.dump(manifest(workers=3)))
    record = tmp_path / "out/loop.json"
    with subprocess.Popen([*CIL, "run", "loop.yaml"], cwd=tmp_path) as process:
        eventually(lambda: record.exists() and json.loads(record.read_text())["history"], 300)
        process.kill()
    assert len(json.loads(record.read_text())["history"]) == 1
    assert digests(run(tmp_path, manifest(workers=2))) == digests(finished[1])


@pytest.mark.slow
def test_the_learners_threads_change_no_bit(monkeypatch):
    found = set()
    for least in (0, np.inf):
        monkeypatch.setattr("cil_runtime.online.learner._TWO_THREADS", least)
        found.add(learn(puzzles.homing, steps=5000).policy.weights_digest)
    assert len(found) == 1


@pytest.mark.slow
def test_networks_widen_unless_their_width_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("cil_runtime.online.schedule._DOUBLINGS", (20, 40, 60))
    result = learn(puzzles.homing, steps=20_000, uri=tmp_path / "grown")
    first, *_, last = (load_policy(run) for run in sorted(tmp_path.glob("grown/rounds/*/run")))
    assert [each.config.settings.options["hidden"] for each in (first, last)] == [64, 256]
    assert result.history[-1]["success_rate"] > 0.5

    written = manifest(training={"model": {"name": "mlp", "options": {"hidden": 24}}})
    plan = plan_for(CILLoop.model_validate(written))
    assert schedule._width(plan, traits=None, iteration=10**6) == 24


@pytest.mark.slow
def test_where_going_back_is_dear_one_candidate_is_played_and_the_bits_still_repeat(tmp_path):
    simulator = {"name": "gymnasium", "options": {"restoring": "replay"}}
    dataset, runs = {"simulator": simulator, "tasks": ["CartPole-v1"]}, []
    for workers in (1, 3):
        (folder := tmp_path / str(workers)).mkdir()
        runs.append(run(folder, manifest(workers, dataset)))
    assert digests(runs[0]) == digests(runs[1])
    assert runs[0]["evaluation"]["meanReturn"] > 150
    assert open_dataset(folder / "out/rounds/001/dataset").manifest.identity.recipe.k == 1
    assert cil("verify", "out/rounds/001/dataset", "--replay", "20", cwd=folder).returncode == 0


@pytest.mark.slow
def test_a_damaged_position_is_named(tmp_path):
    run(tmp_path, manifest(stopAt={"simulatorSteps": 1000}))
    position = tmp_path / "out/rounds/001/position.npz"
    position.write_bytes(position.read_bytes()[:-100])
    result = cil("run", "-", stdin=yaml.dump(manifest()), cwd=tmp_path)
    assert "position.npz is damaged" in result.stderr


@pytest.mark.slow
def test_the_manifest_of_a_timed_call_repeats_it(tmp_path):
    rows = []
    result = learn("Pendulum-v1", seconds=6, seed=3, on_round=rows.append)
    assert rows == result.history
    assert run(tmp_path, result.manifest)["weightsDigest"] == result.policy.weights_digest


@pytest.mark.slow
def test_a_stored_score_is_not_given_out_for_another_environment(tmp_path):
    learn(puzzles.maker(puzzles.Orchard, days=4), steps=100, uri=tmp_path)
    with pytest.raises(CilError, match="no longer matches"):
        learn(puzzles.maker(puzzles.Orchard, days=3), steps=100, uri=tmp_path)


@pytest.mark.slow
def test_states_that_look_alike_are_archived_in_one_order(tmp_path):
    grid = {"simulator": {"name": "gymnasium"}, "tasks": ["CliffWalking-v1"]}
    short = {"evaluation": {"episodesPerTask": 1, "maxSteps": 5}}
    found = [
        run(
            tmp_path,
            manifest(
                n, grid, training=short, stopAt={"simulatorSteps": 8000}, storage={"uri": f"on-{n}"}
            ),
        )
        for n in (1, 3)
    ]
    assert digests(found[0]) == digests(found[1])


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_environment_no_registration(tmp_path):
    (tmp_path / "script.py").write_text(
        "import gymnasium\n"
        "from cil_runtime import learn\n"
        "from tests.online.puzzles import Homing\n"
        "class Mine(Homing): pass\n"
        "gymnasium.register('Mine-v0', Mine, max_episode_steps=5)\n"
        "for given in ('Mine-v0', lambda: gymnasium.make('Mine-v0')):\n"
        "    print(learn(given, steps=500).evaluation.episodes)\n"
    )
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.split() == ["100", "100"]


@pytest.mark.slow
def test_an_expert_teaches_and_selection_and_pruning_work(tmp_path):
    options = HOMING["simulator"]["options"] | {"expert": "tests.online.puzzles:straight_home"}
    written = manifest(
        dataset={"simulator": {"name": "gymnasium", "options": options}},
        training={"selection": {"positive": 1, "negative": 0}},
        storage={"uri": str(tmp_path)},
        keepRounds=1,
    )
    loop, reporter = CILLoop.model_validate(written), Reporter()
    stored = begin_loop(open_store(tmp_path), identity_of(loop, online=True))
    play_loop(loop, stored, reporter)

    status, counters = stored.status(), reporter.report().counters
    assert status.history[0].validation.success_rate == status.evaluation.expert_success_rate == 1
    assert (status.baseline.source, status.baseline.success_rate) == ("expert", 1)
    kept = {int(path.name) for path in tmp_path.glob("rounds/*")}
    assert kept == {status.best_round, len(status.history)}
    # Two candidates and the expert's, of which the oracle and one more are kept.
    assert counters["selection_rows_dropped"] == counters["selection_groups"] > 0
    assert counters["sampler_frames"] == counters["selection_groups"]
    assert counters["writer_shards"] == len(status.history)


@pytest.mark.parametrize(
    ("fields", "online"),
    [
        ({}, True),
        ({"dataset": {"k": 8, "discount": 0.9}, "training": {"learningRate": 1e-3}}, True),
        ({"training": {"model": {"name": "mlp", "options": {"hidden": 64}}}}, True),
        ({"training": {"model": {"hidden": 64}}}, False),
        ({"training": {"workers": {"replicas": 2}}}, False),
        ({"dataset": {"scenesPerTask": 5}}, False),
        ({"initFrom": {"uri": "before"}}, True),
        ({"initFrom": {"trainingRun": "before"}}, False),
    ],
)
def test_a_loop_goes_in_stages_if_it_sets_what_only_they_have(fields, online):
    assert goes_online(CILLoop.model_validate(manifest(**fields))) is online


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"environment": "Pendulun-v1"}, "did you mean 'Pendulum-v1'"),
        ({"environment": puzzles.homing()}, "a function that makes the environment"),
        ({"environment": "Pendulum-v1", "steps": 0}, "simulatorSteps"),
    ],
)
def test_learn_names_what_is_wrong(arguments, message):
    with pytest.raises(CilError, match=message):
        learn(**arguments)
