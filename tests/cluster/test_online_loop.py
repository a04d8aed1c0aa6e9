"""An online loop as one standing job: undisturbed, and with each of its parts killed."""

import json
import time
from contextlib import closing

import onnx
import pytest

from cil_runtime.evaluation.baseline import score_baseline
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.simulators import create_simulator
from tests.harness.dashboards import dashboard_queries, queries_without_data
from tests.harness.lab import BUCKET, Lab, confined, operator_pod, until
from tests.harness.loops import online_loop
from tests.harness.scenarios import assert_attempts_never_overlap, run_here, same_blas
from tests.harness.scraper import scraping

SOLVED = -200
CAR = "MountainCarContinuous-v0"
DIFF = """<ir_version: 8, opset_import: ["": 17]>
policy (float[N, 2] obs) => (float[N, 1] action)
<float[2, 1] weights = {-1, 1}> { action = MatMul(obs, weights) }"""


def digests(status):
    return [each["weightsDigest"] for each in status["history"]]


@pytest.mark.cluster
def test_one_set_of_pods_solves_pendulum_as_cil_run_does(bare_cluster, cluster, minio, tmp_path):
    """With the chart as the README installs it, in a namespace like a shared cluster's."""
    with (
        closing(Lab(cluster, minio, "restricted")) as lab,
        confined(*bare_cluster, lab.namespace),
        scraping(cluster, tmp_path) as prometheus,
    ):
        lab.limit()
        started = time.time()
        manifest = online_loop(rounds=4, storage=lab.storage("swing"), pod={"env": same_blas()})
        with lab.recording("api/v1", "pods") as pods:
            swing = lab.start(manifest)
            status = swing.end()
        stored, events = json.loads(lab.read("swing", "loop.json")), swing.events()
        queries = dashboard_queries(lab.namespace, loop="swing")
        # Pendulum has no success signal and no expert.
        queries = [each for each in queries if "cil-loop" in each.where]
        queries = [q for q in queries if "success" not in q.expr and "baseline" not in q.expr]
        assert len(queries) > 10
        until(lambda: not queries_without_data(queries, prometheus, started, time.time()), 60)
        lab.wait_until_idle()

    roles = {e["object"]["metadata"]["uid"]: e["object"]["metadata"]["labels"] for e in pods}
    roles = sorted(labels["cil.dev/role"] for labels in roles.values())
    assert (roles, status["attempts"]) == (["head", "submitter", "worker", "worker"], 1)
    assert status["validation"]["meanReturn"] >= SOLVED
    assert status["evaluation"]["meanReturn"] > -300
    assert {"RoundFinished", "Succeeded"} <= events.keys()
    steps = status["gauges"]["loop_simulator_steps"]
    assert 0 < status["counters"]["writer_simulator_steps"] <= steps
    # The one setting that a clock decides.
    manifest["spec"]["costlySteps"] = status["history"][0]["costlySteps"]
    [local] = run_here(tmp_path, manifest)
    assert digests(status) == digests(stored) == digests(local)
    assert status["weightsDigest"] == local["weightsDigest"]


@pytest.mark.cluster
def test_a_users_policy_from_s3_or_from_the_image_is_the_baseline(lab):
    """Both are `numpy.diff`, which the image has, and which turns two numbers into one."""
    car = {CAR: create_simulator("gymnasium", {}, [CAR])}
    rules = {"episodesPerTask": 2, "maxSteps": 50}
    due = score_baseline("numpy:diff", car, EvaluationRecipe(**rules)).returns.mean()
    with lab.minio.client() as s3:
        graph = onnx.parser.parse_model(DIFF).SerializeToString()
        s3.put_object(Bucket=BUCKET, Key=f"{lab.namespace}/mine.onnx", Body=graph)
    spec = {"rounds": 1, "dataset": {"tasks": [CAR], "workers": {"replicas": 1}}}
    spec["training"] = {"validation": {"episodesPerTask": 2}, "evaluation": rules}
    policies = {"file": lab.storage("mine.onnx"), "name": {"name": "numpy:diff"}}
    loops = [
        lab.start(online_loop(name, initFrom=policy, storage=lab.storage(name), **spec))
        for name, policy in policies.items()
    ]
    for status in (loop.end() for loop in loops):
        baseline, ours = status["baseline"], status["evaluation"]["meanReturn"]
        assert (baseline["source"], baseline["episodes"]) == ("initFrom", 2)
        assert baseline["meanReturn"] == pytest.approx(due)
        assert baseline["returnDifference"] == pytest.approx(ours - due)


def rounds(status):
    return len(status.get("history", []))


def suspend(lab, loop):
    loop.edit(suspend=True)
    loop.reach(lambda status: status["phase"] == "Suspended" and not lab.pods())
    loop.edit(suspend=False)


# Each fault, and the attempts that it may cost.
FAULTS = {
    "a killed worker": (lambda lab, loop: lab.cluster.kill(loop.pod("worker")), {0}),
    "the operator": (lambda lab, loop: lab.cluster.kill(operator_pod(lab.cluster)), {0}),
    "the head": (lambda lab, loop: lab.cluster.kill(loop.pod("head")), {1}),
    "all workers": (
        lambda lab, loop: list(map(lab.cluster.delete, [loop.pod("worker", n) for n in (0, 1)])),
        {0},
    ),
    "the store": (lambda lab, loop: lab.cluster.kill(lab.minio.wait()), {0, 1}),
    "a suspension": (suspend, {1}),
}


@pytest.mark.chaos
def test_six_faults_leave_a_loops_digest_and_cost_at_most_a_round_each(lab, tmp_path):
    manifest = online_loop(
        stopAt={"simulatorSteps": 10**9},
        costlySteps=False,
        dataset={"simulator": {"name": "toy"}, "tasks": ["push-to-goal"]},
        storage=lab.storage("swing"),
        pod=lab.pod_settings(ITERATION_SECONDS=0.3, **{e["name"]: e["value"] for e in same_blas()}),
    )
    restarts = 0
    with lab.recording("api/v1", "pods") as pods:
        loop = lab.start(manifest)
        status = loop.reach(rounds)
        for name, (strike, allowed) in FAULTS.items():
            strike(lab, loop)
            # The round under way may still be stored, but the next comes after the fault.
            before = loop.status
            later = loop.reach(lambda new, old=before: rounds(new) > rounds(old) + 1)
            assert later["attempts"] - status["attempts"] in allowed, name
            assert digests(later)[: rounds(status)] == digests(status), name
            restarts, status = restarts + later["attempts"] - status["attempts"], later
        loop.edit(stopAt={"simulatorSteps": 1})
        last = loop.end()

    manifest["spec"]["rounds"] = rounds(last)
    [local] = run_here(tmp_path, manifest)
    assert (digests(last), last["weightsDigest"]) == (digests(local), local["weightsDigest"])
    played = [each["simulatorSteps"] for each in status["history"]]
    assert status["counters"]["writer_simulator_steps"] <= sum(played) + restarts * max(played)
    assert status["counters"]["writer_retries"] >= 3
    assert_attempts_never_overlap(pods)
    lab.wait_until_idle()
