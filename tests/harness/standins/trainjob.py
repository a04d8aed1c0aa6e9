"""A stand-in for Kubeflow Trainer's TrainJob controller, with its torch policy alone.

As upstream, it only makes a JobSet from the runtime, and tells of a refusal in an Event.
"""

import copy

from tests.harness.standins.objects import (
    child_of,
    is_label,
    is_terminating,
    now,
    update_status,
    variables,
    warn,
)

PORT = 29500
STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
CONDITIONS = {"Completed": "Complete", "Failed": "Failed", "Suspended": "Suspended"}


def reconcile(cluster, job):
    if is_terminating(job):
        return
    name, suspend = job["metadata"]["name"], job["spec"].get("suspend", False)
    jobset = cluster.get(child_of(job, "jobset.x-k8s.io/v1alpha2", "JobSet", name))
    if jobset is None:
        _create_jobset(cluster, job)
    elif jobset["spec"]["suspend"] != suspend:
        cluster.patch(jobset, {"spec": {"suspend": suspend}})
    elif conditions := jobset.get("status", {}).get("conditions"):
        own = [entry | {"type": CONDITIONS[entry["type"]]} for entry in conditions]
        update_status(cluster, job, conditions=own)


def _create_jobset(cluster, job):
    name, reference = job["metadata"]["name"], job["spec"]["runtimeRef"]
    runtime = cluster.get(child_of(job, job["apiVersion"], reference["kind"], reference["name"]))
    if runtime is None:
        failed = {"type": "Failed", "status": "True", "reason": "TrainingRuntimeNotSupported"}
        failed |= {"message": "unsupported runtime", "lastTransitionTime": now()}
        update_status(cluster, job, conditions=[failed])
    elif not is_label(f"{name}-node-0-{job['spec']['trainer']['numNodes'] - 1}-abcde", 63):
        message = "JobSet name is too long, pod names generated for this JobSet will exceed 63"
        warn(cluster, job, "TrainJobResourcesCreationFailed", message)
    else:
        spec = copy.deepcopy(runtime["spec"]["template"]["spec"])
        for replicated in spec["replicatedJobs"]:
            labels = replicated["template"].get("metadata", {}).get("labels", {})
            if labels.get(STEP_LABEL) == "trainer" and "torch" in runtime["spec"]["mlPolicy"]:
                _apply_torch_policy(job, replicated["template"]["spec"])
        spec["suspend"] = job["spec"].get("suspend", False)
        cluster.create(child_of(job, "jobset.x-k8s.io/v1alpha2", "JobSet", name, spec))


def _apply_torch_policy(job, batch_spec):
    name, trainer = job["metadata"]["name"], job["spec"]["trainer"]
    batch_spec |= {"parallelism": trainer["numNodes"], "completions": trainer["numNodes"]}
    [container] = [c for c in batch_spec["template"]["spec"]["containers"] if c["name"] == "node"]
    injected = variables(
        PET_NNODES=trainer["numNodes"],
        PET_NPROC_PER_NODE=trainer.get("numProcPerNode", "auto"),
        PET_MASTER_ADDR=f"{name}-node-0-0.{name}",
        PET_MASTER_PORT=PORT,
    )
    injected.append({"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": INDEX}}})
    container["env"] = [*{e["name"]: e for e in container.get("env", []) + injected}.values()]
