"""Format 2 of the dataset, the run, the checkpoint and the policy, and format 1 of the loop.

`fixtures/format-2/made-by.yaml` made the samples. Never regenerate them.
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

SAMPLES = Path(__file__).parents[1] / "fixtures/format-2"
PINNED = json.loads((SAMPLES / "pinned.json").read_text())
PLAYED = [f"format-2/{name}" for name in PINNED["datasets"]]


@pytest.mark.parametrize("name", PINNED["datasets"])
def test_a_dataset_opens_whole(name):
    dataset = open_dataset(SAMPLES / name)
    manifest = dataset.manifest
    assert (manifest.format_version, list(find_damage(dataset))) == (2, [])
    assert [fingerprint_of(manifest.identity), manifest.content_digest] == PINNED["datasets"][name]
    assert manifest.to_bytes() == (SAMPLES / name / "manifest.json").read_bytes()
    assert sum(1 for _ in dataset.scenes()) == manifest.scene_count


@pytest.mark.parametrize("name", ["log-critic-v2/swings", *PLAYED])
def test_a_datasets_groups_replay(name):
    dataset = open_dataset(SAMPLES.parent / name)
    uri = dataset.manifest.policy_uri
    policy = uri and Location(uri=str(SAMPLES / uri.removeprefix("/tmp/samples/")))
    assert set(replay_groups(dataset, 8, policy)) == {None}


@pytest.mark.parametrize("name", PINNED["runs"])
def test_a_run_opens_whole_and_its_policy_acts_as_it_did(name):
    run, policy, pinned = (
        open_run(SAMPLES / name),
        load_policy(SAMPLES / name),
        PINNED["runs"][name],
    )
    assert (run.record.format_version, run.damage()) == (2, [])
    assert [run.record.fingerprint, policy.weights_digest] == pinned["digests"]
    assert Checkpoint.read(run.store, run.record.checkpoints[-1]).header.format_version == 2
    np.testing.assert_allclose(first_action(policy, pinned["dataset"]), pinned["action"], atol=1e-4)


def first_action(policy, dataset):
    scene = next(open_dataset(SAMPLES / dataset).scenes(pictures=True))
    seen = scene.observation.one(0)
    if policy.config.cameras:
        seen = replace(
            seen, images={"default": decode_picture(scene.pictures.files["default"][0, 0])}
        )
    return policy.act(scene.task, seen, policy.initial_state())[0].coordinates


@pytest.mark.slow
def test_all_is_recognised_as_finished_and_the_loop_plays_another_round(tmp_path):
    copy = shutil.copytree(SAMPLES, tmp_path / "copy")
    text = (SAMPLES / "made-by.yaml").read_text().replace("rounds: 2", "rounds: 3")
    done = {each["kind"]: each["status"] for each in cil_json("run", "-", stdin=text, cwd=copy)}
    assert len(done["CILLoop"]["history"]) == 3
    for name in (*PINNED["datasets"], *PINNED["runs"]):
        assert files_in(copy / name) == files_in(SAMPLES / name)
