"""A stand-in for KubeRay's RayJob controller, in `K8sJobMode` and without retries of its own."""

import base64
import copy
import time

import requests

from tests.harness.standins import raycluster
from tests.harness.standins.objects import (
    child_of,
    ensure,
    has_condition,
    is_label,
    is_terminating,
    now,
    owned,
    seconds_since,
    suffix,
    update_status,
    variables,
)

FINALIZER = "ray.io/rayjob-finalizer"
LAST_ANSWER = {}
# The entrypoint is pasted in unquoted, and following the logs exits 0 even if the job failed.
SUBMIT = """\
until python -c "import urllib.request as r; r.urlopen('{url}/api/gcs_healthz', timeout=10)" \
2>/dev/null; do sleep 2; done
if ! ray job status --address {url} {id} >/dev/null 2>&1; then
  ray job submit --address {url} --no-wait --submission-id {id} -- {entrypoint} ;
fi
ray job logs --address {url} --follow {id}
"""


def reconcile(cluster, job):
    spec, status = job["spec"], job.get("status", {})
    state = status.get("jobDeploymentStatus")
    if is_terminating(job):
        if _lacks_token(cluster, job):
            return
        others = [name for name in job["metadata"]["finalizers"] if name != FINALIZER]
        cluster.patch(job, {"metadata": {"finalizers": others}})
    elif not state:
        _accept(cluster, job)
    elif state in ("Complete", "Failed"):
        expired = seconds_since(status["endTime"]) >= spec.get("ttlSecondsAfterFinished", 0)
        if spec.get("shutdownAfterJobFinishes") and expired and cluster.get(_ray_cluster(job)):
            cluster.delete(_ray_cluster(job))
    elif state == "Suspended":
        if not spec.get("suspend"):
            update_status(cluster, job, jobDeploymentStatus=None, jobStatus=None)
    elif state == "ValidationFailed":
        return
    elif spec.get("suspend"):
        cluster.delete(_ray_cluster(job))
        cluster.delete(child_of(job, "batch/v1", "Job", job["metadata"]["name"]))
        update_status(cluster, job, jobDeploymentStatus="Suspended")
    elif seconds_since(status["startTime"]) > spec.get("activeDeadlineSeconds", float("inf")):
        _finish(cluster, job, "Failed", "DeadlineExceeded")
    elif state == "Initializing":
        _submit_when_ready(cluster, job)
    else:
        _follow(cluster, job)


def _lacks_token(cluster, job):
    """Upstream can't ask Ray to stop the job then, and keeps its finalizer."""
    ray = "rayClusterName" in job.get("status", {}) and cluster.get(_ray_cluster(job))
    return ray and raycluster.token_variables(ray) and not cluster.get(raycluster.token_secret(ray))


def _accept(cluster, job):
    name, spec = job["metadata"]["name"], job["spec"]
    needs_shutdown = spec.get("suspend") or spec.get("ttlSecondsAfterFinished")
    problem = None
    if not is_label(name, 47):
        problem = "the name must be a DNS-1035 label of at most 47 characters"
    elif needs_shutdown and not spec.get("shutdownAfterJobFinishes"):
        problem = "suspend and ttlSecondsAfterFinished need shutdownAfterJobFinishes"
    if problem:
        state = "ValidationFailed"
        update_status(cluster, job, jobDeploymentStatus=state, reason=state, message=problem)
        return
    cluster.patch(job, {"metadata": {"finalizers": [FINALIZER]}})
    names = {"rayClusterName": f"{name}-{suffix()}", "jobId": f"{name}-{suffix()}"}
    update_status(cluster, job, jobDeploymentStatus="Initializing", startTime=now(), **names)


def _ray_cluster(job):
    name, spec = job["status"]["rayClusterName"], job["spec"]["rayClusterSpec"]
    ray = child_of(job, "ray.io/v1", "RayCluster", name, spec, job["metadata"].get("labels"))
    # Kueue looks for its elastic-job annotation on the RayCluster too.
    ray["metadata"]["annotations"] = job["metadata"].get("annotations", {})
    return ray


def _submit_when_ready(cluster, job):
    ray = ensure(cluster, _ray_cluster(job))
    port = raycluster.head_ports(ray).get("dashboard")
    if port and ray.get("status", {}).get("state") == "ready":
        address = f"{raycluster.head_host(ray)}:{port}"
        ensure(cluster, raycluster.head_service(job, ray, f"{job['metadata']['name']}-head-svc"))
        ensure(cluster, _submitter(job, ray, address))
        update_status(cluster, job, jobDeploymentStatus="Running", dashboardURL=address)


def _submitter(job, ray, address):
    spec, identifier = job["spec"], job["status"]["jobId"]
    image = ray["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"]
    default = {"name": "ray-job-submitter", "image": image}
    default["resources"] = {"requests": {"cpu": "500m", "memory": "200Mi"}}
    template = copy.deepcopy(spec.get("submitterPodTemplate")) or {
        "spec": {"restartPolicy": "Never", "containers": [default]}
    }
    container = template["spec"]["containers"][0]
    if "command" not in container:
        script = SUBMIT.format(
            url=f"http://{address}", id=identifier, entrypoint=spec["entrypoint"]
        )
        container |= {"command": ["/bin/bash", "-ce", "--"], "args": [script]}
    container["env"] = [
        *container.get("env", ()),
        *variables(RAY_DASHBOARD_ADDRESS=address, RAY_JOB_SUBMISSION_ID=identifier),
        *raycluster.token_variables(ray),
    ]
    retries = spec.get("submitterConfig", {}).get("backoffLimit", 2)
    body = {"backoffLimit": retries, "template": template}
    return child_of(job, "batch/v1", "Job", job["metadata"]["name"], body)


def _follow(cluster, job):
    submitter = cluster.get(child_of(job, "batch/v1", "Job", job["metadata"]["name"])) or {}
    completed = has_condition(submitter, "Complete")
    answer = _ask_ray(cluster, job)
    state = answer.json()["status"] if answer is not None and answer.ok else None
    if state:
        update_status(cluster, job, jobStatus=state)
    identifier = job["status"]["jobId"]
    if answer is not None or identifier not in LAST_ANSWER:
        LAST_ANSWER[identifier] = time.monotonic()
    if time.monotonic() > LAST_ANSWER[identifier] + 300:
        _finish(cluster, job, "Failed", "JobStatusCheckTimeoutExceeded")
    elif has_condition(submitter, "Failed"):
        _finish(cluster, job, "Failed", "SubmissionFailed")
    elif completed and state in ("SUCCEEDED", "STOPPED"):
        _finish(cluster, job, "Complete", None)
    elif completed and state == "FAILED":
        _finish(cluster, job, "Failed", "AppFailed", answer.json()["message"])
    elif completed and answer is not None and answer.status_code == 404:
        _finish(cluster, job, "Failed", "AppFailed", "Submitter completed but Ray job not found")
    elif completed and seconds_since(submitter["status"]["completionTime"]) > 30:
        _finish(cluster, job, "Failed", "JobDeploymentStatusTransitionGracePeriodExceeded")


def _ask_ray(cluster, job):
    """The dashboard's answer about the job, or None if it can't be reached."""
    ray = ensure(cluster, _ray_cluster(job))
    headers = {}
    if raycluster.token_variables(ray):
        token = cluster.get(raycluster.token_secret(ray))["data"]["auth_token"]
        headers["Authorization"] = f"Bearer {base64.b64decode(token).decode()}"
    for pod in owned(cluster, ray, "Pod"):
        if pod["metadata"]["labels"]["ray.io/node-type"] == "head" and "podIP" in pod["status"]:
            url = f"http://{pod['status']['podIP']}:{raycluster.head_ports(ray)['dashboard']}"
            try:
                path = f"/api/jobs/{job['status']['jobId']}"
                return requests.get(url + path, headers=headers, timeout=2)
            except requests.RequestException:
                continue
    return None


def _finish(cluster, job, state, reason, message=None):
    fields = {"reason": reason, "message": message, "endTime": now()}
    update_status(cluster, job, jobDeploymentStatus=state, **fields)
