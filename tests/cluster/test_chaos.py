"""Seeded faults in every part of one generation and one run. CIL_TEST_SEED picks the schedule."""

import os
import random
import time

import pytest

from tests.harness.datasets import make_dataset
from tests.harness.lab import operator_pod
from tests.harness.scenarios import (
    SOURCE,
    assert_attempts_never_overlap,
    long_run,
    paced_dataset,
    signal_rank,
    undisturbed_dataset,
    undisturbed_weights,
)

pytestmark = pytest.mark.chaos
SCENES = 120
GENERATION_FAULTS = ["operator", "head", "worker", "worker", "s3", "driver"]
TRAINING_FAULTS = ["operator", "master pod", "other rank", "s3", "other pod", "master rank"]


def strike(lab, workload, victim):
    cluster = lab.cluster
    if victim in ("operator", "s3"):
        cluster.kill(operator_pod(cluster) if victim == "operator" else lab.minio.wait())
    elif victim in ("head", "worker"):
        cluster.kill(workload.pod(victim))
    elif victim == "driver":
        find = r"grep -lzx 'cil_runtime\.generation' /proc/[0-9]*/cmdline | cut -d/ -f3"
        cluster.execute(workload.pod("head"), "bash", "-c", f"kill -9 $({find})")
    elif victim.endswith("pod"):
        cluster.kill(workload.pod("rank", int(victim.startswith("other"))))
    else:
        signal_rank(cluster, workload.pod("rank", int(victim.startswith("other"))), "KILL")


def disturb(lab, workload, faults, counter, rng):
    """Strike each victim while the work is moving, so that no fault is spent on a dead attempt."""

    def work_done(status):
        return status.get("counters", {}).get(counter, 0)

    for victim in rng.sample(faults, len(faults)):
        # The first rise may be a last report from before the previous fault.
        for _ in range(2):
            mark = work_done(workload.status)
            status = workload.reach(lambda s, m=mark: s["phase"] == "Running" and work_done(s) > m)
        time.sleep(rng.uniform(0, 1))
        print(f"attempt {status['attempts']} at {status.get('progress')}: killing the {victim}")
        strike(lab, workload, victim)
        if victim not in ("operator", "s3", "worker"):
            workload.reach(lambda s, old=status["attempts"]: s["attempts"] > old)
    return workload.end()


def faults_rng():
    return random.Random(int(os.environ.get("CIL_TEST_SEED", 0)))


def test_six_faults_leave_a_datasets_digest(lab, tmp_path):
    with lab.recording("api/v1", "pods") as pods:
        data = lab.start(paced_dataset(lab, scenes=SCENES, seconds=2, retries=20))
        status = disturb(lab, data, GENERATION_FAULTS, "writer_scenes", faults_rng())

    assert status["contentDigest"] == undisturbed_dataset(tmp_path / "scenes", SCENES)
    assert status["attempts"] >= 3
    assert_attempts_never_overlap(pods)
    lab.wait_until_idle()


def test_six_faults_leave_a_runs_digest(lab, source, backend, tmp_path):
    manifest = long_run(lab, source, backend=backend, epochs=250, retries=20)
    with lab.recording("api/v1", "pods") as pods:
        status = disturb(lab, lab.start(manifest), TRAINING_FAULTS, "training_steps", faults_rng())

    make_dataset(tmp_path / "source", **SOURCE)
    assert status["weightsDigest"] == undisturbed_weights(tmp_path / "source", manifest)
    assert status["attempts"] >= 5
    assert_attempts_never_overlap(pods)
    lab.wait_until_idle()
