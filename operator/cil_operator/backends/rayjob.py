"""An attempt at a dataset or an online loop as a RayJob, with a Ray cluster of its own.

The driver runs on the head, and a submitter pod starts it and follows its log.
"""

from dataclasses import replace

from kubernetes.utils import parse_quantity

from cil_operator.decisions.excerpts import excerpt
from cil_operator.decisions.facts import because, no_result
from cil_operator.manifests.pods import CONTAINER_SECURITY, PodBuilder, build_env
from cil_operator.owner import RAY_CONTAINERS, Manifest, Role
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import Reason
from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.api.workload import Resources

# KubeRay pastes this into a shell script, so nothing of the user's may be part of it.
ENTRYPOINTS = {
    "CILDataset": "python -m cil_runtime.generation",
    "CILLoop": "python -m cil_runtime.online",
}
# With usage statistics off, Ray still sends one report to say so, unless it has no address.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
# Only summaries pass through the object store. Left alone, it takes 30% of the node's memory.
_START_PARAMS = {"object-store-memory": str(128 * 2**20)}
# A loop's head also holds the learner. The limits are for a namespace that insists on some.
_LEARNER_RESOURCES = {"requests": {"cpu": "1", "memory": "2Gi"}}
_LEARNER_LIMITS = {"cpu": "2", "memory": "4Gi"}
_SUBMITTER_LIMITS = {"cpu": "1", "memory": "512Mi"}
_UNREACHABLE = (
    "KubeRay could not reach Ray's dashboard. If the cluster has NetworkPolicies, check that they "
    "admit KubeRay's operator, as the chart's networkPolicy.kuberayFrom must."
)


def build_spec(pods: PodBuilder) -> Manifest:
    dataset = pods.owner.spec
    assert isinstance(dataset, DatasetSpec)
    head = dataset.head.resources if dataset.head else Resources()
    return {
        "entrypoint": ENTRYPOINTS[pods.job.kind],
        "submissionMode": "K8sJobMode",
        "shutdownAfterJobFinishes": True,
        "backoffLimit": 0,
        "suspend": pods.owner.has_queue,
        "rayClusterSpec": _build_cluster(pods, dataset, head),
        "submitterPodTemplate": _build_submitter(pods, head),
        # Its Job counts evictions as failures. The operator tells the two apart, so it never stops.
        "submitterConfig": {"backoffLimit": 1_000_000},
    }


def read_ending(title: str, body: Manifest) -> Cause | None:
    status = body.get("status", {})
    deployment, job = status.get("jobDeploymentStatus"), status.get("jobStatus")
    # For a failed job, the message quotes the driver's log.
    detail = f"{status.get('reason') or job}: {excerpt(status.get('message', 'no message'))}"
    if status.get("reason") == "JobStatusCheckTimeoutExceeded":
        detail = f"{_UNREACHABLE} {detail}"
    if deployment == "ValidationFailed":
        return because(Reason.INVALID_SETTINGS, f"KubeRay refused {title}. {detail}")
    if deployment == "Complete" and job == "SUCCEEDED":
        return no_result(title)
    if deployment in ("Complete", "Failed"):
        return because(StatusReason.CHILD_FAILED, f"{title} failed. {detail}")
    return None


def _build_cluster(pods: PodBuilder, dataset: DatasetSpec, head_resources: Resources) -> Manifest:
    settings, workers = pods.settings, dataset.workers
    if pods.job.kind == "CILLoop":
        fitted = pods.rules.fit(head_resources, _LEARNER_RESOURCES, _LEARNER_LIMITS)
    else:
        fitted = pods.rules.fit(head_resources, settings.head_resources)
    head = _build_node(pods, Role.HEAD, fitted)
    worker = _build_node(replace(pods, for_workers=True), Role.WORKER, pods.worker_resources)
    group = {
        "groupName": "workers",
        "replicas": workers.replicas,
        "minReplicas": workers.replicas if workers.min_replicas is None else workers.min_replicas,
        "maxReplicas": workers.max_replicas or workers.replicas,
        "rayStartParams": _START_PARAMS,
        "template": worker,
    }
    cluster = {
        "rayVersion": settings.ray_version,
        "authOptions": {"mode": "token"},
        "headGroupSpec": {"rayStartParams": _START_PARAMS | {"num-cpus": "0"}, "template": head},
        "workerGroupSpecs": [group],
    }
    if workers.max_replicas is None:
        return cluster
    # KubeRay warns of any policy but Never here. A pod that names none gets Always as well.
    del worker["spec"]["restartPolicy"]
    head["spec"]["volumes"].append({"name": "cil-autoscaler-tmp", "emptyDir": {}})
    kuberays_own = {"cpu": "500m", "memory": "512Mi"}
    autoscaler = {
        # Version 2 forbids restarting containers, which is how a head's death stays visible.
        "version": "v1",
        "imagePullPolicy": pods.pull_policy,
        "securityContext": CONTAINER_SECURITY,
        "resources": pods.rules.fit(
            Resources(), {"requests": kuberays_own, "limits": kuberays_own}
        ),
        "env": build_env(_QUIET | {"HOME": "/tmp"}),
        "volumeMounts": [{"name": "cil-autoscaler-tmp", "mountPath": "/tmp"}],
    }
    return cluster | {"enableInTreeAutoscaling": True, "autoscalerOptions": autoscaler}


def _build_submitter(pods: PodBuilder, head: Resources) -> Manifest:
    """It gets a limit wherever the user gave the head one, since their quota may ask for it."""
    defaults = pods.settings.submitter_resources
    requests, limits = defaults.get("requests") or {}, defaults.get("limits") or {}
    wanted = {
        name: max(limit, requests.get(name, limit), key=parse_quantity)
        for name, limit in _SUBMITTER_LIMITS.items()
        if name in head.limits
    }
    defaults = defaults | {"limits": wanted | limits}
    resources = pods.rules.fit(Resources(), defaults, _SUBMITTER_LIMITS)
    container = {"name": RAY_CONTAINERS[Role.SUBMITTER], "resources": resources}
    template = pods.build_bare(Role.SUBMITTER, container, _QUIET)
    template["spec"]["restartPolicy"] = "Never"
    return template


def _build_node(pods: PodBuilder, role: Role, resources: Manifest) -> Manifest:
    template = pods.build(role, {"name": RAY_CONTAINERS[role], "resources": resources}, _QUIET)
    metadata, spec = template["metadata"], template["spec"]
    # KubeRay's Services select on these.
    for label in ("app.kubernetes.io/name", "app.kubernetes.io/created-by"):
        metadata["labels"].pop(label, None)
    # KubeRay deletes a pod that has failed, and with it the reason. One that restarts keeps it.
    spec |= {"restartPolicy": "Always", "terminationGracePeriodSeconds": 10}

    # Ray probes the clouds' metadata addresses unless this file is in HOME. Mounting it alone
    # works whatever the image holds and whatever volume is at HOME.
    file, annotation = "ray_bootstrap_config.yaml", "cil.dev/ray-bootstrap-config"
    metadata["annotations"][annotation] = "{}"
    item = {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
    spec["volumes"].append({"name": "cil-ray-bootstrap", "downwardAPI": {"items": [item]}})
    mount = {"mountPath": f"{pods.home.rstrip('/')}/{file}", "subPath": file, "readOnly": True}
    spec["containers"][0]["volumeMounts"].append({"name": "cil-ray-bootstrap", **mount})
    return template
