"""Ranks die, freeze or are evicted in the middle of a run."""

import pytest

from tests.harness.apiserver import UPSTREAM_KINDS, path_of
from tests.harness.datasets import make_dataset
from tests.harness.lab import CREDENTIALS, build, operator_pod, until
from tests.harness.s3 import SECRET_KEY
from tests.harness.scenarios import (
    SOURCE,
    assert_attempts_never_overlap,
    checkpoint_of,
    long_run,
    signal_rank,
    undisturbed_weights,
)


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("PyTorchJob", marks=pytest.mark.cluster),
        pytest.param("TrainJob", marks=pytest.mark.chaos),
    ],
)
def test_a_killed_master_restarts_all_ranks_from_the_last_checkpoint(lab, source, backend):
    with lab.recording("api/v1", "pods") as pods:
        run = lab.start(long_run(lab, source, backend=backend))
        saved = checkpoint_of(run, 1)
        lab.cluster.kill(run.pod("rank", 0))
        status = run.end()

    assert status["attempts"] == 2
    assert len({event["object"]["metadata"]["uid"] for event in pods}) == 4
    assert_attempts_never_overlap(pods)
    assert status["counters"]["training_steps"] < status["step"] + saved


@pytest.mark.chaos
def test_deleted_evicted_and_frozen_ranks_give_the_same_weights(lab, source, backend, tmp_path):
    manifest = long_run(
        lab, source, backend=backend, epochs=100, retries=1, deadlines={"stallSeconds": 60}
    )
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
def test_running_out_of_memory_fails_after_exactly_retries_plus_one_attempts(lab, source, backend):
    starved = {"replicas": 1, "resources": {"limits": {"memory": "64Mi"}}}
    with lab.recording(f"apis/{UPSTREAM_KINDS[backend]}", f"{backend.lower()}s") as jobs:
        run = lab.start(long_run(lab, source, backend=backend, retries=2, workers=starved))
        for attempt in (1, 2):
            run.reach(lambda status, attempt=attempt: status.get("attempts", 0) >= attempt)
            lab.cluster.kill(operator_pod(lab.cluster))
        status = run.end("Failed")

    assert (status["attempts"], status["outcome"]["reason"]) == (3, "OutOfMemory")
    assert len({event["object"]["metadata"]["uid"] for event in jobs}) == 3


@pytest.mark.chaos
def test_a_failed_job_whose_master_still_runs_is_released(lab, source, backend):
    run = lab.start(long_run(lab, source, backend=backend, epochs=10_000, retries=0))
    checkpoint_of(run, 1)
    master, worker = run.pod("rank", 0), run.pod("rank", 1)
    signal_rank(lab.cluster, master, "STOP")
    signal_rank(lab.cluster, worker, "KILL")

    failed = run.end("Failed")
    lab.wait_until_idle()
    assert worker["metadata"]["name"] in failed["outcome"]["message"]
    assert (run.status["outcome"], run.status["errors"]) == (failed["outcome"], failed["errors"])


@pytest.mark.chaos
def test_a_suspended_run_holds_no_pod_and_resumes_on_fewer(lab, source, backend):
    run = lab.start(long_run(lab, source, backend=backend))
    saved = checkpoint_of(run, 1)
    run.edit(suspend=True)
    run.reach(lambda status: status["phase"] == "Suspended" and not lab.pods())
    run.edit(suspend=False, workers={"replicas": 1})

    status = run.end()
    assert (status["attempts"], status.get("failures", 0)) == (2, 0)
    assert status["counters"]["training_steps"] < status["step"] + saved


@pytest.mark.chaos
def test_a_crash_is_blamed_on_its_rank_and_uses_a_retry(lab, source, backend):
    run = lab.start(long_run(lab, source, backend=backend, epochs=10_000, retries=0))
    checkpoint_of(run, 1)
    crashed = run.pod("rank", 1)
    signal_rank(lab.cluster, crashed, "KILL")

    status = run.end("Failed")
    assert (status["attempts"], status["failures"]) == (1, 1)
    assert crashed["metadata"]["name"] in status["outcome"]["message"]


@pytest.mark.chaos
def test_a_fatal_signal_is_named_with_its_place_and_without_the_secret(lab, source, backend):
    pod = lab.pod_settings(CRASH_IN_RANK=1, STEP_SECONDS=0)
    reference = {"name": "s3", "key": "AWS_SECRET_ACCESS_KEY"}
    pod["env"].append({"name": "LOGIN", "valueFrom": {"secretKeyRef": reference}})
    run = lab.start(long_run(lab, source, backend=backend, retries=0, pod=pod))
    with lab.recording("api/v1", "pods") as pods:
        message = run.end("Failed")["outcome"]["message"]
        logs = [lab.cluster.logs(each) for each in run.pods()]
    assert "Rank 1 was killed by SIGSEGV" in message
    assert "in paced" in message
    assert "using [hidden]" in str(logs)
    assert SECRET_KEY not in str([message, run.events(), pods, logs])


@pytest.mark.chaos
def test_a_job_that_its_queue_readmits_before_its_pods_have_ended_uses_no_retry(lab, source):
    run = lab.start(long_run(lab, source, retries=0))
    checkpoint_of(run, 1)
    child, rank = run.child(), run.pod("rank", 1)
    # It takes its whole grace period to end.
    signal_rank(lab.cluster, rank, "STOP")
    lab.cluster.patch(child, {"spec": {"runPolicy": {"suspend": True}}})
    run.reach(lambda status: status["latestAttempt"].get("preempted"))
    lab.cluster.patch(child, {"spec": {"runPolicy": {"suspend": False}}})

    status = run.end()
    assert (status["attempts"], status.get("failures")) == (2, None)


@pytest.mark.chaos
def test_a_pod_that_waits_for_the_others_ends_at_once_when_deleted(lab, source):
    room = {"hard": {"pods": "1"}}
    lab.cluster.create(build("ResourceQuota", "one", lab.namespace, spec=room))
    run = lab.start(long_run(lab, source))
    assert "exceeded quota" in run.wait("Pending", "PodNotStarting")["message"]
    pod = run.pod("rank")
    # With an hour of grace, only a process that heeds the signal ends within the test.
    lab.cluster.delete(pod, gracePeriodSeconds=3600)
    until(lambda: lab.cluster.get(pod) is None, timeout=120)


@pytest.mark.chaos
def test_pods_wait_for_a_late_secret_without_losing_an_attempt(lab, source, backend):
    late = lab.storage("late", credentialsSecret="late")
    run = lab.start(long_run(lab, source, backend=backend, epochs=1, retries=0, storage=late))
    run.wait("Pending", "MissingSecret", attempts=1)
    lab.cluster.create(build("Secret", "late", lab.namespace, stringData=CREDENTIALS))
    assert run.end()["attempts"] == 1
