"""Failures of workloads and of the operator itself, against a real API server."""

import pytest

from cil_runtime.api.resources import CILDataset
from tests.harness.apiserver import eventually, path_of
from tests.harness.control_plane import (
    Workload,
    dataset,
    forbid,
    install_chart,
    training_run,
    trainjob_run,
)
from tests.harness.lab import build
from tests.harness.standins.objects import child_of, warn

pytestmark = pytest.mark.apiserver
BOTH_KINDS = pytest.mark.parametrize("resource", [dataset, training_run])
KILLED = {"exitCode": 137, "reason": "Error"}


def waiting(reason, message):
    return lambda workload, pod: workload.set_container(
        pod, "Pending", waiting={"reason": reason, "message": message}
    )


def unschedulable(workload, pod):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    workload.api.patch_status(pod, {"conditions": [{**condition, "message": "Insufficient cpu"}]})


@pytest.mark.parametrize(
    ("block", "reason", "detail"),
    [
        (waiting("ImagePullBackOff", "not found"), "ImagePullFailed", "cil-runtime"),
        (waiting("CreateContainerConfigError", 'secret "k" not found'), "MissingSecret", '"k"'),
        (unschedulable, "Unschedulable", "Insufficient cpu"),
    ],
)
def test_a_pod_that_cannot_start_is_named_and_fails_at_the_deadline(apply, block, reason, detail):
    data = apply(dataset())
    block(data, data.create_pods()[1])
    assert detail in data.wait("Pending", reason, timeout=30)["message"]
    data.edit(deadlines={"startupSeconds": 2})
    eventually(lambda: not data.children() and not data.pods())
    message = data.wait("Failed", reason, attempts=1)["message"]
    assert "startupSeconds" in message
    assert detail in message
    assert data.events()[reason]["type"] == "Warning"


def test_a_pod_that_was_never_made_is_explained_by_its_controllers_event(api, apply):
    reasons = {training_run: "FailedCreatePod", trainjob_run: "TrainJobResourcesCreationFailed"}
    runs = [apply(resource(resource.__name__.replace("_", "-"))) for resource in reasons]
    for run, reason in zip(runs, reasons.values(), strict=True):
        warn(api, run.child(), reason, "exceeded quota")
    for run in runs:
        assert "exceeded quota" in run.wait("Pending", "PodNotStarting", timeout=30)["message"]
        run.create_pods()
        run.wait("Pending", "Starting", timeout=30)


def test_a_missing_service_account_is_named_until_it_exists(api, apply, namespace):
    data = apply(dataset(pod={"serviceAccountName": "rboots"}, workers={"maxReplicas": 4}))
    assert "rboots" in data.wait("Pending", "MissingServiceAccount")["message"]
    api.create(build("ServiceAccount", "rboots", namespace))
    data.edit(retries=1)
    data.child()


@pytest.mark.parametrize("account", ["9lives", "a" * 51])
def test_an_account_that_kuberay_would_rename_is_refused(api, namespace, account):
    manifest = dataset(pod={"serviceAccountName": account}, workers={"maxReplicas": 4})
    manifest["metadata"]["namespace"] = namespace
    assert "at most 50 characters" in api.try_create(manifest, dryRun="All").text
    with pytest.raises(ValueError, match="at most 50 characters"):
        CILDataset.model_validate(manifest)
    manifest["spec"]["workers"] = {}
    api.create(manifest, dryRun="All")


@pytest.mark.parametrize("code", ["Invalid", "Forbidden", "RequestEntityTooLarge"])
def test_an_admission_policys_denial_is_waited_out(api, apply, namespace, code):
    rule = {"apiGroups": [""], "resources": ["serviceaccounts"], "operations": ["CREATE"]}
    binding = forbid(api, namespace, rule, message="ask first", reason=code)
    metadata = {"name": "probe", "namespace": namespace}
    probe = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    eventually(lambda: not api.try_create(probe, dryRun="All").ok)

    run = apply(training_run())
    assert "ask first" in run.wait("Pending", "CreationRefused")["message"]
    api.delete(binding)
    eventually(lambda: api.try_create(probe, dryRun="All").ok)
    run.edit(retries=1)
    run.child()


def test_a_ray_cluster_that_never_got_pods_goes_before_kuberays_finalizer(api, apply, namespace):
    data = apply(dataset())
    child = api.patch(data.child(), {"metadata": {"finalizers": ["ray.io/rayjob-finalizer"]}})
    spec = child["spec"]["rayClusterSpec"]
    cluster = api.create(child_of(child, "ray.io/v1", "RayCluster", "tokenless", spec))
    data.edit(suspend=True)
    eventually(lambda: api.get(cluster) is None)
    api.patch(child, {"metadata": {"finalizers": None}})
    data.edit(suspend=False)
    data.child(2)


def test_it_goes_first_too_when_the_dataset_is_deleted(api, apply):
    data = apply(dataset(workers={"maxReplicas": 4}))
    child = api.patch(data.child(), {"metadata": {"finalizers": ["ray.io/rayjob-finalizer"]}})
    spec = child["spec"]["rayClusterSpec"]
    cluster = api.create(child_of(child, "ray.io/v1", "RayCluster", "tokenless", spec))
    api.delete(data.body)
    eventually(lambda: api.get(cluster) is None)


def test_a_crashed_pods_last_output_outlives_it(apply):
    run = apply(training_run())
    output = "AWS_SECRET_ACCESS_KEY=hunter2\nFatal Python error: Segmentation fault"
    run.set_container(run.run()[0], "Failed", terminated={"exitCode": 139, "message": output})
    run.child(2)
    assert "Segmentation fault" in run.wait("Pending", attempts=2)["errors"][0]["message"]
    assert "hunter2" not in str([run.status, run.events()])


@pytest.mark.parametrize(
    ("resource", "success"),
    [
        (dataset, {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}),
        (training_run, {"conditions": [{"type": "Succeeded", "status": "True"}]}),
    ],
)
def test_a_child_that_succeeds_without_a_result_is_never_ready(api, apply, resource, success):
    workload = apply(resource(retries=0))
    child = workload.child()
    workload.report(finished=True)
    api.patch_status(child, success)
    assert workload.wait("Failed", "NoResult")["conditions"][0]["status"] == "False"


def test_attempts_are_counted_exactly_across_operator_restarts(apply, operator):
    run = apply(training_run(retries=2))
    for attempt in (1, 2, 3):
        master, _ = run.run(attempt)
        operator.kill()
        run.set_container(master, "Failed", terminated=KILLED)
        operator.start()
    assert "code 137" in run.wait("Failed", "PodFailed", attempts=3, failures=3)["message"]
    eventually(lambda: not run.children())
    run.wait("Failed", attempts=3)


def test_all_ranks_restart_together_once_the_old_pods_are_gone(api, apply):
    run = apply(training_run())
    pods = run.run(finalizers=["cil.dev/slow-to-stop"])
    run.set_container(pods[1], "Failed", terminated={"exitCode": 137, "reason": "OOMKilled"})
    eventually(lambda: not run.children())
    status = run.wait("Pending", "ReleasingPods", attempts=1)
    assert status["errors"][0]["reason"] == "OutOfMemory"
    for pod in pods:
        api.patch(pod, {"metadata": {"finalizers": None}})
    assert len(run.run(2)) == 2
    assert "OutOfMemory" in run.events()


def test_a_failed_job_whose_master_still_runs_is_released(api, apply):
    run = apply(training_run(retries=0))
    run.run()
    run.report(error={"reason": "StorageUnavailable", "message": "the first error"})
    api.patch_status(run.child(), {"conditions": [{"type": "Failed", "status": "True"}]})
    run.wait("Failed", "StorageUnavailable")
    run.report(error={"reason": "Interrupted", "message": "stopped by a signal"})
    eventually(lambda: not run.pods())
    assert "the first error" in run.wait("Failed", "StorageUnavailable")["message"]


@pytest.mark.parametrize("resource", [dataset, training_run, trainjob_run])
def test_evictions_use_no_retry(api, apply, resource):
    workload = apply(resource(retries=0))
    evicted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    api.patch_status(workload.run()[0], {"conditions": [evicted]})
    workload.child(2)
    api.delete(workload.run(2)[0])
    api.delete(workload.child(3))
    workload.finish(4)
    status = workload.wait("Succeeded")
    assert [e["reason"] for e in status["errors"]] == ["Evicted", "PodDeleted", "ChildDeleted"]


def test_a_heartbeat_without_progress_is_a_stall(apply):
    run = apply(training_run(retries=0, deadlines={"stallSeconds": 2}))
    run.child()

    def beats_until_it_fails():
        run.report(progressedAt="2020-01-01T00:00:00Z")
        return run.status.get("phase") == "Failed"

    eventually(beats_until_it_fails, interval=0.5)
    run.wait("Failed", "NoProgress")


def test_the_total_deadline_stops_work_that_is_going_well(apply):
    data = apply(dataset())
    data.run()
    data.edit(deadlines={"totalSeconds": 2})
    data.wait("Failed", "TotalDeadlineExceeded", attempts=1)
    eventually(lambda: not data.pods())


@BOTH_KINDS
def test_awkward_names_get_valid_and_distinct_children(apply, resource):
    names = ["a" * 63, "a" * 62 + "b", "9lives", "v1.2.3", "x" * 29 + ".y", "long." * 50 + "end"]
    workloads = [apply(resource(name)) for name in names]
    children = {workload.child()["metadata"]["name"] for workload in workloads}
    assert len(children) == len(names)
    for workload, name in zip(workloads, names, strict=True):
        # A Service's name is a DNS-1035 label, as both controllers ask of a job's.
        child = workload.child()["metadata"]
        assert len(child["name"]) <= 47
        metadata = {"name": child["name"], "namespace": child["namespace"]}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        workload.api.create({**service, "spec": {"clusterIP": "None"}}, dryRun="All")
        workload.run()
        assert workload.job()["name"] == name


def test_dying_between_the_child_and_the_status_leaves_one_child(api, apply, operator):
    data = apply(dataset())
    data.wait("Pending", attempts=1)
    child = data.child()
    operator.kill()
    api.call("PATCH", f"{path_of(data.body)}/status", {"status": None})
    data.finish()
    operator.start()
    status = data.wait("Succeeded", attempts=1, contentDigest="sha256:c")
    assert status["latestAttempt"]["child"] == child["metadata"]["name"]
    creations = [
        event
        for event in operator.writes()
        if (event["verb"], event["objectRef"]["resource"]) == ("create", "rayjobs")
        and event["objectRef"]["namespace"] == data.namespace
    ]
    assert len(creations) == 1


def test_a_namespace_deleted_while_the_operator_is_down_goes(api, apply, operator, namespace):
    apply(dataset()).run()
    apply(training_run()).run()
    operator.kill()
    try:
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        api.delete(manifest)
        eventually(lambda: api.get(manifest) is None)
    finally:
        operator.start()


def test_a_helm_upgrade_does_not_restart_a_run(api, apply, operator):
    run = apply(training_run())
    run.run()
    before = run.child()
    operator.kill()
    install_chart(api, "--reuse-values", "--set=runtime.image.tag=next")
    operator.start()
    assert "cil-runtime:next" in str(apply(training_run("later")).child())
    run.report(done=3, total=4)
    run.wait("Running", attempts=1, progress="75%")
    assert run.child() == before


def test_a_short_jobs_counters_outlive_the_operator_but_not_the_resource(api, operator, namespace):
    data = Workload(api, namespace, dataset())
    data.child()

    def scraped():
        return operator.metric("cil_writer_scenes_total", namespace=namespace, name="push")

    data.finish(counters={"writer_scenes": 4})
    eventually(lambda: scraped() == 4)
    api.delete(data.owned("v1", "ConfigMap")[0])
    operator.kill()
    operator.start()
    eventually(lambda: scraped() == 4)
    assert operator.metric("cil_resource_phase", namespace=namespace, phase="Succeeded") == 1
    api.delete(data.body)
    eventually(lambda: namespace not in operator.metrics())
