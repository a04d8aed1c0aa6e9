"""Ray's pods die, or overlap, in the middle of a dataset."""

import io

import pyarrow.parquet as pq
import pytest

from tests.harness.apiserver import eventually
from tests.harness.control_plane import dataset, large_dataset, training_run
from tests.harness.lab import until
from tests.harness.scenarios import paced_dataset, run_here, undisturbed_dataset

pytestmark = pytest.mark.chaos
SCENES = 60


@pytest.fixture(scope="module")
def undisturbed_digest(tmp_path_factory):
    return undisturbed_dataset(tmp_path_factory.mktemp("whole"), SCENES)


@pytest.mark.parametrize(
    ("role", "fault", "attempts"),
    [("head", "kill", 2), ("head", "delete", 2), ("worker", "kill", 1)],
)
def test_a_lost_ray_pod_loses_no_committed_shard(lab, undisturbed_digest, role, fault, attempts):
    data = lab.start(paced_dataset(lab, scenes=SCENES))
    data.reach(lambda status: status.get("shards", 0) >= 2)
    committed = lab.shards("scenes")
    getattr(lab.cluster, fault)(data.pod(role))

    status = data.end()
    assert (status["contentDigest"], status["attempts"]) == (undisturbed_digest, attempts)
    assert committed.items() < lab.shards("scenes").items()
    if role == "head":
        assert status["counters"]["writer_skipped_scenes"] >= 2 * len(committed)
    else:
        assert status["counters"]["writer_retries"] >= 1
    if fault == "delete":
        assert not status.get("failures")
    lab.wait_until_idle()


def test_overlapping_generators_store_every_scene_once(lab, undisturbed_digest):
    shared = {"scenes": SCENES, "storage": lab.storage("shared"), "workers": {"replicas": 1}}
    shared["pod"] = lab.pod_settings(SCENE_SECONDS=1, WAIT_FOR="/tmp/go")
    both = [lab.start(paced_dataset(lab, name, **shared)) for name in ("old", "new")]
    # Neither may finish before the other has started.
    for data in both:
        data.reach(lambda status: status["phase"] == "Running")
    for data in both:
        lab.cluster.execute(data.pod("worker"), "touch", "/tmp/go")

    statuses = [data.end() for data in both]
    assert [status["contentDigest"] for status in statuses] == [undisturbed_digest] * 2
    assert sum(status["counters"]["writer_scenes"] for status in statuses) > SCENES
    files = [lab.read("shared", key) for key in lab.shards("shared")]
    scenes = [set(pq.read_table(io.BytesIO(file))["scene"].to_pylist()) for file in files]
    assert sorted(index for shard in scenes for index in shard) == list(range(SCENES))


def test_a_child_that_succeeds_without_committing_is_never_ready(lab):
    spec = {"retries": 0, "workers": {"replicas": 1}, "pod": lab.pod_settings(DO_NOTHING=1)}
    idle = [
        lab.start(kind("idle", storage=lab.storage(kind.__name__), **spec))
        for kind in (dataset, training_run)
    ]
    assert [workload.end("Failed")["outcome"]["reason"] for workload in idle] == ["NoResult"] * 2


def test_a_wrong_bucket_fails_at_once(lab):
    data = lab.start(paced_dataset(lab, storage=lab.storage("x", uri="s3://absent/x")))
    status = data.end("Failed")
    assert (status["outcome"]["reason"], status["attempts"]) == ("NotFound", 1)
    assert "absent" in status["outcome"]["message"]
    lab.wait_until_idle()


def test_a_large_spec_runs_in_pods_and_here_and_an_autoscaler_fits_the_quota(lab, tmp_path):
    lab.limit()
    workers = {"replicas": 1, "maxReplicas": 2}
    manifest = large_dataset(storage=lab.storage("large"), workers=workers)
    status = lab.start(manifest).end()
    assert (status["scenes"], status["attempts"]) == (256, 1)
    assert status["contentDigest"] == run_here(tmp_path, manifest)[0]["contentDigest"]
    assert "InvalidRayClusterSpec" not in lab.kubectl("get", "events").stdout


def test_an_autoscaling_dataset_deleted_at_once_leaves_nothing(lab):
    data = lab.start(dataset(storage=lab.storage("x"), workers={"maxReplicas": 4}))
    eventually(lambda: data.child()["metadata"].get("finalizers"), interval=0)
    lab.cluster.delete(data.body)
    until(lambda: not lab.kubectl("get", "rayjobs,rayclusters,pods").stdout, timeout=120)
