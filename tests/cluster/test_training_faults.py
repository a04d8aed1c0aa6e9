"""Ranks die, freeze or are evicted in the middle of a run."""

import time
from contextlib import closing

import pytest

from cil_runtime.api.location import Location
from tests.harness.apiserver import path_of
from tests.harness.datasets import make_dataset
from tests.harness.lab import CREDENTIALS, Lab, build, operator_pod
from tests.harness.scenarios import (
    assert_attempts_never_overlap,
    long_run,
    signal_rank,
    undisturbed_weights,
)

SOURCE = {"scenes_per_task": 32, "max_frames_per_scene": 4}


@pytest.fixture(scope="module")
def source(cluster, minio):
    with closing(Lab(cluster, minio, "baseline")) as lab, minio.forwarded() as url:
        stored = lab.storage("source")
        make_dataset(Location(uri=stored["uri"], endpoint_url=url), **SOURCE)
    return stored


def checkpoint_of(run, attempt):
    """Wait until this attempt has trained past a checkpoint, and return the latest one's step."""

    def steps(status):
        return status.get("counters", {}).get("training_steps", 0)

    before = steps(run.reach(lambda status: status.get("attempts") == attempt))
    status = run.reach(lambda status: steps(status) > before + 25)
    return status["gauges"]["training_committed_steps"]


@pytest.mark.cluster
def test_a_killed_master_restarts_all_ranks_from_the_last_checkpoint(lab, source):
    with lab.recording("api/v1", "pods") as pods:
        run = lab.start(long_run(lab, source))
        saved = checkpoint_of(run, 1)
        lab.cluster.kill(run.pod("rank", 0))
        status = run.end()

    assert status["attempts"] == 2
    assert len({event["object"]["metadata"]["uid"] for event in pods}) == 4
    assert_attempts_never_overlap(pods)
    assert status["counters"]["training_steps"] < status["step"] + saved


@pytest.mark.chaos
def test_deleted_evicted_and_frozen_ranks_give_the_same_weights(lab, source, tmp_path):
    manifest = long_run(lab, source, epochs=100, retries=1, deadlines={"stallSeconds": 60})
    with lab.recording("api/v1", "pods") as pods:
        run = lab.start(manifest)
        checkpoint_of(run, 1)
        lab.cluster.delete(run.pod("rank", 1))
        checkpoint_of(run, 2)
        master = run.pod("rank", 0)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": master["metadata"]}
        lab.cluster.call("POST", f"{path_of(master)}/eviction", eviction)
        checkpoint_of(run, 3)
        signal_rank(lab.cluster, run.pod("rank", 1), "STOP")
        status = run.end()

    assert [error["reason"] for error in status["errors"]] == [
        "PodDeleted",
        "Evicted",
        "NoProgress",
    ]
    assert (status["attempts"], status["failures"]) == (4, 1)
    assert_attempts_never_overlap(pods)
    make_dataset(tmp_path / "source", **SOURCE)
    assert status["weightsDigest"] == undisturbed_weights(tmp_path / "source", manifest)


@pytest.mark.chaos
def test_running_out_of_memory_fails_after_exactly_retries_plus_one_attempts(lab, source):
    starved = {"replicas": 1, "resources": {"limits": {"memory": "64Mi"}}}
    with lab.recording("apis/kubeflow.org/v1", "pytorchjobs") as jobs:
        run = lab.start(long_run(lab, source, retries=2, workers=starved))
        for attempt in (1, 2):
            run.reach(lambda status, attempt=attempt: status.get("attempts", 0) >= attempt)
            lab.cluster.kill(operator_pod(lab.cluster))
        status = run.end("Failed")

    assert (status["attempts"], status["outcome"]["reason"]) == (3, "OutOfMemory")
    assert len({event["object"]["metadata"]["uid"] for event in jobs}) == 3


@pytest.mark.chaos
def test_a_failed_job_whose_master_still_runs_is_released(lab, source):
    run = lab.start(long_run(lab, source, epochs=10_000, retries=0))
    checkpoint_of(run, 1)
    master, worker = run.pod("rank", 0), run.pod("rank", 1)
    signal_rank(lab.cluster, master, "STOP")
    signal_rank(lab.cluster, worker, "KILL")

    failed = run.end("Failed")
    lab.wait_until_idle()
    assert worker["metadata"]["name"] in failed["outcome"]["message"]
    assert (run.status["outcome"], run.status["errors"]) == (failed["outcome"], failed["errors"])


@pytest.mark.chaos
def test_a_suspended_run_holds_no_pod_and_resumes_on_fewer(lab, source):
    run = lab.start(long_run(lab, source))
    saved = checkpoint_of(run, 1)
    run.edit(suspend=True)
    run.reach(lambda status: status["phase"] == "Suspended" and not lab.pods())
    run.edit(suspend=False, workers={"replicas": 1})

    status = run.end()
    assert (status["attempts"], status.get("failures", 0)) == (2, 0)
    assert status["counters"]["training_steps"] < status["step"] + saved


@pytest.mark.chaos
def test_workers_wait_for_a_master_that_outlasts_init_pytorchs_patience(lab, source):
    late = lab.storage("late", credentialsSecret="late")
    run = lab.start(long_run(lab, source, epochs=1, retries=0, storage=late))
    run.wait("Pending", "MissingSecret")
    # init-pytorch gives up after 100 tries, 2 s apart.
    time.sleep(230)
    assert [pod["status"]["phase"] for pod in run.pods()] == ["Pending"] * 2
    run.wait("Pending", "MissingSecret", attempts=1)
    lab.cluster.create(build("Secret", "late", lab.namespace, stringData=CREDENTIALS))
    assert run.end()["attempts"] == 1
