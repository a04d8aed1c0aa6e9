"""Kueue, against a real API server. The tests play Kueue's part, as its source describes it."""

import pytest

from tests.harness.apiserver import eventually, open_crd, path_of
from tests.harness.control_plane import dataset, training_run, trainjob_run

pytestmark = pytest.mark.apiserver
EACH_CHILD = pytest.mark.parametrize("resource", [dataset, training_run, trainjob_run])
KUEUE = "kueue.x-k8s.io/v1beta2"


@pytest.fixture
def kueue(api):
    crd = open_crd(KUEUE, "Workload")
    if api.get(crd) is None:
        api.install_crds([crd])


def suspend(api, child, value):
    flag = {"suspend": value}
    api.patch(child, {"spec": {"runPolicy": flag} if child["kind"] == "PyTorchJob" else flag})


def hold(api, job, message):
    """Makes the Workload by which Kueue keeps a job or a pod waiting."""
    metadata = {key: job["metadata"][key] for key in ("name", "namespace")}
    metadata["labels"] = {"kueue.x-k8s.io/job-uid": job["metadata"]["uid"]}
    workload = api.create({"apiVersion": KUEUE, "kind": "Workload", "metadata": metadata})
    condition = {"type": "QuotaReserved", "status": "False", "message": message}
    api.patch_status(workload, {"conditions": [condition]})


def says(workload, text):
    """An edit that changes nothing brings the next reconcile forward."""
    workload.edit(retries=workload.api.get(workload.body)["spec"]["retries"] + 1)
    eventually(lambda: text in workload.wait("Pending", "Queued")["message"])


def test_a_queued_child_waits_even_in_a_cluster_without_kueue(api, apply):
    crd = open_crd(KUEUE, "Workload")
    api.request("DELETE", path_of(crd))
    eventually(lambda: not api.request("GET", f"/apis/{KUEUE}/workloads").ok)
    says(apply(training_run(pod={"queueName": "lab"})), "The cluster has no Kueue")


@pytest.mark.parametrize(
    ("resource", "integration"),
    [
        (dataset, "ray.io/rayjob"),
        (training_run, "kubeflow.org/pytorchjob"),
        (trainjob_run, "trainer.kubeflow.org/trainjob"),
    ],
)
def test_a_queued_child_starts_suspended_and_says_why_it_waits(
    api, apply, kueue, resource, integration
):
    workload = apply(resource(pod={"queueName": "lba"}))
    spec = workload.child()["spec"]
    assert spec.get("runPolicy", spec)["suspend"] is True
    says(workload, integration)
    hold(api, workload.child(), "LocalQueue lba doesn't exist")
    says(workload, "LocalQueue lba doesn't exist")


def test_a_pod_at_a_scheduling_gate_is_queued_and_no_deadline_runs(api, apply, kueue):
    run = apply(training_run())
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    first, second = run.create_pods(spec={"schedulingGates": gates})
    api.patch(first, {"spec": {"schedulingGates": None}})
    hold(api, second, "insufficient unused quota for cpu")
    says(run, "insufficient unused quota for cpu")
    says(run, f"{second['metadata']['name']} waits at the scheduling gate {gates[0]['name']}")

    run.edit(deadlines={"startupSeconds": 1})
    apply(training_run("witness", deadlines={"startupSeconds": 2})).wait("Failed")
    run.wait("Pending", "Queued")
    run.edit(deadlines=None)
    api.patch(second, {"spec": {"schedulingGates": None}})
    run.wait("Pending", "Starting", attempts=1)


def test_a_dataset_that_cannot_scale_up_works_on_and_says_why(api, apply, kueue):
    data = apply(dataset(pod={"queueName": "lab"}, workers={"maxReplicas": 4}))
    suspend(api, data.child(), False)
    worker = data.run()[1]
    metadata = {key: worker["metadata"][key] for key in ("namespace", "labels", "annotations")}
    spec = worker["spec"] | {"schedulingGates": [{"name": "kueue.x-k8s.io/elastic-job"}]}
    hold(api, data.child(), "insufficient unused quota for cpu")
    api.create(worker | {"metadata": metadata | {"name": "third"}, "spec": spec, "status": {}})
    eventually(lambda: "insufficient unused quota" in data.wait("Running")["message"])


@EACH_CHILD
def test_a_queue_holds_and_preempts_without_a_fight_or_a_retry(api, apply, resource):
    workload = apply(resource(pod={"queueName": "lab"}, retries=0))
    child = workload.child()
    assert child["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "lab"
    suspend(api, child, False)
    pods = workload.run()
    suspend(api, child, True)
    workload.report(error={"reason": "Interrupted", "message": "stopped by a signal"})
    workload.report(key="peer", error={"reason": "Interrupted", "message": "stopped by a signal"})
    for pod in pods:
        api.delete(pod)
    eventually(lambda: workload.status["latestAttempt"].get("ignoredHeartbeat"))
    workload.edit(deadlines={"startupSeconds": 1, "stallSeconds": 1, "totalSeconds": 1})
    apply(resource("witness", deadlines={"startupSeconds": 2})).wait("Failed")
    workload.wait("Pending", "Queued")

    workload.edit(deadlines=None)
    suspend(api, child, False)
    workload.wait("Pending", "Starting")
    workload.run()
    assert "troubledAt" not in workload.status["latestAttempt"]
    # A rank stays silent about a curable error if another has spoken for this attempt.
    assert "peer" not in workload.owned("v1", "ConfigMap")[0]["data"]
    workload.finish()
    assert "failures" not in workload.wait("Succeeded", attempts=1)
