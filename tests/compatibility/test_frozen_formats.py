"""Formats 2 and 3 of the dataset, the run and the policy, with their loops and checkpoints.

In each folder of `fixtures/`, `made-by.yaml` made the samples. Never regenerate them.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cil_runtime.api.location import Location
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.model import load_policy
from cil_runtime.runs.checkpoint import Checkpoint
from cil_runtime.runs.record import open_run
from tests.harness.command import cil_json
from tests.harness.datasets import files_in

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAMPLES = {version: FIXTURES / f"format-{version}" for version in (2, 3)}
PINNED = {version: json.loads((at / "pinned.json").read_text()) for version, at in SAMPLES.items()}
DATASETS, RUNS = (
    [(version, name) for version in PINNED for name in PINNED[version][kind]]
    for kind in ("datasets", "runs")
)
MADE_IN = "/tmp/samples"


def case(version, *values):
    """Only format 3's pictures are drawn by MuJoCo."""
    return pytest.param(*values, marks=[pytest.mark.render] if version == 3 else [])


@pytest.mark.parametrize(("version", "name"), DATASETS)
def test_a_dataset_opens_whole(version, name):
    dataset, pinned = open_dataset(SAMPLES[version] / name), PINNED[version]["datasets"][name]
    manifest = dataset.manifest
    assert (manifest.format_version, list(find_damage(dataset))) == (version, [])
    assert [fingerprint_of(manifest.identity), manifest.content_digest] == pinned
    assert manifest.to_bytes() == (SAMPLES[version] / name / "manifest.json").read_bytes()
    assert sum(1 for _ in dataset.scenes()) == manifest.scene_count


@pytest.mark.parametrize(
    "name", ["log-critic-v2/swings", *(case(v, f"format-{v}/{name}") for v, name in DATASETS)]
)
def test_a_datasets_groups_replay(name):
    dataset = open_dataset(FIXTURES / name)
    uri = dataset.manifest.policy_uri
    policy = uri and Location(uri=uri.replace(MADE_IN, str(FIXTURES / name.split("/")[0])))
    assert set(replay_groups(dataset, 8, policy)) == {None}


@pytest.mark.parametrize(("version", "name"), [case(v, v, name) for v, name in RUNS])
def test_a_run_opens_whole_and_its_policy_acts_as_it_did(version, name, tmp_path):
    copy, pinned = moved(version, tmp_path), PINNED[version]["runs"][name]
    run, policy = open_run(SAMPLES[version] / name), load_policy(copy / name)
    assert (run.record.format_version, run.damage()) == (version, [])
    assert [run.record.fingerprint, policy.weights_digest] == pinned["digests"]
    assert Checkpoint.read(run.store, run.record.checkpoints[-1]).header.format_version == 2
    action = first_action(policy, copy / pinned["dataset"])
    np.testing.assert_allclose(action, pinned["action"], atol=1e-4)


def moved(version, folder):
    """A copy, in which a residual is told the new place of the policy that it corrects."""
    copy = shutil.copytree(SAMPLES[version], folder / "copy")
    for file in copy.rglob("policy.json"):
        file.write_text(file.read_text().replace(f"{MADE_IN}/seeing", f"{copy}/seeing"))
    return copy


def first_action(policy, dataset):
    scene = next(open_dataset(dataset).scenes(pictures=True))
    seen = scene.observation.one(0)
    if policy.config.cameras:
        seen = replace(
            seen, images={"default": decode_picture(scene.pictures.files["default"][0, 0])}
        )
    return policy.act(scene.task, seen, policy.initial_state())[0].coordinates


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "budget", "raised", "rounds"),
    [(2, "rounds: 2", "rounds: 3", [3]), case(3, 3, "Steps: 300", "Steps: 2000", [2, 2])],
)
def test_all_is_recognised_as_finished_and_loops_go_on(version, budget, raised, rounds, tmp_path):
    copy = moved(version, tmp_path)
    before = {name: files_in(copy / name) for own, name in DATASETS + RUNS if own == version}
    # A loop from a policy evaluates its best round again, beside that policy.
    before.pop("residual/rounds/001/run", None)
    text = (copy / "made-by.yaml").read_text().replace(budget, raised)
    done = cil_json("run", "-", stdin=text, cwd=copy)
    assert [len(each["status"]["history"]) for each in done if each["kind"] == "CILLoop"] == rounds
    assert {name: files_in(copy / name) for name in before} == before
