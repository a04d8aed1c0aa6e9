"""A stand-in for the training operator's PyTorchJob controller.

As upstream, it never restarts ranks together, and replaces a pod that vanished unseen. It takes a
Master's success for the job's, and tells torchrun where to meet only if there is a Master. A job
that is resumed while its old pods are still ending fails.
"""

from tests.harness.images import TOOLS
from tests.harness.standins.objects import (
    child_of,
    create_or_warn,
    ensure,
    has_condition,
    is_label,
    is_terminating,
    now,
    owned,
    pod_from,
    update_status,
    variables,
    warn,
)

PORT = 23456


def reconcile(cluster, job):
    policy = job["spec"].get("runPolicy", {})
    pods = {pod["metadata"]["name"]: pod for pod in owned(cluster, job, "Pod")}
    if is_terminating(job):
        return
    if has_condition(job, "Succeeded") or has_condition(job, "Failed"):
        phases = {
            "All": ("Pending", "Running", "Succeeded", "Failed"),
            "Running": ("Pending", "Running"),
        }
        for pod in pods.values():
            if pod["status"]["phase"] in phases.get(policy.get("cleanPodPolicy"), ()):
                cluster.delete(pod)
    elif problem := _refusal(job):
        _enter(cluster, job, "Failed", problem, completionTime=now())
    elif policy.get("suspend"):
        for item in (*pods.values(), *owned(cluster, job, "Service")):
            cluster.delete(item)
        _enter(cluster, job, "Suspended", "PyTorchJob is suspended.", startTime=None)
    else:
        _run(cluster, job, pods)


def _refusal(job):
    """What upstream's webhook would say."""
    replicas = job["spec"]["pytorchReplicaSpecs"]
    if not is_label(job["metadata"]["name"], 63):
        return "the name must be a DNS-1035 label"
    if replicas.get("Master", {}).get("replicas", 1) != 1:
        return "there must be exactly one Master"
    for role, replica in replicas.items():
        names = [container["name"] for container in replica["template"]["spec"]["containers"]]
        if "pytorch" not in names or replica.get("replicas", 1) < 1:
            return f"{role} needs a container named pytorch, and at least one replica"
    return None


def _run(cluster, job, pods):
    name, replicas = job["metadata"]["name"], job["spec"]["pytorchReplicaSpecs"]
    leader = "Master" if "Master" in replicas else "Worker"
    phases = {
        pods.get(f"{name}-{leader.lower()}-{index}", {}).get("status", {}).get("phase")
        for index in range(replicas[leader].get("replicas", 1))
    }
    if phases == {"Succeeded"}:
        _enter(cluster, job, "Succeeded", f"PyTorchJob {name} is completed.", completionTime=now())
        return
    for pod in pods.values():
        phase = pod["status"]["phase"]
        lost = phase == "Failed" or (phase == "Running" and is_terminating(pod))
        if lost and pod["spec"]["restartPolicy"] == "Never":
            message = f"PyTorchJob {name} is failed because 1 Worker replica(s) failed."
            _enter(cluster, job, "Failed", message, completionTime=now())
            return
    if any(map(is_terminating, pods.values())):
        return
    for role, replica in replicas.items():
        for index in range(replica.get("replicas", 1)):
            pod = _build_pod(job, role, index)
            if pod["metadata"]["name"] not in pods:
                ensure(cluster, _build_service(job, pod))
                if "restartPolicy" in replica["template"]["spec"]:
                    message = "Restart policy in pod template will be overwritten"
                    warn(cluster, job, "SetPodTemplateRestartPolicy", message)
                create_or_warn(cluster, job, pod, "FailedCreatePod")
    state = "Running" if "Running" in phases else "Created"
    started = job.get("status", {}).get("startTime") or now()
    _enter(cluster, job, state, f"PyTorchJob {name} is {state.lower()}.", startTime=started)


def _enter(cluster, job, state, message, **fields):
    if has_condition(job, state) and (state == "Suspended" or not has_condition(job, "Suspended")):
        return
    conditions = [
        entry if entry["type"] == "Created" else entry | {"status": "False"}
        for entry in job.get("status", {}).get("conditions", ())
        if entry["type"] != state
    ]
    entry = {"type": state, "status": "True", "reason": f"PyTorchJob{state}", "message": message}
    entry |= {"lastTransitionTime": now(), "lastUpdateTime": now()}
    update_status(cluster, job, conditions=[*conditions, entry], **fields)


def _selector(labels):
    return {key: value for key, value in labels.items() if key.startswith("training.kubeflow.org/")}


def _build_service(job, pod):
    spec = {
        "clusterIP": "None",
        "selector": _selector(pod["metadata"]["labels"]),
        "ports": [{"name": "pytorchjob-port", "port": PORT}],
    }
    return child_of(job, "v1", "Service", pod["metadata"]["name"], spec)


def _build_pod(job, role, index):
    name, replicas = job["metadata"]["name"], job["spec"]["pytorchReplicaSpecs"]
    labels = {"job-name": name, "replica-type": role.lower(), "replica-index": str(index)}
    labels["operator-name"] = "pytorchjob-controller"
    if role == "Master":
        labels["job-role"] = "master"
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    pod = pod_from(job, f"{name}-{role.lower()}-{index}", replicas[role]["template"], labels)
    pod["spec"]["restartPolicy"] = replicas[role].get("restartPolicy", "OnFailure")
    nodes = sum(replica.get("replicas", 1) for replica in replicas.values())
    processes = job["spec"].get("nprocPerNode", "auto")
    env = variables(PYTHONUNBUFFERED=1, PET_NPROC_PER_NODE=processes, PET_NNODES=nodes)
    if "Master" in replicas:
        master, rank = f"{name}-master-0", 0 if role == "Master" else index + 1
        env += variables(
            MASTER_ADDR=master,
            PET_MASTER_ADDR=master,
            MASTER_PORT=PORT,
            PET_MASTER_PORT=PORT,
            RANK=rank,
            PET_NODE_RANK=rank,
            WORLD_SIZE=nodes * (int(processes) if processes.isdecimal() else 1),
        )
        if role != "Master":
            host = f"{master}.{job['metadata']['namespace']}.svc.cluster.local"
            pod["spec"].setdefault("initContainers", []).append(_wait_for(host))
    for container in pod["spec"]["containers"]:
        container["env"] = container.get("env", []) + env
    return pod


def _wait_for(host):
    """It fails the pod after 100 tries, and restricted Pod Security refuses it."""
    # Upstream asks for the short name, which only its own image's nslookup can look up.
    script = f"for i in $(seq 100); do nslookup -type=a {host} && exit; sleep 2; done; exit 1"
    return {"name": "init-pytorch", "image": TOOLS, "command": ["sh", "-c", script]}
