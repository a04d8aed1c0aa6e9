"""A stand-in for KubeRay's RayCluster controller: a head, its Service, workers and a token.

The autoscaler's container is added, but only sleeps: a group keeps its `replicas`.
"""

import copy
import math
import secrets

from kubernetes.utils import parse_quantity

from tests.harness.standins.objects import (
    child_of,
    create_or_warn,
    ensure,
    has_condition,
    is_terminating,
    owned,
    pod_from,
    suffix,
    update_status,
    variables,
    warn,
)

HEAD_GROUP = "headgroup"
PORTS = {"gcs-server": 6379, "dashboard": 8265, "client": 10001, "serve": 8000, "metrics": 8080}
IDENTITY = {"app.kubernetes.io/name": "kuberay", "app.kubernetes.io/created-by": "kuberay-operator"}


def reconcile(cluster, ray):
    if is_terminating(ray):
        return
    if ray["spec"].get("enableInTreeAutoscaling") and not _prepare_autoscaler(cluster, ray):
        return
    if token_variables(ray):
        ensure(cluster, token_secret(ray) | {"stringData": {"auth_token": secrets.token_hex(16)}})
    ensure(cluster, head_service(ray, ray, f"{ray['metadata']['name']}-head-svc"))
    pods = [pod for pod in owned(cluster, ray, "Pod") if not is_terminating(pod)]
    for pod in pods:
        if pod["status"]["phase"] in ("Failed", "Succeeded"):
            cluster.delete(pod)
    ready = all(has_condition(pod, "Ready") for pod in pods)
    head = ray["spec"]["headGroupSpec"] | {"groupName": HEAD_GROUP, "replicas": 1}
    for group in (head, *ray["spec"].get("workerGroupSpecs", ())):
        wanted = max(group.get("replicas", 0), group.get("minReplicas", 0))
        wanted = min(wanted, group.get("maxReplicas", wanted))
        present = sum(p["metadata"]["labels"]["ray.io/group"] == group["groupName"] for p in pods)
        for _ in range(wanted - present):
            ready = False
            reason = "FailedToCreateHeadPod" if group is head else "FailedToCreateWorkerPod"
            create_or_warn(cluster, ray, build_pod(ray, group), reason)
    if ready:
        update_status(cluster, ray, state="ready")


def _prepare_autoscaler(cluster, ray):
    """False while the head's account is missing. Nothing else is made then, not even the token."""
    for group in ray["spec"].get("workerGroupSpecs", ()):
        if group["template"]["spec"].get("restartPolicy", "Never") != "Never":
            message = "restartPolicy for worker Pods should be Never or unset with autoscaler v1"
            warn(cluster, ray, "InvalidRayClusterSpec", message)
    account = ray["spec"]["headGroupSpec"]["template"]["spec"].get("serviceAccountName")
    return not account or cluster.get(child_of(ray, "v1", "ServiceAccount", account))


def _autoscaler(ray, image):
    resources = {"cpu": "500m", "memory": "512Mi"}
    container = {"name": "autoscaler", "image": image, "command": ["sleep", "infinity"]}
    container["resources"] = {"requests": resources, "limits": resources}
    options = ray["spec"].get("autoscalerOptions", {})
    return container | {key: value for key, value in options.items() if key != "version"}


def head_host(ray):
    return f"{ray['metadata']['name']}-head-svc.{ray['metadata']['namespace']}.svc.cluster.local"


def head_ports(ray):
    """Declaring any port replaces the defaults, apart from the one for metrics."""
    container = ray["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    declared = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
    return {"metrics": PORTS["metrics"]} | (declared or PORTS)


def head_service(owner, ray, name):
    selector = {"ray.io/cluster": ray["metadata"]["name"], "ray.io/node-type": "head"}
    spec = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": selector | IDENTITY,
        "ports": [{"name": key, "port": port} for key, port in head_ports(ray).items()],
    }
    return child_of(owner, "v1", "Service", name, spec)


def token_secret(ray):
    return child_of(ray, "v1", "Secret", ray["metadata"]["name"][-50:])


def token_variables(ray):
    if ray["spec"].get("authOptions", {}).get("mode") != "token":
        return []
    source = {"secretKeyRef": {"name": token_secret(ray)["metadata"]["name"], "key": "auth_token"}}
    return [*variables(RAY_AUTH_MODE="token"), {"name": "RAY_AUTH_TOKEN", "valueFrom": source}]


def build_pod(ray, group):
    name, is_head = ray["metadata"]["name"], group["groupName"] == HEAD_GROUP
    role = "head" if is_head else "worker"
    labels = IDENTITY | group["template"].get("metadata", {}).get("labels", {})
    labels |= {
        "ray.io/cluster": name,
        "ray.io/node-type": role,
        "ray.io/group": group["groupName"],
        "ray.io/identifier": f"{name}-{role}",
        "ray.io/is-ray-node": "yes",
    }
    prefix = name if is_head else f"{name}-{group['groupName']}"
    pod = pod_from(ray, f"{prefix[:50]}-{role}-{suffix()}", group["template"], labels)
    container = pod["spec"]["containers"][0]
    container["env"] = [*container.get("env", ()), *token_variables(ray)]
    if not is_head:
        pod["spec"].setdefault("initContainers", []).append(_wait_for_head(ray, container))
    elif ray["spec"].get("enableInTreeAutoscaling"):
        pod["spec"]["containers"].append(_autoscaler(ray, container["image"]))
    start = _start_command(ray, group, container)
    own = " ".join([*container.get("command", ()), *container.get("args", ())])
    if "ray start" not in own:
        container["command"] = ["/bin/bash", "-c", "--"]
        container["args"] = [f"{own + ' && ' if own else ''}ulimit -n 65536; {start}"]
    container["env"] += variables(
        RAY_ADDRESS=f"{'127.0.0.1' if is_head else head_host(ray)}:6379",
        RAY_PORT=6379,
        RAY_CLUSTER_NAME=name,
        RAY_CLUSTER_NAMESPACE=ray["metadata"]["namespace"],
        RAY_CLOUD_INSTANCE_ID=pod["metadata"]["name"],
        RAY_NODE_TYPE_NAME=group["groupName"],
        KUBERAY_GEN_RAY_START_CMD=start,
        **({} if is_head else {"FQ_RAY_IP": head_host(ray), "RAY_IP": f"{name}-head-svc"}),
    )
    _add_shared_memory(pod["spec"], container)
    _add_probes(container, timeout=5 if is_head else 2)
    return pod


def _limit_or_request(container, resource):
    resources = container.get("resources", {})
    return (resources.get("requests", {}) | resources.get("limits", {})).get(resource)


def _start_command(ray, group, container):
    flags = {"metrics-export-port": 8080, "dashboard-agent-listen-port": 52365, "block": "true"}
    if group["groupName"] == HEAD_GROUP:
        flags |= {"head": "true", "dashboard-host": "0.0.0.0"}
    else:
        flags["address"] = f"{head_host(ray)}:6379"
    if cpu := _limit_or_request(container, "cpu"):
        flags["num-cpus"] = math.ceil(parse_quantity(cpu))
    if memory := container.get("resources", {}).get("limits", {}).get("memory"):
        flags["memory"] = int(parse_quantity(memory))
    flags |= group.get("rayStartParams", {})
    words = (f"--{k}" if v == "true" else f"--{k}={v}" for k, v in flags.items() if v != "false")
    return f"ray start {' '.join(words)}"


def _wait_for_head(ray, container):
    resources = {"cpu": "200m", "memory": "256Mi"}
    inherited = ("image", "imagePullPolicy", "env", "volumeMounts", "securityContext")
    return copy.deepcopy({key: container[key] for key in inherited if key in container}) | {
        "name": "wait-gcs-ready",
        "command": ["/bin/bash", "-c", "--"],
        "args": [f"until ray health-check --address {head_host(ray)}:6379; do sleep 5; done"],
        "resources": {"requests": resources, "limits": resources},
    }


def _add_shared_memory(spec, container):
    mounts = container.setdefault("volumeMounts", [])
    if all(mount["mountPath"] != "/dev/shm" for mount in mounts):
        memory = {"medium": "Memory", "sizeLimit": _limit_or_request(container, "memory")}
        spec.setdefault("volumes", []).append({"name": "shared-mem", "emptyDir": memory})
        mounts.append({"name": "shared-mem", "mountPath": "/dev/shm"})


def _add_probes(container, timeout):
    check = {"httpGet": {"path": "/api/healthz", "port": 52365}}
    check |= {"periodSeconds": 5, "timeoutSeconds": timeout}
    container.setdefault(
        "readinessProbe", check | {"initialDelaySeconds": 10, "failureThreshold": 10}
    )
    container.setdefault(
        "livenessProbe", check | {"initialDelaySeconds": 30, "failureThreshold": 120}
    )
