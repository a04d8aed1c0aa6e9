"""A loop under `cil run`, from the outside."""

import importlib
import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml
from typer.testing import CliRunner

from cil_runtime.api.resources import CILLoop
from cil_runtime.cli.app import app
from cil_runtime.cli.local import preloading
from cil_runtime.datasets import open_dataset
from cil_runtime.loops.rounds import build_round
from cil_runtime.model import load_policy
from tests.harness.apiserver import REPOSITORY, eventually
from tests.harness.command import CIL, cil, cil_json
from tests.harness.loops import loop
from tests.harness.pages import Page
from tests.harness.processes import running

pytestmark = pytest.mark.slow

DATASET = {"simulator": {"name": "tests.harness.loops:Trapped"}, "storage": {"scenesPerShard": 1}}
TRAINING = {
    "validation": {"checks": 2, "episodesPerTask": 2},
    # A stored round's first three episodes are played again, so a trap is set in the fourth.
    "evaluation": {"episodesPerTask": 4, "maxSteps": 8},
}


@pytest.fixture(scope="module", autouse=True)
def _importable_simulator():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(REPOSITORY))
        yield


def write(folder, dataset=None, **spec):
    spec = {"rounds": 3, "storage": {"uri": "out"}, **spec}
    manifest = loop(dataset=DATASET | (dataset or {}), training=TRAINING, **spec)
    (folder / "loop.yaml").write_text(yaml.safe_dump(manifest))
    return CILLoop.model_validate(manifest)


def run(folder):
    return cil_json("run", "loop.yaml", cwd=folder)[0]["status"]


def digests(status):
    return [each["weightsDigest"] for each in status["history"]]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    write(folder)
    return folder, run(folder)


def test_each_policy_drives_the_next_round_and_the_best_is_the_loops(undisturbed):
    folder, status = undisturbed
    assert (status["phase"], status["round"], len(set(digests(status)))) == ("Succeeded", 3, 3)
    drivers = [
        open_dataset(path).manifest.identity.policy_digest
        for path in sorted(folder.glob("out/rounds/*/dataset"))
    ]
    assert drivers == [None, *digests(status)[:2]]
    best = status["history"][status["bestRound"] - 1]
    for uri in (status["policyUri"], status["policyUri"].partition("/rounds/")[0]):
        assert load_policy(uri).weights_digest == best["weightsDigest"]


def test_its_stages_alone_make_the_same_round(undisturbed, tmp_path):
    folder, status = undisturbed
    shutil.copytree(folder / "out/rounds/001", tmp_path / "out/rounds/001")
    stages = [stage.to_json() for stage in build_round(write(tmp_path), 2)]
    for stage in stages:
        del stage["metadata"]["annotations"]
    dataset, training = cil_json("run", "-", stdin=json.dumps(stages), cwd=tmp_path)
    forked = open_dataset(folder / "out/rounds/002/dataset").manifest
    assert dataset["status"]["contentDigest"] == forked.content_digest
    assert training["status"]["weightsDigest"] == digests(status)[1]


def kill_at(folder, trap, *, everything):
    """Run until the simulator is in the trap's scene, and send SIGKILL."""
    (folder / "trap").write_text(f"{trap} wait")
    with subprocess.Popen([*CIL, "run", "loop.yaml"], cwd=folder) as process:
        try:
            eventually(lambda: process.poll() is not None or (folder / "sprung").exists(), 300)
            descendants = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    (folder / "sprung").unlink()
    for each in descendants if everything else []:
        with suppress(psutil.NoSuchProcess):
            os.kill(each.pid, signal.SIGKILL)
    eventually(lambda: not running(descendants))


def test_killed_in_each_stage_it_ends_with_the_same_weights(undisturbed, tmp_path):
    write(tmp_path, keepRounds=1)
    # While generating round 2, half-way through its training, and during its evaluation.
    kill_at(tmp_path, "train 1 2", everything=False)
    kill_at(tmp_path, "validation 0 1", everything=True)
    kill_at(tmp_path, "test 0 3", everything=True)
    record = json.loads((tmp_path / "out/loop.json").read_text())
    assert len(record["history"]) == 1
    assert digests(run(tmp_path)) == digests(undisturbed[1])


def test_more_rounds_prune_old_ones_and_outlive_a_lost_worker(undisturbed, tmp_path):
    folder, before = undisturbed
    shutil.copytree(folder / "out", tmp_path / "out")
    # As if it had been killed between the end of its last run and the record of that.
    record = json.loads((tmp_path / "out/loop.json").read_text())
    record["history"].pop()
    (tmp_path / "out/loop.json").write_text(json.dumps(record))
    (tmp_path / "trap").write_text("train 5 0 die")
    write(tmp_path, rounds=6, keepRounds=1)

    result = cil("run", "loop.yaml", "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "walk-002" not in result.stderr
    assert "lost a worker in task 'push-to-goal'" in result.stderr
    status = json.loads(result.stdout)[0]["status"]
    assert digests(status)[:3] == digests(before)
    kept = [each["round"] for each in status["history"] if not each.get("pruned")]
    assert {status["bestRound"], 6} <= set(kept) and len(kept) < 6
    assert sorted(int(path.name) for path in (tmp_path / "out/rounds").iterdir()) == kept
    verified = CliRunner().invoke(app, ["verify", str(tmp_path / "out")])
    assert verified.stdout.count(": ok: ") == 2 * len(kept)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"dataset": {"k": 6}}, "holds another loop: dataset.k is 4 there and 6 here"),
        ({"rounds": 2}, "already has 3 rounds"),
        ({"storage": {"uri": "out/rounds/001/run"}}, "give the loop a place of its own"),
    ],
)
def test_a_stored_loop_is_never_mixed_with_another(undisturbed, tmp_path, change, problem):
    shutil.copytree(undisturbed[0] / "out", tmp_path / "out")
    write(tmp_path, **change)
    result = cil("run", "loop.yaml", cwd=tmp_path)
    assert result.returncode == 2
    assert problem in result.stderr


def test_a_stored_loop_notices_that_the_policy_it_began_from_was_replaced(undisturbed, tmp_path):
    rounds = undisturbed[0] / "out/rounds"
    shutil.copytree(rounds / "001/run/policy", tmp_path / "earlier")
    write(tmp_path, rounds=1, initFrom={"uri": "earlier"})
    assert digests(run(tmp_path)) == digests(run(tmp_path))
    shutil.copytree(rounds / "002/run/policy", tmp_path / "earlier", dirs_exist_ok=True)
    result = cil("run", "loop.yaml", cwd=tmp_path)
    assert (result.returncode, "policyDigest" in result.stderr) == (2, True), result.stderr


def test_a_finished_loop_exports_its_lost_policy_again(undisturbed, tmp_path):
    folder, status = undisturbed
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / Path(status["policyUri"]).relative_to(folder))
    assert load_policy(run(tmp_path)["policyUri"]).weights_digest == status["weightsDigest"]


def test_inspect_and_report_show_every_round(undisturbed, tmp_path):
    folder, status = undisturbed
    uri, page = str(folder / "out"), tmp_path / "loop.html"
    facts = json.loads(CliRunner().invoke(app, ["inspect", uri, "--json"]).stdout)
    assert (facts["history"], facts["policyUri"]) == (status["history"], status["policyUri"])
    table = CliRunner().invoke(app, ["inspect", uri]).stdout.splitlines()[-3:]
    assert [row.split()[0] for row in table] == ["1", "2", "3"]

    CliRunner().invoke(app, ["report", uri, "-o", str(page)], catch_exceptions=False)
    shown = Page(page.read_text())
    assert shown.is_inert() and shown.pictures
    assert "Success by round" in shown.text and "Mean return by round" in shown.text
    best = shown.rows[f"Round {status['bestRound']}, the best"]
    assert float(best[3]) == pytest.approx(status["evaluation"]["meanReturn"], rel=1e-3)


def test_the_fork_server_is_given_only_modules_that_exist():
    """It passes over a failed import, which would only make every round slower."""
    for modules in (preloading.GENERATING, preloading.TRAINING, *preloading.SIMULATORS.values()):
        assert all(map(importlib.import_module, modules))
