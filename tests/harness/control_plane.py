"""The operator as a process under the chart's RBAC, and a test's hand on its workloads.

No pod runs here. A test plays the upstream controller, the kubelet and the workload itself.
"""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import requests
from prometheus_client.parser import text_string_to_metric_families

from cil_runtime.messages.report import Report
from tests.harness.apiserver import REPOSITORY, UPSTREAM_KINDS, eventually, free_port, path_of

CHART = str(REPOSITORY / "charts/cil-operator")
RELEASE, OPERATOR_NAMESPACE = "cil-operator", "cil-system"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
CHILDREN = {
    "CILDataset": ["RayJob"],
    "CILTrainingRun": ["PyTorchJob", "TrainJob"],
    "CILLoop": ["RayJob"],
}
EVERYWHERE = "--set=watchNamespaces={*}"
RESULTS = {
    "CILDataset": {"dataset": {"scenes": 4, "shards": 2, "contentDigest": "sha256:c"}},
    "CILTrainingRun": {
        "training": {
            "step": 9,
            "policyUri": "s3://lab/run/policy",
            "weightsDigest": "sha256:w",
            "evaluation": {"episodes": 4, "meanReturn": 1.5, "successRate": 0.75},
        }
    },
}


def dataset(name="push", **spec):
    spec = {
        "simulator": {"name": "toy"},
        "tasks": ["push-to-goal"],
        "scenesPerTask": 4,
        "storage": {"uri": "s3://lab/push"},
        **spec,
    }
    return _resource("CILDataset", name, spec)


def large_dataset(**spec):
    """Its job is too long for one environment variable."""
    tasks = {}
    for index in range(256):
        region = {"low": [-index / 333, -index / 777], "high": [0.5 + index / 999, 0.6]}
        objects = [{"shape": "puck", "start": region, "goal": region}] * 3
        tasks[f"task-{index}"] = {"objects": objects}
    simulator = {"name": "toy", "options": {"tasks": tasks}}
    small = {"scenesPerTask": 1, "maxFramesPerScene": 1, "k": 2}
    return dataset("large", simulator=simulator, tasks=list(tasks), **small | spec)


def training_run(name="push", **spec):
    spec = {
        "datasets": [{"uri": "s3://lab/push"}],
        "storage": {"uri": "s3://lab/run"},
        "workers": {"replicas": 2},
        **spec,
    }
    return _resource("CILTrainingRun", name, spec)


def trainjob_run(name="push", **spec):
    return training_run(name, backend="TrainJob", **spec)


def _resource(kind, name, spec):
    metadata = {"name": name}
    return {"apiVersion": "cil.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def install_chart(api, *options, chart=CHART):
    api.helm(
        *("upgrade", "--install", RELEASE, chart),
        *("--namespace", OPERATOR_NAMESPACE, "--create-namespace", *options),
    )
    # Helm has cached a list of kinds from before the CRDs.
    shutil.rmtree(api.directory / "kubectl-cache")


def forbid(api, namespace, rule, **denial):
    """Has admission refuse the requests that `rule` matches. Returns the object that says so."""

    def admission(kind, **spec):
        version = "admissionregistration.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": namespace}}
        return api.create(body | {"spec": spec})

    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    admission(
        "ValidatingAdmissionPolicy",
        matchConstraints={"resourceRules": [rule | {"apiVersions": ["*"]}]},
        validations=[{"expression": "false", **denial}],
    )
    return admission(
        "ValidatingAdmissionPolicyBinding",
        policyName=namespace,
        validationActions=["Deny"],
        matchResources={"namespaceSelector": here},
    )


def templates_of(child, runtime=None):
    """The template of each pod that a child stands for, by name. A TrainJob's are its runtime's."""
    name, spec = child["metadata"]["name"], child["spec"]
    if child["kind"] == "RayJob":
        cluster = spec["rayClusterSpec"]
        groups = {
            "head": {**cluster["headGroupSpec"], "replicas": 1},
            "worker": cluster["workerGroupSpecs"][0],
            "submitter": {"template": spec["submitterPodTemplate"], "replicas": 1},
        }
    elif child["kind"] == "TrainJob":
        [job] = runtime["spec"]["template"]["spec"]["replicatedJobs"]
        groups = {"node": job["template"]["spec"] | {"replicas": spec["trainer"]["numNodes"]}}
    else:
        groups = {role.lower(): group for role, group in spec["pytorchReplicaSpecs"].items()}
    return {
        f"{name}-{role}-{index}": group["template"]
        for role, group in groups.items()
        for index in range(group["replicas"])
    }


class Operator:
    """`python -m cil_operator`, with the installed Deployment's settings and service account."""

    def __init__(self, api, url=None, source=REPOSITORY, **overrides):
        self.api, self.url, self.source, self.overrides = api, url, source, overrides
        self.log = api.directory / "operator.log"
        self.user = f"system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        [deployment] = self.api.list("apps/v1", "Deployment", OPERATOR_NAMESPACE)
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        self.ports = {"metricsPort": free_port(), "healthPort": free_port()}
        settings = json.loads(container["env"][0]["value"])
        settings |= {"listenAddress": "127.0.0.1", **self.ports, **self.overrides}
        token = self.api.token_of(OPERATOR_NAMESPACE, RELEASE)
        # Nothing is inherited, so that it can find no cluster but this one.
        environment = {
            "KUBECONFIG": str(self.api.write_kubeconfig("operator", token, self.url)),
            "CIL_OPERATOR_SETTINGS": json.dumps(settings),
            "POD_ID": "test",
            "PATH": os.defpath,
            "PYTHONPATH": f"{self.source}:{self.source / 'operator'}",
        }
        with self.log.open("a") as log:
            command = [sys.executable, *container["command"][1:]]
            self.process = subprocess.Popen(command, env=environment, cwd=self.source, stderr=log)
        eventually(self.is_healthy)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_healthy(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text()[-3000:])
        try:
            return self._fetch("healthPort", "/healthz").ok
        except requests.ConnectionError:
            return False

    def _fetch(self, port, path):
        with requests.Session() as session:
            session.trust_env = False
            return session.get(f"http://127.0.0.1:{self.ports[port]}{path}", timeout=60)

    def metrics(self):
        return self._fetch("metricsPort", "/metrics").text

    def metric(self, series, **labels):
        """The sum of the samples that have these labels, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.metrics())
            for sample in family.samples
            if sample.name == series and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def requests(self):
        return [event for event in self.api.audit() if event["user"]["username"] == self.user]

    def writes(self):
        return [e for e in self.requests() if e["verb"] not in ("get", "list", "watch")]


class Workload:
    """A resource that has been applied, here or by a loop."""

    def __init__(self, api, namespace, manifest):
        self.api, self.namespace, self.kind = api, namespace, manifest["kind"]
        metadata = {**manifest["metadata"], "namespace": namespace}
        exists = "uid" in metadata
        self.body = manifest if exists else api.create({**manifest, "metadata": metadata})
        self.selector = f"cil.dev/owner-uid={self.body['metadata']['uid']}"

    @property
    def status(self):
        return self.api.get(self.body).get("status", {})

    def edit(self, **spec):
        self.api.patch(self.body, {"spec": spec})

    def wait(self, phase, reason=None, timeout=90, **fields):
        """The status, once it is in this state for the current spec, with Ready's `message`."""

        def reached():
            body = self.api.get(self.body)
            status = body.get("status", {})
            assert status.get("observedGeneration") == body["metadata"]["generation"], status
            ready = status["conditions"][0]
            assert (status["phase"], ready["reason"]) == (phase, reason or ready["reason"]), status
            assert fields.items() <= status.items(), status
            return {**status, "message": ready["message"]}

        return eventually(reached, timeout)

    def owned(self, api_version, kind):
        return self.api.list(api_version, kind, self.namespace, labelSelector=self.selector)

    def children(self):
        served = [(UPSTREAM_KINDS[kind], kind) for kind in CHILDREN[self.kind]]
        served = [entry for entry in served if self.api.request("GET", f"/apis/{entry[0]}").ok]
        return [child for entry in served for child in self.owned(*entry)]

    def templates(self, attempt=1):
        child = self.child(attempt)
        runtime = child["kind"] == "TrainJob" and self.api.get(child | {"kind": "TrainingRuntime"})
        return templates_of(child, runtime)

    def pods(self):
        return self.owned("v1", "Pod")

    def child(self, attempt=1):
        def of_attempt():
            labelled = {c["metadata"]["labels"]["cil.dev/attempt"]: c for c in self.children()}
            assert str(attempt) in labelled, self.status
            return labelled[str(attempt)]

        return eventually(of_attempt)

    def job(self, attempt=1):
        """What the workload is told."""
        template = next(iter(self.templates(attempt).values()))
        env = {e["name"]: e.get("value") for e in template["spec"]["containers"][0]["env"]}
        return json.loads(env["CIL_JOB"])

    def create_pods(self, attempt=1, spec=None, **metadata):
        """As the upstream controller would. Returns them in the order of `templates_of`."""
        child = self.child(attempt)
        owner = {field: child[field] for field in ("apiVersion", "kind")}
        owner |= {field: child["metadata"][field] for field in ("name", "uid")}
        metadata |= {"namespace": self.namespace, "ownerReferences": [owner]}
        return [
            self.api.create(
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": {**template["metadata"], **metadata, "name": name},
                    "spec": template["spec"] | (spec or {}),
                }
            )
            for name, template in self.templates(attempt).items()
        ]

    def run(self, attempt=1, **metadata):
        """Bring an attempt to the point where it works, and return its pods."""
        pods = self.create_pods(attempt, **metadata)
        for pod in pods:
            self.api.patch_status(pod, {"phase": "Running"})
        self.report(attempt, done=1, total=4, secondsLeft=300)
        self.wait("Running", attempts=attempt)
        return pods

    def set_container(self, pod, phase, **state):
        container = pod["spec"]["containers"][0]
        status = {"name": container["name"], "image": container["image"], "imageID": ""}
        status |= {"ready": False, "restartCount": 0, "state": state}
        self.api.patch_status(pod, {"phase": phase, "containerStatuses": [status]})

    def report(self, attempt=1, key="report", **fields):
        now = datetime.now(UTC)
        fields.setdefault("stage", "generating" if self.kind == "CILDataset" else "training")
        report = Report(**{"attempt": attempt, "heartbeat": now, "progressedAt": now} | fields)
        self.write_report(report.model_dump_json(), key)

    def finish(self, attempt=1, **fields):
        self.child(attempt)
        self.report(attempt, finished=True, **RESULTS[self.kind], **fields)

    def write_report(self, text, key="report"):
        """With the workload's own rights."""
        [binding] = eventually(lambda: self.owned("rbac.authorization.k8s.io/v1", "RoleBinding"))
        token = eventually(
            lambda: self.api.token_of(self.namespace, binding["subjects"][0]["name"])
        )
        [report] = eventually(lambda: self.owned("v1", "ConfigMap"))
        patch = {"data": {key: text}}
        eventually(lambda: self.api.request("PATCH", path_of(report), patch, token).ok)

    def events(self):
        selector = f"involvedObject.uid={self.body['metadata']['uid']}"
        events = self.api.list("v1", "Event", self.namespace, fieldSelector=selector)
        return {event["reason"]: event for event in events}
