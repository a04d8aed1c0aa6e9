"""What status takes from logs, from pods and children, and from other controllers' Events."""

import pytest

from cil_operator.backends import read_child
from cil_operator.decisions.excerpts import excerpt
from cil_operator.decisions.facts import Pod
from cil_operator.decisions.waiting import kueue_reason, standing_warning
from cil_operator.owner import Owner
from cil_runtime.api.resources import KINDS
from tests.harness.control_plane import dataset, training_run

RANDOM = "aB3/" * 10


@pytest.mark.parametrize(
    ("line", "credential"),
    [
        ("AWS_SECRET_ACCESS_KEY=hunter2", "hunter2"),
        ("environ({'CIL_SECRET_0123456789AB_AWS_ACCESS_KEY_ID': 'hunter2'})", "hunter2"),
        (r'{"message": "{\"password\": \"hunter2 and more\"}"}', "hunter2"),
        ("\x1b[1mtoken\x1b[0m: hunter2", "hunter2"),
        ("Authorization: Basic hunter2", "hunter2"),
        ("sent Bearer hunter2", "hunter2"),
        ("GET /a?X-Amz-Signature=hunter2", "hunter2"),
        ("proxy http://me:hunter2@proxy:80 refused", "hunter2"),
        ("no such key AKIA" + "X" * 16, "X" * 16),
        (f"bad value {RANDOM}", RANDOM),
    ],
)
def test_an_excerpt_hides_credentials(line, credential):
    text = excerpt(f"{line}\ncil stopped")
    assert credential not in text
    assert text.endswith("\ncil stopped")


def test_an_excerpt_keeps_the_end_of_a_traceback_in_whole_lines():
    frame = '  File "/opt/venv/lib/python3.11/site-packages/torch/distributed/run.py", line 9\n'
    text = excerpt(f"{frame * 500}KeyError: 'qpos'\n")
    assert len(text) < 1600
    assert text.startswith(f"...{frame}")
    assert text.endswith("KeyError: 'qpos'")


def test_the_log_that_ray_quotes_is_an_excerpt_too():
    message = "starting\n" * 2000 + "token=hunter2\nthe real error"
    status = {"jobDeploymentStatus": "Failed", "message": message}
    body = {"kind": "RayJob", "metadata": {"name": "a", "uid": "b"}, "spec": {}, "status": status}
    assert read_child(body).ending.message.endswith("token=[hidden]\nthe real error")


def test_a_dashboard_that_kuberay_cannot_reach_points_to_the_network_policy():
    status = {"jobDeploymentStatus": "Failed", "reason": "JobStatusCheckTimeoutExceeded"}
    body = {"kind": "RayJob", "metadata": {"name": "a", "uid": "b"}, "spec": {}, "status": status}
    assert "networkPolicy.kuberayFrom" in read_child(body).ending.message


def condition(kind, status, message=""):
    return {"type": kind, "status": str(status), "message": message}


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ({}, "it waits for its turn"),
        ({"conditions": [condition("QuotaReserved", False, "no room")]}, "no room"),
        ({"conditions": [condition("Admitted", True)]}, None),
        ({"conditions": [condition("Finished", True)]}, None),
        ({"conditions": [condition("Admitted", True), condition("Evicted", True, "by b")]}, "by b"),
        (
            {
                "conditions": [condition("QuotaReserved", True, "reserved")],
                "admissionChecks": [{"name": "nodes", "state": "Pending", "message": "scaling"}],
            },
            "admission check nodes is Pending: scaling",
        ),
    ],
)
def test_kueues_reason_is_read_from_a_workload_that_waits(status, said):
    workload = {"metadata": {"name": "w", "creationTimestamp": "2026"}, "status": status}
    assert kueue_reason([workload]) == (f"Kueue's Workload w: {said}" if said else "")


def pod(role, **status):
    metadata = {"name": "job-pod", "uid": "uid", "labels": {"cil.dev/role": role}}
    return Pod.read({"metadata": metadata, "status": {"phase": "Pending", **status}})


def test_a_failed_init_container_is_named():
    ended = {"terminated": {"exitCode": 1, "message": "waiting for master"}}
    statuses = [{"name": "init-pytorch", "state": ended}]
    message = pod("rank", phase="Failed", initContainerStatuses=statuses).crash.message
    assert "init-pytorch exited with code 1" in message


def event(reason, kind, name="job", uid="uid", **fields):
    metadata = {"creationTimestamp": "2026-01-01T00:00:00Z"}
    subject = {"kind": kind, "name": name, "uid": uid}
    return {"reason": reason, "involvedObject": subject, "metadata": metadata, **fields}


MOUNTED = {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}
INITIALISING = {"initContainerStatuses": [{"name": "wait", "state": {"running": {}}}]}
RAY = [pod("head"), pod("worker"), pod("worker")]


@pytest.mark.parametrize(
    ("resource", "warning", "pods", "stands"),
    [
        (training_run, event("FailedMount", "Pod"), [pod("rank")], True),
        (training_run, event("FailedMount", "Pod"), [pod("rank", **MOUNTED)], False),
        (training_run, event("FailedMount", "Pod"), [pod("rank", **INITIALISING)], False),
        (training_run, event("FailedMount", "Pod", "job-pod", "earlier"), [pod("rank")], False),
        (training_run, event("FailedCreatePod", "PyTorchJob"), [pod("rank")], True),
        (training_run, event("FailedCreatePod", "PyTorchJob"), [pod("rank")] * 2, False),
        (training_run, event("FailedCreatePod", "PyTorchJob", "job0"), [], False),
        (dataset, event("FailedToCreateRayCluster", "RayJob"), [], True),
        (dataset, event("FailedToCreateRayCluster", "RayJob"), RAY[:1], False),
        (dataset, event("FailedToCreateWorkerPod", "RayCluster", "job-x"), RAY[:2], True),
        (dataset, event("FailedToCreateWorkerPod", "RayCluster", "job-x"), RAY, False),
        (dataset, event("FailedCreate", "Job"), RAY, True),
        (dataset, event("FailedCreate", "Job"), [*RAY, pod("submitter")], False),
    ],
)
def test_a_warning_is_the_cause_only_until_it_has_cleared(resource, warning, pods, stands):
    manifest = resource()
    owner = Owner(KINDS[manifest["kind"]].model_validate(manifest), "uid", 1)
    assert bool(standing_warning([warning], owner, "job", pods)) == stands


def test_a_warning_that_repeats_comes_before_one_that_began_later():
    once = event("FailedCreate", "Job", lastTimestamp="2026-01-01T00:01:00Z")
    again = event("FailedMount", "Pod", series={"lastObservedTime": "2026-01-01T00:02:00.0Z"})
    untelling = event("BackOff", "Pod", "other", lastTimestamp="2026-01-01T00:03:00Z")
    owner = Owner(KINDS["CILTrainingRun"].model_validate(training_run()), "uid", 1)
    cause = standing_warning([once, untelling, again], owner, "job", [pod("rank")])
    assert cause.message.startswith("Pod job")


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"jobDeploymentStatus": "Running", "jobStatus": "FAILED"}, None),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, "NoResult"),
        ({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, "ChildFailed"),
        ({"jobDeploymentStatus": "Failed", "jobStatus": "RUNNING"}, "ChildFailed"),
        ({"jobDeploymentStatus": "ValidationFailed"}, "InvalidSettings"),
        ({"conditions": [{"type": "Failed", "status": "False"}]}, None),
        ({"conditions": [{"type": "Failed", "status": "True"}]}, "ChildFailed"),
    ],
)
def test_a_childs_status_is_read_as_its_controller_means_it(status, reason):
    kind = "PyTorchJob" if "conditions" in status else "RayJob"
    body = {"kind": kind, "metadata": {"name": "a", "uid": "b"}, "spec": {}, "status": status}
    ending = read_child(body).ending
    assert (ending and ending.reason) == reason


@pytest.mark.parametrize(
    ("container", "reason"),
    [
        ({"state": {"terminated": {"exitCode": 0}}}, None),
        ({"state": {"terminated": {"exitCode": 137}}}, "PodFailed"),
        ({"lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}, "OutOfMemory"),
        ({"name": "istio-proxy", "lastState": {"terminated": {"exitCode": 1}}}, None),
    ],
)
def test_a_crash_is_read_from_the_workloads_own_container(container, reason):
    status = {"containerStatuses": [{"name": "ray-head", **container}]}
    crash = Pod.read({"metadata": {"name": "a", "uid": "b", "labels": {}}, "status": status}).crash
    assert (crash and crash.reason) == reason
