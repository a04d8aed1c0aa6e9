import json
import re

import gymnasium
import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.app import app
from cil_runtime.datasets import open_dataset
from tests.generation.scripted import Script
from tests.harness.command import cil
from tests.harness.datasets import Generator, dataset_job, flip_a_byte, make_dataset
from tests.harness.loops import online_loop


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def output(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, (result.exception, result.output)
    return result.stdout


def test_inspect_agrees_with_the_records(tmp_path):
    dataset = make_dataset(tmp_path, tasks=["sort-objects", "remember-goal"], k=4)
    rows = pa.concat_tables(dataset.records()).to_pylist()
    groups = [rows[start : start + 4] for start in range(0, len(rows), 4)]
    facts = json.loads(output("inspect", tmp_path, "--json"))

    def share(flags):
        return pytest.approx(sum(flags) / len(flags))

    assert (facts["scenes"], facts["groups"], facts["records"]) == (8, len(groups), len(rows))
    assert facts["contentDigest"] == dataset.manifest.content_digest
    assert facts["successRate"] == share([row["success"] for row in rows])
    assert facts["tiedShare"] == share([all(row["rank"] == 0 for row in g) for g in groups])
    assert facts["distributions"]["score"]["max"] == max(row["score"] for row in rows)
    for name, kind in facts["candidateTypes"].items():
        assert kind["share"] == share([row["candidate_type"] == name for row in rows])
    for task, own in facts["tasks"].items():
        oracles = [row for row in rows if row["task"] == task and row["is_oracle"]]
        assert own["oracleSuccessRate"] == share([row["success"] for row in oracles])


def test_a_task_name_stays_text(tmp_path):
    name = "[bold]../x"
    options = {"tasks": {name: {"objects": [{"shape": "peg", "goal": {}}]}}}
    make_dataset(tmp_path, simulator={"name": "toy", "options": options}, tasks=[name])
    assert re.search(r"^\[bold\]\.\./x +4 ", output("inspect", tmp_path), re.MULTILINE)
    assert len(list((tmp_path / "shards").iterdir())) == 2


def test_an_unfinished_dataset_is_described_and_an_empty_prefix_is_not(tmp_path):
    assert invoke("inspect", tmp_path).exception.reason is Reason.NOT_FOUND
    Generator(dataset_job(tmp_path))
    assert re.search("complete: false", output("inspect", tmp_path))
    verified = output("verify", tmp_path, "--replay", 5)
    assert verified.endswith("unfinished)\nthere is no group to replay\n")


def test_verify_names_each_damaged_file_and_exits_with_1(tmp_path):
    sound, flipped, missing = make_dataset(tmp_path, scenes_per_task=6).manifest.shards
    assert output("verify", tmp_path) == "ok: 3 shards, 6 scenes\n"
    flip_a_byte(tmp_path / flipped.key)
    (tmp_path / missing.key).unlink()
    (tmp_path / "manifests/000001.json").write_text("{")
    result = cil("verify", tmp_path)
    assert result.returncode == 1
    for key in (flipped.key, missing.key, "manifests/000001.json"):
        assert key in result.stderr
    assert sound.key not in result.stderr
    (tmp_path / "manifest.json").unlink()
    assert invoke("verify", tmp_path).exception.reason is Reason.DAMAGED_DATA


def test_verify_catches_a_manifest_that_misdescribes_a_shard(tmp_path):
    shard = make_dataset(tmp_path).manifest.shards[0]
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["shards"][0]["frames"][0] += 1
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert f"{shard.key} doesn't hold the scenes" in invoke("verify", tmp_path).stderr


def test_replay_catches_a_simulator_that_has_drifted(tmp_path):
    script, data = Script(tmp_path / "script"), tmp_path / "data"
    groups = make_dataset(data, simulator=script.simulator, k=3).manifest.groups
    assert f"{groups} groups replay" in output("verify", data, "--replay", 10_000)
    script.set(bonus=1e-12)
    result = invoke("verify", data, "--replay", 3)
    assert result.exception.reason is Reason.DAMAGED_DATA
    assert len(re.findall(r"group sort-objects/\d/\d+ of .* different reward", result.stderr)) == 3
    script.set(version="2")
    assert '"1" there and "2" here' in str(invoke("verify", data, "--replay", 1).exception)


class Paid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    bonus = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, self.bonus - float(abs(action - self.target)[0]), False, False, {}


def paid(steps):
    return gymnasium.wrappers.TimeLimit(Paid(), steps)


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "held"), [(1, 1), (5, 3)])
def test_a_loops_groups_replay_where_time_runs_out(steps, held, tmp_path, monkeypatch):
    options = {"make": f"{__name__}:paid", "arguments": {"steps": steps}, "stepsPerDecision": held}
    dataset = {"simulator": {"name": "gymnasium", "options": options}, "tasks": ["paid"]}
    loop = online_loop(dataset=dataset | {"workers": {"replicas": 1}}, stopAt={"simulatorSteps": 1})
    loop["spec"]["storage"] = {"uri": str(tmp_path)}
    result = cil("run", "-", stdin=json.dumps(loop))
    assert result.returncode == 0, result.stderr
    data = tmp_path / "rounds/001/dataset"
    stored = open_dataset(data)
    assert any(scene.branches.truncated.any() for scene in stored.scenes())
    groups = stored.manifest.groups
    assert f"ok: {groups:,} groups replay" in output("verify", data, "--replay", groups)
    monkeypatch.setattr(Paid, "bonus", 0.1)
    assert invoke("verify", data, "--replay", groups).stderr.count("different reward") == groups


@pytest.mark.slow
def test_a_stored_group_of_each_of_the_50_tasks_replays_in_a_fresh_process(tmp_path):
    settings = {"k": 3, "max_frames_per_scene": 10, "continuation": 0, "scenes_per_task": 1}
    dataset = make_dataset(tmp_path, simulator={"name": "metaworld"}, tasks=["MT50"], **settings)
    assert len({shard.task for shard in dataset.manifest.shards}) == 50
    result = cil("verify", tmp_path, "--replay", dataset.manifest.groups)
    assert result.returncode == 0, result.stderr
    assert f"{dataset.manifest.groups} groups replay bit for bit" in result.stdout


@pytest.mark.slow
def test_a_run_and_the_dataset_that_its_policy_drives(tmp_path):
    from tests.harness.training import train_here, training_job

    make_dataset(tmp_path / "first")
    for seed in (0, 1):
        where = tmp_path / f"run{seed}"
        train_here(
            training_job(where, tmp_path / "first", seed=seed, evaluation={"episodes_per_task": 2})
        )
    run, driven = tmp_path / "run0", tmp_path / "driven"
    facts = json.loads(output("inspect", run, "--json"))
    assert (facts["kind"], facts["finished"]) == ("CILTrainingRun", True)
    assert facts["weightsDigest"] in output("inspect", run)
    assert "the policy" in output("verify", run)

    settings = {"k": 3, "max_frames_per_scene": 4, "scenes_per_task": 2}
    manifest = make_dataset(driven, policy=Location(uri=str(run)), **settings).manifest
    assert manifest.identity.policy_digest == facts["weightsDigest"]
    assert "4 groups replay" in output("verify", driven, "--replay", 4)
    with pytest.raises(CilError, match="policyDigest"):
        make_dataset(driven, policy=Location(uri=str(tmp_path / "run1")), **settings)
    run = run.rename(tmp_path / "moved")
    assert "4 groups replay" in output("verify", driven, "--replay", 4, "--policy", run)

    damaged = [run / "policy/weights.safetensors", max((run / "checkpoints").iterdir())]
    for path in damaged:
        flip_a_byte(path)
    result = invoke("verify", run)
    assert result.exception.reason is Reason.DAMAGED_DATA
    assert all(str(path) in result.stderr for path in damaged)
