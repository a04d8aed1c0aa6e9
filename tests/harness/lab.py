"""What the cluster tests work in: the installed chart, an S3 server and their own namespace."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.config import Config

from tests.harness.apiserver import eventually
from tests.harness.control_plane import (
    CHART,
    OPERATOR_NAMESPACE,
    RELEASE,
    RESTRICTED,
    Workload,
    install_chart,
)
from tests.harness.s3 import ACCESS_KEY, REGION, SECRET_KEY

PATIENCE = 900
"""Seconds to wait for anything. Only a failing test waits that long."""
S3_NAMESPACE, BUCKET = "cil-test-s3", "lab"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
PLUGINS = Path(__file__).parent / "plugins"


def until(check, timeout=PATIENCE):
    return eventually(check, timeout, interval=0.5)


def build(kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def apply(cluster, *manifests):
    listing = {"apiVersion": "v1", "kind": "List", "items": manifests}
    cluster.kubectl("apply", "--filename=-", stdin=json.dumps(listing))


def is_running(pod):
    states = [container["state"] for container in pod["status"].get("containerStatuses", ())]
    return "deletionTimestamp" not in pod["metadata"] and any("running" in s for s in states)


def install_operator(cluster, images, chart=CHART, namespaces=("*",)):
    """Tests make namespaces as they go, so by default it serves all."""
    apply(cluster, build("Namespace", OPERATOR_NAMESPACE, labels=RESTRICTED))
    values = {"retryBackoffSeconds": 1, "image": _image(images.operator)}
    values["watchNamespaces"] = list(namespaces)
    values["runtime"] = {"image": _image(images.runtime)}
    options = [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]
    install_chart(cluster, *options, "--wait", f"--timeout={PATIENCE}s", chart=chart)


@contextmanager
def confined(cluster, images, namespace):
    """The operator serves only this namespace, until the block ends."""
    install_operator(cluster, images, namespaces=[namespace])
    try:
        yield
    finally:
        install_operator(cluster, images)


def _image(name):
    repository, _, tag = name.rpartition(":")
    return {"repository": repository, "tag": tag}


def operator_pod(cluster):
    def running():
        selector = f"app.kubernetes.io/instance={RELEASE}"
        pods = cluster.list("v1", "Pod", OPERATOR_NAMESPACE, labelSelector=selector)
        return next(filter(is_running, pods), None)

    return until(running)


class Minio:
    """MinIO in a pod, whose data outlives its process."""

    endpoint_url = f"http://minio.{S3_NAMESPACE}.svc:9000"
    env = CREDENTIALS | {"AWS_DEFAULT_REGION": REGION, "AWS_EC2_METADATA_DISABLED": "true"}

    def __init__(self, cluster, image):
        self.cluster = cluster
        settings = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CI_CD": "1"}
        container = {
            "name": "minio",
            "image": image,
            "command": ["sh", "-c", f"mkdir -p /data/{BUCKET} && exec minio server /data"],
            "env": [{"name": name, "value": value} for name, value in settings.items()],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            "readinessProbe": {"httpGet": {"path": "/minio/health/cluster", "port": 9000}},
        }
        container["readinessProbe"] |= {"periodSeconds": 2, "timeoutSeconds": 30}
        labels = {"app": "minio"}
        spec = {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}
        self._pod = build("Pod", "minio", S3_NAMESPACE, labels, spec=spec)
        service = {"selector": labels, "ports": [{"port": 9000}]}
        create_namespace(cluster, S3_NAMESPACE, "baseline")
        apply(cluster, self._pod, build("Service", "minio", S3_NAMESPACE, spec=service))
        self.wait()

    def wait(self):
        def ready():
            pod = self.cluster.get(self._pod)
            return is_running(pod) and pod["status"]["containerStatuses"][0]["ready"] and pod

        return until(ready)

    @contextmanager
    def forwarded(self):
        """The URL at which this process reaches the server, until the server dies."""
        self.wait()
        with self.cluster.forward(S3_NAMESPACE, "pod/minio", 9000) as url:
            yield url

    @contextmanager
    def client(self):
        with self.forwarded() as url:
            keys = {name.lower(): value for name, value in CREDENTIALS.items()}
            config = Config(proxies={})
            yield boto3.client("s3", endpoint_url=url, region_name=REGION, config=config, **keys)


def create_namespace(cluster, name, level):
    apply(cluster, build("Namespace", name, labels={"pod-security.kubernetes.io/enforce": level}))
    until(lambda: cluster.get(build("ServiceAccount", "default", name)))


class Lab:
    """One namespace, with the S3 server's Secret, the test plug-ins and a prefix of its own."""

    def __init__(self, cluster, minio, level):
        self.cluster, self.minio = cluster, minio
        self.namespace = f"cil-test-{secrets.token_hex(3)}"
        create_namespace(cluster, self.namespace, level)
        files = {path.name: path.read_text() for path in PLUGINS.glob("*.py")}
        cluster.create(build("Secret", "s3", self.namespace, stringData=CREDENTIALS))
        cluster.create(build("ConfigMap", "plugins", self.namespace, data=files))

    def limit(self):
        """A quota on limits, and a LimitRange whose default is below the head's request."""
        hard = {"limits.cpu": "16", "limits.memory": "24Gi"}
        limits = [{"type": "Container", "default": {"memory": "512Mi"}}]
        self.cluster.create(build("LimitRange", "lab", self.namespace, spec={"limits": limits}))
        quota = build("ResourceQuota", "lab", self.namespace, spec={"hard": hard})
        self.cluster.create(quota)
        until(lambda: self.cluster.get(quota)["status"].get("used"))

    def storage(self, prefix, **fields):
        """A location as pods see it."""
        access = {"endpointUrl": self.minio.endpoint_url, "credentialsSecret": "s3"}
        return {"uri": f"s3://{BUCKET}/{self.namespace}/{prefix}", **access, **fields}

    def pod_settings(self, **env):
        """`spec.pod` with the plug-ins importable, and with no search for an instance's role."""
        env |= {"PYTHONPATH": "/plugins", "AWS_EC2_METADATA_DISABLED": "true"}
        return {
            "env": [{"name": name, "value": str(value)} for name, value in env.items()],
            "volumes": [{"name": "plugins", "configMap": {"name": "plugins"}}],
            "volumeMounts": [{"name": "plugins", "mountPath": "/plugins"}],
        }

    def start(self, manifest):
        return LiveWorkload(self.cluster, self.namespace, manifest)

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def pods(self):
        return self.cluster.list("v1", "Pod", self.namespace)

    def wait_until_idle(self):
        def idle():
            phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in self.pods()}
            assert set(phases.values()) <= {"Succeeded", "Failed"}, phases
            return True

        until(idle, timeout=240)

    def read(self, prefix, key):
        with self.minio.client() as s3:
            answer = s3.get_object(Bucket=BUCKET, Key=f"{self.namespace}/{prefix}/{key}")
            return answer["Body"].read()

    def shards(self, prefix):
        """When each shard of the current manifest was written, by key."""
        listed = [
            shard["key"] for shard in json.loads(self.read(prefix, "manifest.json"))["shards"]
        ]
        folder = f"{self.namespace}/{prefix}/"
        with self.minio.client() as s3:
            found = s3.list_objects_v2(Bucket=BUCKET, Prefix=folder)["Contents"]
        written = {item["Key"].removeprefix(folder): item["LastModified"] for item in found}
        return {key: written[key] for key in listed}

    @contextmanager
    def recording(self, group, plural):
        """Gives a list that holds every watch event of one kind, once the block has ended."""
        path = f"/{group}/namespaces/{self.namespace}/{plural}?watch=1&resourceVersion=0"
        file, events = self.cluster.directory / f"{self.namespace}-{plural}.jsonl", []
        with file.open("w") as output:
            command = ["kubectl", f"--kubeconfig={self.cluster.kubeconfig}", "get", "--raw", path]
            process = subprocess.Popen(command, stdout=output)
        try:
            yield events
        finally:
            process.kill()
            process.wait()
        events += map(json.loads, file.read_text().split("\n")[:-1])

    def close(self):
        """Print what a failed test's reader needs, and delete the namespace."""
        print(self.kubectl("get", "cil,pods,events", "--output=wide").stdout)
        for pod in self.pods():
            print(f"--- {pod['metadata']['name']}\n{self.cluster.logs(pod, tailLines=40)}")
        self.cluster.delete(build("Namespace", self.namespace))


class LiveWorkload(Workload):
    """A resource whose pods really run."""

    def reach(self, condition):
        """The status, once `condition` holds for it. Fails as soon as it never can."""

        def reached():
            body = self.api.get(self.body)
            status = body.get("status", {})
            assert status.get("observedGeneration") == body["metadata"]["generation"], status
            if condition(status):
                return status
            if status["phase"] in ("Succeeded", "Failed"):
                raise RuntimeError(f"it ended first:\n{json.dumps(status, indent=1)}")
            raise AssertionError(json.dumps(status, indent=1))

        return until(reached)

    def end(self, phase="Succeeded"):
        return self.reach(lambda status: status["phase"] == phase)

    def pod(self, role, index=0):
        """A running pod of the latest attempt. Among ranks, rank 0's comes first."""

        def running():
            wanted = {"cil.dev/role": role, "cil.dev/attempt": str(self.status.get("attempts"))}
            pods = [p for p in self.pods() if wanted.items() <= p["metadata"]["labels"].items()]
            pods = sorted(filter(is_running, pods), key=lambda pod: pod["metadata"]["name"])
            return pods[index:] and pods[index]

        return until(running)
