"""Hardening, rights and untrusted input, against a real API server."""

import json

import pytest

from tests.harness.apiserver import eventually, path_of, require_strict_crds
from tests.harness.control_plane import (
    OPERATOR_NAMESPACE,
    RELEASE,
    dataset,
    templates_of,
    training_run,
    trainjob_run,
)

pytestmark = pytest.mark.apiserver
BOTH_KINDS = pytest.mark.parametrize("resource", [dataset, training_run])
RBAC = "rbac.authorization.k8s.io/v1"
SHELL = "a b;c && $(HOME) $HOME `id` 'q' \"d\" \\ $$ | > {x}"
EVERY_POD_SETTING = {
    "image": "registry.example.com/lab/runtime:1",
    "imagePullPolicy": "Always",
    "imagePullSecrets": [{"name": "pull"}],
    "serviceAccountName": "default",
    "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
    "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": "home"}}],
    "volumeMounts": [{"name": "home", "mountPath": "/home/cil"}],
    "labels": {"team": "robots"},
    "annotations": {"note": "hello"},
    "nodeSelector": {"pool": "gpu"},
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
    "priorityClassName": "system-cluster-critical",
    "runtimeClassName": "nvidia",
    "queueName": "lab",
    "sharedMemory": "2Gi",
}
GPUS = {"limits": {"nvidia.com/gpu": 2, "cpu": "100m", "memory": "8Gi"}}


EVERY_SHAPE = pytest.mark.parametrize(
    "manifest",
    [
        dataset(),
        dataset(pod=EVERY_POD_SETTING, workers={"maxReplicas": 9, "resources": GPUS}),
        training_run(workers={"replicas": 1}),
        training_run(pod=EVERY_POD_SETTING, workers={"replicas": 2, "resources": GPUS}),
        trainjob_run(pod=EVERY_POD_SETTING, workers={"replicas": 2, "resources": GPUS}),
    ],
)


@EVERY_SHAPE
def test_children_pass_strict_validation(api, apply, manifest):
    require_strict_crds("RayJob", "PyTorchJob", "TrainJob", "TrainingRuntime")
    child = apply(manifest).child()

    # The same request is refused with one more field, so the CRD does check.
    child["metadata"] = {"name": "copy", "namespace": child["metadata"]["namespace"]}
    child["spec"]["unheardOf"] = 1
    assert "unheardOf" in api.try_create(child).json()["message"]


@EVERY_SHAPE
def test_pods_pass_the_restricted_level(api, apply, manifest):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    api.request(
        "POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime | {"metadata": {"name": "nvidia"}}
    )
    workload = apply(manifest)
    pods = workload.create_pods()
    wanted = manifest["spec"].get("pod", {}).get("runtimeClassName")
    assert {pod["spec"].get("runtimeClassName") for pod in pods} == {wanted}
    assert all(
        p["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"] for p in pods
    )

    # The same request is refused without the hardening, so the namespace does check.
    del pods[0]["spec"]["containers"][0]["securityContext"]
    pods[0]["metadata"] = {"name": "soft", "namespace": workload.namespace}
    assert "violates PodSecurity" in api.try_create(pods[0]).text


def test_the_autoscalers_container_is_restricted_too(api, apply, namespace):
    cluster = apply(dataset(workers={"maxReplicas": 4})).child()["spec"]["rayClusterSpec"]
    options, spec = cluster["autoscalerOptions"], cluster["headGroupSpec"]["template"]["spec"]
    del options["version"]
    spec["containers"].append({"name": "autoscaler", "image": "ray", **options})
    metadata = {"name": "head", "namespace": namespace}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    assert api.try_create(pod).ok


def test_the_charts_own_pods_are_restricted(api, namespace):
    [deployment] = api.list("apps/v1", "Deployment", OPERATOR_NAMESPACE)
    spec = {**deployment["spec"]["template"]["spec"], "serviceAccountName": "default"}
    metadata = {"name": "operator", "namespace": namespace}
    assert api.try_create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    ).ok
    hook = api.helm("get", "hooks", RELEASE, "--namespace", OPERATOR_NAMESPACE).stdout
    api.kubectl("create", "--filename=-", stdin=hook.replace(OPERATOR_NAMESPACE, namespace))


@pytest.mark.parametrize("resource", [dataset, trainjob_run])
def test_a_misspelt_pod_setting_is_named(apply, resource):
    require_strict_crds("RayJob", "TrainingRuntime")
    workload = apply(resource(pod={"tolerations": [{"key": "gpu", "opertor": "Exists"}]}))
    assert "opertor" in workload.wait("Failed", "InvalidSettings")["message"]


@BOTH_KINDS
def test_shell_characters_travel_only_inside_the_job(apply, resource):
    storage = {"uri": f"s3://lab/{SHELL}", "region": SHELL, "caFile": SHELL}
    workload = apply(resource(storage=storage))
    assert storage.items() <= workload.job()["spec"]["storage"].items()
    child = workload.child()
    for template in templates_of(child).values():
        env = template["spec"]["containers"][0]["env"]
        # The kubelet would expand these.
        assert not any("$" in entry.get("value", "") for entry in env)
        env[:] = [entry for entry in env if entry["name"] != "CIL_JOB"]
    assert "`id`" not in json.dumps(child["spec"])


def test_a_workload_can_patch_its_own_report_and_nothing_else(api, apply, namespace):
    mine, other = apply(dataset("mine")), apply(dataset("other"))
    mine.run()
    other.run()
    [account] = mine.owned("v1", "ServiceAccount")
    token = api.token_of(namespace, account["metadata"]["name"])
    [report], [others] = mine.owned("v1", "ConfigMap"), other.owned("v1", "ConfigMap")
    assert api.request("PATCH", path_of(report), {"data": {"x": "y"}}, token).ok
    for method, path in [
        ("PATCH", path_of(others)),
        ("DELETE", path_of(report)),
        ("GET", f"/api/v1/namespaces/{namespace}/configmaps"),
        ("GET", f"/api/v1/namespaces/{namespace}/secrets"),
        ("PATCH", f"{path_of(mine.body)}/status"),
    ]:
        assert api.request(method, path, {}, token).status_code == 403, path


def test_naming_a_service_account_moves_the_right_to_report(apply):
    data = apply(dataset())
    data.run()
    data.edit(pod={"serviceAccountName": "default"})
    data.child(2)
    [binding] = data.owned(RBAC, "RoleBinding")
    assert [subject["name"] for subject in binding["subjects"]] == ["default"]
    data.finish(2)
    data.wait("Succeeded")


def test_the_operator_cannot_read_secrets(api, namespace):
    token = api.token_of(OPERATOR_NAMESPACE, RELEASE)
    for path in ("/api/v1/secrets", f"/api/v1/namespaces/{namespace}/secrets/keys"):
        assert api.request("GET", path, token=token).status_code == 403


def test_bad_reports_harm_no_other_resource(apply, operator):
    now = '"heartbeat": "2026-01-01T00:00:00Z", "progressedAt": "2026-01-01T00:00:00Z"'
    result = '"finished": true, "dataset": {"scenes": 1, "contentDigest": "x"}'
    ignored = [
        "{not json",
        "[" * 100_000,
        "x" * 1_000_000,
        f'{{"attempt": 0, {now}, {result}}}',
        f'{{"attempt": 1, "version": 2, {now}, {result}}}',
        f'{{"attempt": 1, {now}, {result}, "counters": {{"writer_scenes": NaN}}}}',
        f'{{"attempt": 1, {now}, {result}, "padding": "{"x" * 700_000}"}}',
    ]
    extreme = {
        "attempt": 1,
        "heartbeat": "9999-12-31T23:59:59-23:00",
        "progressedAt": "0001-01-01T00:00:00+23:00",
        "stage": '\x00"\n' + SHELL,
        "done": 2**53,
        "total": 1,
        "secondsLeft": 2**53,
        "counters": {f"made_up_{n}": 1 for n in range(1000)},
        "gauges": {"writer_committed_scenes": 1e308},
        "dataset": {"bytes": 2**53},
    }
    errors = operator.metric("cil_operator_reconcile_errors_total")
    victims = [apply(dataset(f"bad-{n}")) for n in range(len(ignored) + 1)]
    for victim, text in zip(victims, [*ignored, json.dumps(extreme)], strict=True):
        victim.write_report(text)
    forged = {"metadata": {"annotations": {"cil.dev/owner": "CILDataset/../%00"}}}
    victims[0].api.patch(victims[0].owned("v1", "ConfigMap")[0], forged)
    victims.pop().wait("Running", bytes=2**53)
    healthy = apply(dataset("healthy"))
    healthy.finish()
    healthy.wait("Succeeded")
    for victim in victims:
        victim.edit(retries=1)
        victim.wait("Pending", "Starting")
    assert "made_up" not in operator.metrics()
    assert operator.metric("cil_operator_reconcile_errors_total") == errors


@pytest.mark.parametrize("kind", ["ConfigMap", "ServiceAccount", "RayJob"])
def test_a_strangers_object_with_our_name_is_neither_adopted_nor_deleted(api, apply, kind):
    data = apply(dataset())
    child = data.child()
    data.edit(suspend=True)
    eventually(lambda: not data.children())
    stem = child["metadata"]["name"].removesuffix("-1")
    if kind == "RayJob":
        name, fields = f"{stem}-2", {"apiVersion": "ray.io/v1", "spec": child["spec"]}
    else:
        name, fields = stem, {"apiVersion": "v1"}
        api.delete(data.owned("v1", kind)[0])
    # Even with our labels and annotations: only an owner reference makes it ours.
    metadata = {key: child["metadata"][key] for key in ("namespace", "labels", "annotations")}
    stranger = api.create({"kind": kind, "metadata": {**metadata, "name": name}, **fields})

    data.edit(suspend=False)
    assert name in data.wait("Pending", "NameConflict", attempts=1)["message"]
    data.edit(suspend=True)
    data.wait("Suspended")
    assert api.get(stranger) == stranger


def test_a_network_policy_admits_own_pods_and_kuberay(apply):
    data = apply(dataset())
    pods = data.create_pods()
    [policy] = data.owned("networking.k8s.io/v1", "NetworkPolicy")
    selected = policy["spec"]["podSelector"]["matchLabels"]
    assert all(selected.items() <= pod["metadata"]["labels"].items() for pod in pods)
    own, kuberay = policy["spec"]["ingress"]
    assert own == {"from": [{"podSelector": {"matchLabels": selected}}]}
    assert kuberay["ports"] == [{"port": 8265, "protocol": "TCP"}]


def test_a_credential_typed_into_env_reaches_no_status_event_or_log(apply, operator):
    data = apply(dataset(pod={"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "hunter2"}]}))
    data.finish()
    told = data.job()
    status = data.wait("Succeeded")
    assert "hunter2" not in json.dumps([told, status, data.events(), operator.log.read_text()])


def test_the_charts_rbac_refuses_the_operator_nothing_and_settled_resources_rest(apply, operator):
    data, run = apply(dataset()), apply(training_run(suspend=True))
    data.finish()
    data.wait("Succeeded")
    run.wait("Suspended")
    eventually(lambda: not data.children() and "Suspended" in run.events())

    def ours():
        return [e for e in operator.writes() if e["objectRef"]["namespace"] == data.namespace]

    operator.kill()
    before = ours()
    operator.start()
    eventually(lambda: operator.metric("cil_resource_phase", namespace=data.namespace) == 2)
    eventually(lambda: operator.metric("cil_operator_queue_depth") == 0)
    assert ours() == before
    answers = [event["responseStatus"] for event in operator.requests()]
    refusals = [answer["message"] for answer in answers if answer["code"] == 403]
    # Other tests ask for Secrets in the operator's name, and deny it by admission policy.
    provoked = ('resource "secrets"', "ValidatingAdmissionPolicy")
    assert not [text for text in refusals if not any(words in text for words in provoked)]
