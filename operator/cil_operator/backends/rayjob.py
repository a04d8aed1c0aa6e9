"""A dataset's attempt as a RayJob, with a Ray cluster of its own."""

from dataclasses import replace

from kubernetes.utils import parse_quantity

from cil_operator.backends.backend import no_result, read_metadata
from cil_operator.decisions.excerpts import excerpt
from cil_operator.decisions.facts import Child, because
from cil_operator.manifests.pods import CONTAINER_SECURITY, PodBuilder, build_env, home_of
from cil_operator.owner import RAY_CONTAINERS, RAY_JOB, ApiKind, Manifest, Role
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import Reason
from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.api.workload import Resources

# KubeRay pastes this into a shell script, so nothing of the user's may be part of it.
ENTRYPOINT = "python -m cil_runtime.generation"
# With usage statistics off, Ray still sends one report to say so, unless it has no address.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
_BOOTSTRAP_ANNOTATION = "cil.dev/ray-bootstrap-config"
# Only summaries pass through the object store. Left alone, it takes 30% of the node's memory.
_START_PARAMS = {"object-store-memory": str(128 * 2**20)}
# Its Job counts evictions as failures. The operator tells the two apart, so the Job never gives up.
_SUBMITTER_RETRIES = 1_000_000
# KubeRay's Services select on these.
_KUBERAY_LABELS = ("app.kubernetes.io/name", "app.kubernetes.io/created-by")
_SUBMITTER_LIMITS = {"cpu": "1", "memory": "512Mi"}
# KubeRay's own defaults.
_AUTOSCALER_RESOURCES = {
    side: {"cpu": "500m", "memory": "512Mi"} for side in ("requests", "limits")
}
# Kueue refuses an autoscaling job without this. With it, Kueue gates the pods even of a job that
# has no queue, and then never lets them go.
_ELASTIC = {"kueue.x-k8s.io/elastic-job": "true"}
_UNREACHABLE = (
    "KubeRay could not reach Ray's dashboard. If the cluster has NetworkPolicies, check that they "
    "admit KubeRay's operator, as the chart's networkPolicy.kuberayFrom must."
)


class RayJob:
    """The driver runs on the head, and a submitter pod starts it and follows its log."""

    kind = RAY_JOB
    companions: tuple[ApiKind, ...] = ()
    not_installed = because(
        StatusReason.KUBERAY_NOT_INSTALLED, "The cluster has no RayJob. Install KubeRay."
    )
    kueue_integration = "ray.io/rayjob"

    def build(self, pods: PodBuilder) -> list[Manifest]:
        dataset = pods.owner.resource.spec
        assert isinstance(dataset, DatasetSpec)
        head = dataset.head.resources if dataset.head else Resources()
        spec = {
            "entrypoint": ENTRYPOINT,
            "submissionMode": "K8sJobMode",
            "shutdownAfterJobFinishes": True,
            "backoffLimit": 0,
            "suspend": pods.owner.has_queue,
            "rayClusterSpec": _build_cluster(pods, dataset, head),
            "submitterPodTemplate": _build_submitter(pods, head),
            "submitterConfig": {"backoffLimit": _SUBMITTER_RETRIES},
        }
        child = pods.owner.build_object(self.kind, pods.child_name, spec=spec)
        if dataset.workers.max_replicas is not None and pods.owner.has_queue:
            child["metadata"]["annotations"] |= _ELASTIC
        return [child]

    def read(self, body: Manifest) -> Child:
        child = read_metadata(body)
        ending = _read_ending(child, body.get("status", {}))
        queued = bool(body["spec"].get("suspend"))
        return replace(child, queued=queued, ending=ending, shutting_down=ending is not None)


def _read_ending(child: Child, status: Manifest) -> Cause | None:
    deployment, job = status.get("jobDeploymentStatus"), status.get("jobStatus")
    # For a failed job, the message quotes the driver's log.
    detail = f"{status.get('reason') or job}: {excerpt(status.get('message', 'no message'))}"
    if status.get("reason") == "JobStatusCheckTimeoutExceeded":
        detail = f"{_UNREACHABLE} {detail}"
    if deployment == "ValidationFailed":
        return because(Reason.INVALID_SETTINGS, f"KubeRay refused {child}. {detail}")
    if deployment == "Complete" and job == "SUCCEEDED":
        return no_result(child)
    if deployment in ("Complete", "Failed"):
        return because(StatusReason.CHILD_FAILED, f"{child} failed. {detail}")
    return None


def _build_cluster(pods: PodBuilder, dataset: DatasetSpec, head_resources: Resources) -> Manifest:
    settings, workers = pods.settings, dataset.workers
    head = _build_node(pods, Role.HEAD, pods.rules.fit(head_resources, settings.head_resources))
    worker = _build_node(pods, Role.WORKER, pods.worker_resources)
    fewest = workers.replicas if workers.min_replicas is None else workers.min_replicas
    cluster = {
        "rayVersion": settings.ray_version,
        "authOptions": {"mode": "token"},
        "headGroupSpec": {"rayStartParams": _START_PARAMS | {"num-cpus": "0"}, "template": head},
        "workerGroupSpecs": [
            {
                "groupName": "workers",
                "replicas": workers.replicas,
                "minReplicas": fewest,
                "maxReplicas": workers.max_replicas or workers.replicas,
                "rayStartParams": _START_PARAMS,
                "template": worker,
            }
        ],
    }
    if workers.max_replicas is not None:
        cluster |= _build_autoscaling(pods, head)
        # KubeRay warns of any policy but Never here. A pod that names none gets Always as well.
        del worker["spec"]["restartPolicy"]
    return cluster


def _build_submitter(pods: PodBuilder, head: Resources) -> Manifest:
    """It gets a limit wherever the user gave the head one, since their quota may ask for it."""
    defaults = pods.settings.submitter_resources
    requests, limits = defaults.get("requests") or {}, defaults.get("limits") or {}
    wanted = {
        name: max(limit, requests.get(name, limit), key=parse_quantity)
        for name, limit in _SUBMITTER_LIMITS.items()
        if name in head.limits
    }
    resources = pods.rules.fit(
        Resources(), defaults | {"limits": wanted | limits}, _SUBMITTER_LIMITS
    )
    container = {"name": RAY_CONTAINERS[Role.SUBMITTER], "resources": resources}
    template = pods.build_bare(Role.SUBMITTER, container, _QUIET)
    template["spec"]["restartPolicy"] = "Never"
    return template


def _build_node(pods: PodBuilder, role: Role, resources: Manifest) -> Manifest:
    container = {"name": RAY_CONTAINERS[role], "resources": resources}
    template = pods.build(role, container, _QUIET, reports=role is Role.HEAD)
    metadata, spec = template["metadata"], template["spec"]
    for label in _KUBERAY_LABELS:
        metadata["labels"].pop(label, None)
    # KubeRay deletes a pod that has failed, and with it the reason. One that restarts keeps it.
    spec["restartPolicy"] = "Always"
    spec["terminationGracePeriodSeconds"] = 10

    # Ray probes the clouds' metadata addresses unless this file is in HOME. Mounting it alone
    # works whatever the image holds and whatever volume is at HOME.
    metadata["annotations"][_BOOTSTRAP_ANNOTATION] = "{}"
    field = {"fieldPath": f"metadata.annotations['{_BOOTSTRAP_ANNOTATION}']"}
    source = {"items": [{"path": _BOOTSTRAP_FILE, "fieldRef": field}]}
    spec["volumes"].append({"name": "cil-ray-bootstrap", "downwardAPI": source})
    spec["containers"][0]["volumeMounts"].append(
        {
            "name": "cil-ray-bootstrap",
            "mountPath": f"{home_of(pods.pod).rstrip('/')}/{_BOOTSTRAP_FILE}",
            "subPath": _BOOTSTRAP_FILE,
            "readOnly": True,
        }
    )
    return template


def _build_autoscaling(pods: PodBuilder, head: Manifest) -> Manifest:
    head["spec"]["volumes"].append({"name": "cil-autoscaler-tmp", "emptyDir": {}})
    options = {
        # Version 2 forbids restarting containers, which is how a head's death stays visible.
        "version": "v1",
        "imagePullPolicy": pods.pull_policy,
        "securityContext": CONTAINER_SECURITY,
        "resources": pods.rules.fit(Resources(), _AUTOSCALER_RESOURCES),
        "env": build_env(_QUIET | {"HOME": "/tmp"}),
        "volumeMounts": [{"name": "cil-autoscaler-tmp", "mountPath": "/tmp"}],
    }
    return {"enableInTreeAutoscaling": True, "autoscalerOptions": options}
