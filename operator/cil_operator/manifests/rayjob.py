"""The spec of a dataset's RayJob, with a Ray cluster of its own."""

from cil_operator.manifests.pods import (
    CONTAINER_SECURITY,
    PodBuilder,
    build_env,
    build_resources,
    home_of,
)
from cil_operator.owner import Manifest, Role
from cil_runtime.api.dataset import GenerationWorkers

# KubeRay pastes this into a shell script, so nothing of the user's may be part of it.
ENTRYPOINT = "python -m cil_runtime.generation"
DASHBOARD_PORT = 8265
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


def build_rayjob_spec(pods: PodBuilder, workers: GenerationWorkers) -> Manifest:
    settings = pods.settings
    head = _build_node(pods, Role.HEAD, settings.head_resources)
    worker = _build_node(pods, Role.WORKER, build_resources(workers.resources))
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
    submitter = pods.build_bare(Role.SUBMITTER, {"resources": settings.submitter_resources}, _QUIET)
    submitter["spec"]["restartPolicy"] = "Never"
    return {
        "entrypoint": ENTRYPOINT,
        "submissionMode": "K8sJobMode",
        "shutdownAfterJobFinishes": True,
        "backoffLimit": 0,
        "rayClusterSpec": cluster,
        "submitterPodTemplate": submitter,
        "submitterConfig": {"backoffLimit": _SUBMITTER_RETRIES},
    }


def _build_node(pods: PodBuilder, role: Role, resources: Manifest) -> Manifest:
    template = pods.build(role, {"resources": resources}, _QUIET, reports=role is Role.HEAD)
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
        "env": build_env(_QUIET | {"HOME": "/tmp"}),
        "volumeMounts": [{"name": "cil-autoscaler-tmp", "mountPath": "/tmp"}],
    }
    return {"enableInTreeAutoscaling": True, "autoscalerOptions": options}
