"""What the first release stored, in `fixtures/first-release`. Never regenerate those files.

Every assertion runs on every kind of CPU, so floats that are computed again need only be close.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.branching.replay import replay_groups
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.datasets.manifest import FORMAT_VERSION
from cil_runtime.datasets.shards import current_platform
from cil_runtime.evaluation.scenes import play_episodes, start_simulators
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.generation.plan import Unit
from cil_runtime.model import load_policy
from cil_runtime.ranks import Ranks
from cil_runtime.runs.record import open_run
from tests.harness.datasets import Generator, dataset_job, files_in
from tests.harness.training import latest_checkpoint, train_here, training_job

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAMPLES = FIXTURES / "first-release"
PINNED = json.loads((SAMPLES / "digests.json").read_text())
DATASETS = [name for name, pins in PINNED.items() if "contentDigest" in pins]
FINISHED_RUNS = [name for name, pins in PINNED.items() if "weightsDigest" in pins]


def driver_of(manifest):
    return manifest.policy_uri and Location(uri=str(SAMPLES / manifest.policy_uri))


@pytest.mark.parametrize("family", [25, 26])
def test_generations_of_one_name_are_told_apart(family, monkeypatch):
    facts = f"cpu family\t: {family}\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
    with monkeypatch.context() as patch:
        patch.setattr("cil_runtime.datasets.shards.version", lambda _: "1")
        patch.setattr("sys.platform", "linux")
        patch.setattr(Path, "read_text", lambda _: facts)
        here = current_platform.__wrapped__(with_policy=False)
    assert f"AMD EPYC (family {family}, model 1), numpy" in here


def generator_on_a_copy(name, folder, **changes):
    shutil.copytree(SAMPLES / name, folder, dirs_exist_ok=True)
    manifest = open_dataset(folder, unfinished=True).manifest
    spec = manifest.identity.recipe.model_dump(by_alias=False)
    spec |= {"scenes_per_task": manifest.scenes_per_task} | changes
    return Generator(dataset_job(folder, policy=driver_of(manifest), **spec))


def rerun_a_copy(name, folder):
    shutil.copytree(SAMPLES / name, folder, dirs_exist_ok=True)
    record = open_run(folder).record
    spec = record.recipe.model_dump(by_alias=False)
    job = training_job(folder, SAMPLES / record.datasets[0].uri, **spec)
    return job, train_here(job)


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset_verifies_and_keeps_its_fingerprint(name):
    dataset = open_dataset(SAMPLES / name, unfinished=True)
    assert list(find_damage(dataset)) == []
    assert dataset.manifest.content_digest == PINNED[name]["contentDigest"]
    assert dataset.manifest.to_bytes() == (SAMPLES / name / "manifest.json").read_bytes()
    assert fingerprint_of(dataset.manifest.identity) == PINNED[name]["fingerprint"]


@pytest.mark.parametrize("name", [name for name in DATASETS if name != "unfinished"])
def test_a_finished_dataset_stays_finished(name, tmp_path):
    generator = generator_on_a_copy(name, tmp_path)
    for task in generator.spec.tasks:
        generator.worker.check_stored(task)
    generator.finish()
    assert files_in(tmp_path) == files_in(SAMPLES / name)


@pytest.mark.parametrize("folder", [FIXTURES / "dataset-v1", *(SAMPLES / n for n in DATASETS)])
def test_a_datasets_groups_replay(folder):
    dataset = open_dataset(folder, unfinished=True)
    assert list(replay_groups(dataset, 4, driver_of(dataset.manifest))) == [None] * 4


def test_under_another_gymnasium_a_dataset_opens_but_is_not_simulated(sample_versions, tmp_path):
    sample_versions["gymnasium"] = "1.2.0"
    dataset = open_dataset(SAMPLES / "cheetah")
    assert list(find_damage(dataset)) == []
    assert sum(1 for _ in dataset.scenes()) == dataset.manifest.scene_count
    both = r"gymnasium 1\.4\.0.* there and .*gymnasium 1\.2\.0"
    with pytest.raises(CilError, match=both):
        list(replay_groups(dataset, 4, None))
    with pytest.raises(CilError, match=both):
        generator_on_a_copy("cheetah", tmp_path, scenes_per_task=9).finish()
    assert files_in(tmp_path) == files_in(SAMPLES / "cheetah")


def test_a_lost_shard_is_not_replaced_by_other_scenes(tmp_path):
    generator = generator_on_a_copy("toy", tmp_path)
    shard = open_dataset(tmp_path).manifest.shards[0]
    (tmp_path / shard.key).unlink()
    with pytest.raises(CilError, match=r"was not replaced.*generator 3"):
        generator.write(Unit(shard.task, shard.indices, shard))


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset_grows_and_keeps_what_it_had(name, tmp_path):
    before = open_dataset(SAMPLES / name, unfinished=True).manifest
    generator_on_a_copy(name, tmp_path, scenes_per_task=before.scenes_per_task + 1).finish()
    grown = open_dataset(tmp_path)
    assert grown.manifest.scene_count > before.scene_count
    assert set(before.shards) < set(grown.manifest.shards)
    for shard in grown.manifest.shards:
        assert shard.platform.endswith("generator 3") == (shard not in before.shards)
    assert sum(table.num_rows for table in grown.records()) == grown.manifest.records
    assert grown.manifest.fingerprint == before.fingerprint
    assert grown.manifest.format_version == FORMAT_VERSION
    assert list(find_damage(grown)) == []


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_a_finished_run_is_recognised_and_its_policy_plays(name, tmp_path):
    run, policy = open_run(SAMPLES / name), load_policy(str(SAMPLES / name))
    assert run.damage() == []
    assert run.record.fingerprint == PINNED[name]["fingerprint"]
    assert policy.weights_digest == PINNED[name]["weightsDigest"]

    _, report = rerun_a_copy(name, tmp_path)
    assert report.training.weights_digest == PINNED[name]["weightsDigest"]
    assert files_in(tmp_path) == files_in(SAMPLES / name)

    played = play_episodes(
        policy,
        start_simulators(run.record.datasets, only=policy.tasks),
        policy.provenance.evaluation,
        split="test",
        ranks=Ranks(),
        progress=lambda done, total: None,
    ).summary()
    assert played.mean_return == pytest.approx(run.record.result.evaluation.mean_return, rel=1e-3)


def test_a_half_finished_run_ends_where_the_first_release_ended_it(tmp_path):
    job, report = rerun_a_copy("half-finished-run", tmp_path / "resumed")
    assert report.counters["training_steps"] == 8
    assert open_run(tmp_path / "resumed").record.fingerprint == PINNED["toy-run"]["fingerprint"]
    unbroken = latest_checkpoint(training_job(SAMPLES / "toy-run", SAMPLES / "toy"))
    torch.testing.assert_close(latest_checkpoint(job).weights, unbroken.weights, atol=1e-4, rtol=0)
