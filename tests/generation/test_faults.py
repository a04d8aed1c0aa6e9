"""Whole generators, on local processes and on a real Ray, with real faults."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from cil_runtime.api.errors import Reason
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage
from tests.cli import test_run
from tests.harness.apiserver import REPOSITORY, eventually
from tests.harness.command import cil_json
from tests.harness.datasets import dataset_job, files_in, flip_a_byte, make_dataset, scene_frames
from tests.harness.ray_cluster import Generation, generate, shared_ray

pytestmark = pytest.mark.slow

TINY = {"k": 2, "max_frames_per_scene": 2, "continuation": 0}
ONE = {"replicas": 1}
LOCAL = {}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def job(data, script):
    return lambda **settings: dataset_job(data, simulator=script.simulator, **TINY | settings)


@pytest.fixture
def undisturbed(tmp_path):
    """The content digest of so many scenes, made in one process with yet another shard size."""

    def digest(scenes):
        where = tmp_path / f"undisturbed{scenes}"
        made = make_dataset(where, scenes_per_task=scenes, scenes_per_shard=1000, **TINY)
        return made.manifest.content_digest

    return digest


def committed(data):
    if not (data / "manifest.json").exists():
        return set()
    return {index for _, index in scene_frames(open_dataset(data, unfinished=True))}


def test_workers_shard_sizes_growth_and_repair_leave_the_digest(
    backend, job, data, script, undisturbed
):
    first = generate(job(scenes_per_task=7, scenes_per_shard=3, workers=ONE), backend)
    manifest = open_dataset(data).manifest
    assert first.dataset.content_digest == undisturbed(7)
    assert len(script.workers()) == 1
    totals = {
        "scenes": manifest.scene_count,
        "groups": manifest.groups,
        "records": sum(table.num_rows for table in open_dataset(data).records()),
        "shards": len(manifest.shards),
        "bytes": sum(map(len, files_in(data / "shards").values())),
    }
    for name, total in totals.items():
        assert first.counters[f"writer_{name}"] == total
        assert first.gauges[f"writer_committed_{name}"] == getattr(first.dataset, name) == total
    assert first.counters["writer_simulator_steps"] == manifest.simulator_steps
    assert first.counters["writer_upload_seconds"] > 0
    assert first.counters["writer_duplicate_scenes"] == first.counters["writer_retries"] == 0
    assert (first.done, first.total) == (7, 7)

    script.set(delay=0.02)
    grown = generate(job(scenes_per_task=24, scenes_per_shard=2), backend)
    assert grown.dataset.content_digest == undisturbed(24)
    assert script.scenes_started() == list(range(7, 24))
    assert grown.counters["writer_skipped_scenes"] == 7
    assert open_dataset(data, version=1).manifest == manifest

    sound = files_in(data)
    missing, truncated, flipped = open_dataset(data).manifest.shards[1:7:2]
    (data / missing.key).unlink()
    (data / truncated.key).write_bytes(sound[truncated.key][:-100])
    flip_a_byte(data / flipped.key)
    script.set()
    repaired = generate(job(scenes_per_task=24, scenes_per_shard=5), backend)
    assert script.scenes_started() == [*missing.indices, *truncated.indices, *flipped.indices]
    assert repaired.dataset == grown.dataset
    assert files_in(data) == sound


@pytest.mark.parametrize("kills", [5, pytest.param(20, marks=pytest.mark.chaos)])
def test_kills_at_random_points_leave_the_digest(job, data, script, undisturbed, tmp_path, kills):
    scenes, rng = 300, random.Random(0)
    expected = undisturbed(scenes)
    kept = set()
    for kill in range(kills):
        script.set(delay=0.06)
        attempt = job(scenes_per_task=scenes, scenes_per_shard=rng.randint(1, 4), workers=ONE)
        with Generation(attempt, LOCAL) as generation:
            # Most land among uploads and commits, and every fourth while the driver is starting.
            if kill % 4:
                eventually(script.workers, timeout=300, interval=0.02)
            time.sleep(rng.uniform(0, 0.9 if kill % 4 else 2))
            assert generation.process.poll() is None
        assert not kept & set(script.scenes_started()), "a committed scene was played again"
        assert kept <= committed(data)
        kept = committed(data)

        # Whatever this kill left, finishing from there gives the same dataset.
        if data.exists():
            copy = tmp_path / f"after{kill}"
            shutil.copytree(data, copy, ignore=shutil.ignore_patterns(".*"))
            script.set()
            settings = {"scenes_per_task": scenes, "scenes_per_shard": 1000, **TINY}
            finished = make_dataset(copy, simulator=script.simulator, **settings)
            assert finished.manifest.content_digest == expected
    assert kept
    script.set()
    report = generate(job(scenes_per_task=scenes, scenes_per_shard=50), LOCAL)
    dataset = open_dataset(data)
    assert report.dataset.content_digest == expected
    assert list(find_damage(dataset)) == []
    assert len(list(dataset.store.list("shards"))) == len(dataset.manifest.shards)


def test_an_old_and_a_new_generator_store_each_scene_once(job, data, script, undisturbed):
    script.set(delay=0.25)
    with (
        Generation(job(scenes_per_task=400, scenes_per_shard=3, workers=ONE), LOCAL) as old,
        Generation(job(scenes_per_task=400, scenes_per_shard=4, workers=ONE), LOCAL) as new,
    ):
        eventually(lambda: len(script.workers()) == 2, timeout=300)
        script.set(delay=0.002)
        reports = [old.wait(), new.wait()]
    dataset = open_dataset(data)
    assert {report.dataset.content_digest for report in reports} == {undisturbed(400)}
    assert [scene.index for scene in dataset.scenes()] == list(range(400))
    assert len(list(dataset.store.list("shards"))) == len(dataset.manifest.shards)
    written, duplicates = (
        sum(report.counters[name] for report in reports)
        for name in ("writer_scenes", "writer_duplicate_scenes")
    )
    # If both commit the very same manifest, each takes it for its own write.
    assert 0 < duplicates <= written - 400


@pytest.mark.parametrize(
    ("fault", "scene", "again"),
    [("die", 6, {4, 5, 6}), ("freeze", 6, {4, 5, 6}), ("freeze", 0, {0}), ("full disk", 6, set())],
)
def test_a_setback_costs_only_the_shards_in_hand(
    backend, job, script, undisturbed, fault, scene, again
):
    script.set(fault=fault, scene=scene, once=True)
    settings = {"scenes_per_task": 12, "scenes_per_shard": 4, "scene_timeout_seconds": 3}
    report = generate(job(**settings, workers=ONE), backend)
    assert report.dataset.content_digest == undisturbed(12)
    repeats = Counter(script.scenes_started()) - Counter(range(12))
    assert sorted(repeats.elements()) == sorted(again)
    assert (report.counters["writer_retries"], report.counters["writer_scenes"]) == (1, 12)


@pytest.mark.parametrize(
    ("fault", "reason", "cause"),
    [
        ("raise", Reason.SIMULATOR_FAILED, "the gripper fell off"),
        ("nan", Reason.SIMULATOR_FAILED, "NaN"),
        ("hang", Reason.SIMULATOR_FAILED, "sceneTimeoutSeconds"),
        ("die", Reason.WORKER_LOST, "keep dying"),
    ],
)
def test_a_failing_simulator_is_named_with_its_scene(
    backend, job, data, script, fault, reason, cause
):
    script.set(fault=fault, scene=6)
    settings = {"scenes_per_task": 12, "scenes_per_shard": 4, "scene_timeout_seconds": 2}
    report = generate(job(**settings, workers=ONE), backend)
    assert report.error.reason is reason
    assert "task 'sort-objects', scene 6" in report.error.message
    assert cause in report.error.message
    assert committed(data) == {0, 1, 2, 3}
    assert report.dataset.content_digest is None


def test_replacing_a_silent_worker_holds_off_the_stall_deadline(job, script):
    script.set(fault="hang", scene=0)
    with Generation(job(scene_timeout_seconds=2, workers=ONE), LOCAL) as generation:
        eventually(script.workers, timeout=300, interval=0.02)
        hung_at = datetime.now(UTC)
        report = generation.wait()
    assert (report.error.reason, script.scenes_started()) == (Reason.SIMULATOR_FAILED, [0, 0])
    assert report.progressed_at > hung_at


def test_a_worker_with_another_simulator_adds_nothing(job, data, script):
    script.set(fault="upgrade", scene=2)
    error = generate(job(workers=ONE), LOCAL).error
    assert error.reason is Reason.FINGERPRINT_MISMATCH
    assert 'simulatorVersion is "2" there and "1" here' in error.message
    assert committed(data) <= {0, 1}


def test_progress_moves_within_a_shard_and_sigterm_keeps_what_is_written(
    backend, job, data, script
):
    script.set(delay=0.1)
    with Generation(
        job(scenes_per_task=2000, scenes_per_shard=25, workers=ONE), backend
    ) as generation:
        eventually(lambda: (report := generation.report()) and report.done % 25, timeout=300)
        eventually(lambda: 26 in script.scenes_started(), timeout=300)
        generation.process.send_signal(signal.SIGTERM)
        report = generation.wait()
    assert report.error.reason is Reason.INTERRUPTED
    assert len(committed(data)) == report.counters["writer_scenes"] >= 25


def test_a_wait_for_a_free_cpu_is_explained(job):
    with shared_ray(cpus=0) as full, Generation(job(), full) as generation:
        eventually(lambda: "needs 1 free CPU; the cluster has 0" in generation.log(), timeout=300)


def test_workers_that_get_no_node_hold_nothing_up(ray, job, undisturbed):
    """As under an autoscaler that can't reach its maximum: the cluster has 4 CPUs."""
    report = generate(job(scenes_per_task=12, scenes_per_shard=1, workers={"replicas": 6}), ray)
    assert report.dataset.content_digest == undisturbed(12)


def test_large_scenes_are_cut_into_shards_by_their_bytes(data):
    settings = {"scenes_per_task": 5, "scenes_per_shard": 10, "workers": ONE, **TINY}
    simulator = {"name": "tests.generation.scripted:Heavy"}
    report = generate(dataset_job(data, simulator=simulator, **settings), LOCAL)
    shards = open_dataset(data).manifest.shards
    assert [shard.indices for shard in shards] == [range(2), range(2, 4), range(4, 5)]
    assert (report.counters["writer_scenes"], report.done) == (5, 5)
    (scene,) = open_dataset(data).read_shard(shards[-1])
    assert [len(state) > 2**25 for state in scene.states] == [True, True]


def test_a_dataset_that_is_deleted_meanwhile_starts_again(job, data, script, undisturbed):
    script.set(delay=0.05)
    with Generation(job(scenes_per_task=2000, workers=ONE), LOCAL) as generation:
        eventually(lambda: committed(data), timeout=300)
        data.rename(data.with_name("deleted"))
        error = generation.wait().error
    assert (error.reason.retryable, "was deleted during generation" in error.message) == (True,) * 2
    script.set()
    again = make_dataset(data, simulator=script.simulator, scenes_per_task=4, **TINY)
    assert again.manifest.content_digest == undisturbed(4)


def test_cil_run_joins_a_cluster_for_each_dataset(ray, tmp_path, script):
    settings = {"simulator": script.simulator, "tasks": ["sort-objects"], "scenesPerTask": 2}
    test_run.write(tmp_path, *(test_run.dataset(name, **settings) for name in "ab"))
    address, env = f"--ray-address={ray['RAY_ADDRESS']}", os.environ | ray
    env["PYTHONPATH"] = str(REPOSITORY)
    first, second = cil_json("run", "job.yaml", address, cwd=tmp_path, env=env)
    local = make_dataset(tmp_path / "local", scenes_per_task=2).manifest
    assert first["status"]["contentDigest"] == local.content_digest
    assert second["status"]["contentDigest"] == local.content_digest
