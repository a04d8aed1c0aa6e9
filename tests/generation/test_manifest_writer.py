"""The commit protocol, stepped by hand through crashes, rivals and refusals."""

import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.generation.driver import generate, worker_settings
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.worker import Worker
from cil_runtime.reporting.reporter import Reporter
from tests.harness.datasets import Generator, dataset_job, files_in, flip_a_byte, make_dataset

TINY = {"k": 2, "max_frames_per_scene": 2, "continuation": 0}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def generator(where, **settings):
    return Generator(dataset_job(where, **TINY | settings))


def assert_whole(where, scenes, tmp_path):
    """Each scene is stored once, as an undisturbed run makes it, and no other shard is there."""
    dataset = open_dataset(where)
    reference = make_dataset(tmp_path / f"reference{scenes}", scenes_per_task=scenes, **TINY)
    assert dataset.manifest.content_digest == reference.manifest.content_digest
    assert [scene.index for scene in dataset.scenes()] == list(range(scenes))
    assert list(find_damage(dataset)) == []
    listed = [entry.key for entry in dataset.store.list("shards")]
    assert listed == [shard.key for shard in dataset.manifest.shards]


def refusal(data, **settings):
    """The error of a whole generator, which must have changed no byte."""
    before = files_in(data)
    with pytest.raises(CilError) as caught:
        generate(dataset_job(data, **TINY | settings), Reporter())
    assert files_in(data) == before
    return caught.value


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"k": 3}, "recipe.k is 2 there and 3 here"),
        ({"seed": 1}, "recipe.seed is 0 there and 1 here"),
        ({"tasks": ["push-to-goal"], "scenes_per_task": 9}, "recipe.tasks is"),
        ({"candidates": {"spread": 0.1}}, "recipe.candidates.spread is"),
    ],
)
def test_other_settings_on_a_used_prefix_are_refused(data, change, named):
    make_dataset(data, **TINY)
    error = refusal(data, **change)
    assert (error.reason, named in error.message) == (Reason.FINGERPRINT_MISMATCH, True)


def test_another_simulator_version_is_refused_naming_both(data, script):
    script.set(version="engine 3.2")
    generator(data, simulator=script.simulator)
    script.set(version="engine 3.3")
    error = refusal(data, simulator=script.simulator)
    assert 'simulatorVersion is "engine 3.2" there and "engine 3.3" here' in error.message


def test_settings_that_mean_the_same_are_the_same(data):
    manifest = make_dataset(data, tasks=["sort-objects", "push-to-goal"]).manifest
    before = files_in(data)
    job = dataset_job(
        data,
        simulator={"name": "toy", "options": {"maxSteps": 80.0}},
        tasks=["push-to-goal", "sort-objects", "push-to-goal"],
        scenes_per_shard=7,
        workers={"replicas": 5},
    )
    reporter = Reporter()
    assert generate(job, reporter).content_digest == manifest.content_digest
    assert reporter.report().counters["writer_skipped_scenes"] == 8
    assert files_in(data) == before


def test_a_manifest_from_before_a_setting_existed_still_grows(data):
    make_dataset(data, scenes_per_task=2)
    stored = json.loads((data / "manifest.json").read_text())
    del stored["identity"]["recipe"]["trunkNoise"]
    (data / "manifest.json").write_text(json.dumps(stored))
    assert make_dataset(data, scenes_per_task=3).manifest.scene_count == 3


def test_a_dataset_never_shrinks_but_an_unmet_target_may(data, tmp_path):
    unfinished = generator(data, scenes_per_task=1000)
    unfinished.manifest_writer.commit([unfinished.write(unit) for unit in unfinished.missing()[:2]])
    error = refusal(data, scenes_per_task=3)
    assert (error.reason, "already has 4" in error.message) == (Reason.INVALID_SETTINGS, True)
    generator(data, scenes_per_task=5).finish()
    assert_whole(data, 5, tmp_path)


def test_a_lost_or_damaged_manifest_is_never_taken_for_an_empty_prefix(data, tmp_path):
    make_dataset(data, **TINY)
    (data / "manifest.json").write_text('{"formatVersion": 1, "vers')
    error = refusal(data)
    assert error.reason is Reason.DAMAGED_DATA
    assert "copy manifests/000001.json" in error.message
    (data / "manifest.json").unlink()
    assert "copy manifests/000001.json" in refusal(data).message
    shutil.copy(data / "manifests/000001.json", data / "manifest.json")
    generator(data).finish()
    assert_whole(data, 4, tmp_path)


def test_a_manifest_lost_before_the_first_version_gets_advice_that_works(data, tmp_path):
    first = generator(data)
    first.manifest_writer.commit([first.write(first.missing()[0])])
    (data / "manifest.json").unlink()
    with pytest.raises(CilError, match=r"delete manifest\.json and shards/ and run it again"):
        generator(data)
    shutil.rmtree(data / "shards")
    generator(data).finish()
    assert_whole(data, 4, tmp_path)


def test_a_simulator_with_a_wrong_declaration_is_not_retried(data):
    error = refusal(data, simulator={"name": "tests.simulators.faulty:NumericVersion"})
    assert (error.reason, "version is 2" in error.message) == (Reason.SIMULATOR_FAILED, True)


class Crash(BaseException):
    pass


def test_a_crash_at_any_write_loses_and_repeats_nothing(tmp_path, monkeypatch):
    replace = Path.replace

    def grow_twice(where):
        for scenes in (2, 5):
            step = generator(where, scenes_per_task=scenes)
            for unit in step.missing():
                step.manifest_writer.commit([step.write(unit)])
            step.manifest_writer.finish()

    for fatal in itertools.count():
        writes = itertools.count()

        def crashing(path, data, fatal=fatal, writes=writes):
            replace(path, data)
            if next(writes) == fatal:
                raise Crash

        where = tmp_path / str(fatal)
        with monkeypatch.context() as patched:
            patched.setattr(Path, "replace", crashing)
            try:
                grow_twice(where)
                break
            except Crash:
                pass
        generator(where, scenes_per_task=5, scenes_per_shard=3).finish()
        assert_whole(where, 5, tmp_path)
    assert fatal == 10


def test_overlapping_generators_store_each_scene_once(data, tmp_path):
    old = generator(data, scenes_per_task=8, scenes_per_shard=4)
    new = generator(data, scenes_per_task=8, scenes_per_shard=3)
    theirs = [old.write(unit) for unit in old.missing()]
    ours = [new.write(unit) for unit in new.missing()]
    assert old.manifest_writer.commit(theirs[:1]) == []
    duplicates = new.manifest_writer.commit(ours)
    assert [shard.indices for shard in duplicates] == [range(3), range(3, 6)]
    assert [shard.indices for shard in old.manifest_writer.commit(theirs[1:])] == [range(4, 8)]
    assert [unit.indices for unit in old.missing()] == [range(4, 6)]
    old.finish()
    new.finish()
    assert_whole(data, 8, tmp_path)


def test_a_generator_yields_to_one_with_another_size_and_spares_its_shards(data, tmp_path):
    finishing = generator(data, scenes_per_task=2)
    slow = generator(data, scenes_per_task=2)
    late = [slow.write(unit) for unit in slow.missing()]
    finishing.manifest_writer.commit(late)
    growing = generator(data, scenes_per_task=4)
    uncommitted = [growing.write(unit) for unit in growing.missing()]
    finishing.manifest_writer.finish()
    with pytest.raises(CilError) as caught:
        slow.manifest_writer.commit(late)
    assert caught.value.reason is Reason.CONCURRENT_WRITER
    growing.manifest_writer.commit(uncommitted)
    assert_whole(data, 4, tmp_path)


def test_files_of_other_people_are_left_alone(data):
    make_dataset(data, **TINY)
    (data / "shards/notes.parquet").write_text("mine")
    make_dataset(data, scenes_per_task=5, **TINY)
    assert (data / "shards/notes.parquet").read_text() == "mine"


def test_a_shard_that_vanishes_during_generation_is_not_called_done(data):
    running = generator(data)
    offers = [running.write(unit) for unit in running.missing()]
    (data / offers[0].shard.key).unlink()
    running.manifest_writer.commit(offers)
    with pytest.raises(CilError, match=offers[0].shard.key) as caught:
        running.manifest_writer.finish()
    assert caught.value.reason.retryable


def test_a_worker_that_sees_another_folder_plays_nothing(data):
    worker = Worker(worker_settings(dataset_job(data)))
    with pytest.raises(CilError, match="every Ray node mounts"):
        next(worker.make(Unit("sort-objects", range(1)), worker.identity()))


def test_an_upload_is_tried_five_times(data, monkeypatch):
    running, tries = generator(data), []

    def full_disk(path, content):
        tries.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(CilError, match="No space left"):
        running.write(running.missing()[0])
    assert len(tries) == 5


def test_a_repair_that_comes_out_differently_replaces_nothing(data, script):
    shard = make_dataset(data, simulator=script.simulator, **TINY).manifest.shards[1]
    flip_a_byte(data / shard.key)
    before = files_in(data)
    script.set(bonus=1e-9)
    with pytest.raises(CilError, match=f"{shard.key} is damaged, and its scenes") as caught:
        generator(data, simulator=script.simulator).write(Unit(shard.task, shard.indices, shard))
    assert caught.value.reason is Reason.NOT_REPRODUCIBLE
    assert files_in(data) == before


def test_a_repair_in_another_encoding_still_serves_the_old_version(data, tmp_path, monkeypatch):
    pinned = make_dataset(data, **TINY)
    shard = pinned.manifest.shards[0]
    flip_a_byte(data / shard.key)
    monkeypatch.setattr("cil_runtime.datasets.encoding._GROUPS_PER_ROW_GROUP", 1)
    repairer = generator(data)
    assert (
        repairer.manifest_writer.commit([repairer.write(Unit(shard.task, shard.indices, shard))])
        == []
    )
    repairer.manifest_writer.finish()
    assert open_dataset(data).manifest.version == 2
    assert not (data / shard.key).exists()
    assert [scene.index for scene in pinned.scenes()] == [0, 1, 2, 3]
    assert_whole(data, 4, tmp_path)


@pytest.mark.slow
def test_over_a_thousand_shards_are_counted_and_status_stays_small(data, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    settings = {"k": 2, "max_frames_per_scene": 1, "continuation": 0, "scenes_per_shard": 1}
    make_dataset(data, scenes_per_task=1001, **settings)
    reporter = Reporter()
    result = generate(dataset_job(data, scenes_per_task=1001, **settings), reporter)
    assert (result.shards, result.scenes, result.groups, result.records) == (1001, 1001, 1001, 2002)
    assert result.bytes == sum(map(len, files_in(data / "shards").values()))
    assert len(reporter.report().model_dump_json()) < 2000
