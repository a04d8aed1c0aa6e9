"""A stand-in for JobSet's controller, with no failure policy and one Job for each entry.

The indexed Jobs are run by Kubernetes's own controller. So when one pod fails, the others are
deleted at once, and the failure shows only after they have ended.
"""

import copy

from tests.harness.standins.objects import (
    child_of,
    ensure,
    has_condition,
    is_terminating,
    now,
    update_status,
)

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"


def reconcile(cluster, jobset):
    if is_terminating(jobset) or any(has_condition(jobset, end) for end in ("Completed", "Failed")):
        return
    name, suspend = jobset["metadata"]["name"], jobset["spec"]["suspend"]
    network = {"clusterIP": "None", "publishNotReadyAddresses": True}
    service = child_of(jobset, "v1", "Service", name, network | {"selector": {NAME_LABEL: name}})
    ensure(cluster, service)
    jobs = [ensure(cluster, _build_job(jobset, each)) for each in jobset["spec"]["replicatedJobs"]]
    for job in jobs:
        if job["spec"]["suspend"] != suspend:
            cluster.patch(job, {"spec": {"suspend": suspend}})
    if failed := [job["metadata"]["name"] for job in jobs if has_condition(job, "Failed")]:
        message = f"jobset failed due to one or more job failures (first failed job: {failed[0]})"
        _enter(cluster, jobset, "Failed", "FailedJobs", message)
    elif all(has_condition(job, "Complete") for job in jobs):
        _enter(cluster, jobset, "Completed", "AllJobsCompleted", "jobset completed successfully")
    elif has_condition(jobset, "Suspended") != suspend:
        reason = "SuspendedJobs" if suspend else "ResumeJobs"
        _enter(cluster, jobset, "Suspended", reason, "", holds=suspend)


def _build_job(jobset, replicated):
    name, spec = jobset["metadata"]["name"], copy.deepcopy(replicated["template"]["spec"])
    spec |= {"completionMode": "Indexed", "suspend": jobset["spec"]["suspend"]}
    template = spec["template"]
    template.setdefault("metadata", {}).setdefault("labels", {})[NAME_LABEL] = name
    template["spec"] = {"restartPolicy": "OnFailure", **template["spec"], "subdomain": name}
    return child_of(jobset, "batch/v1", "Job", f"{name}-{replicated['name']}-0", spec)


def _enter(cluster, jobset, state, reason, message, *, holds=True):
    entry = {"type": state, "status": str(holds), "reason": reason, "message": message}
    update_status(cluster, jobset, conditions=[entry | {"lastTransitionTime": now()}])
