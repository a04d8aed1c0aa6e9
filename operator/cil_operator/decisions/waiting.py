"""Why an attempt hasn't started, from warning Events and from Kueue's Workloads."""

import re
from collections.abc import Iterable, Sequence

from cil_operator.decisions.facts import Pod, obstacle_in, true_conditions
from cil_operator.owner import POD, RAY_JOB, Manifest, Owner, Role
from cil_runtime.api.status import Cause

# A pod's own status tells of everything but a volume or a sandbox that won't come up.
_POD_TROUBLE = re.compile("Failed(Mount|Attach|Create)")


def standing_warning(
    events: Iterable[Manifest], owner: Owner, child: str, pods: Sequence[Pod]
) -> Cause | None:
    """The latest Event that still holds for the child of that name, whose pods are `pods`.

    An Event stays for an hour after its cause has cleared, so each is checked against the pods.
    """
    for event in sorted(events, key=_last_seen, reverse=True):
        subject, reason = event["involvedObject"], event.get("reason", "")
        kind, name = subject.get("kind", ""), subject.get("name", "")
        if kind == POD.kind:
            # By UID, since a rank's replacement has its name.
            waits = any(pod.uid == subject.get("uid") and pod.awaits_sandbox for pod in pods)
            stands = waits and bool(_POD_TROUBLE.match(reason))
        else:
            # The upstream controllers name everything that they make after the child.
            ours = f"{name}-".startswith(f"{child}-")
            stands = ours and _still_missing(kind, reason, owner, pods)
        if stands:
            return obstacle_in(f"{kind} {name}", event.get("message", ""))
    return None


def kueue_reason(workloads: Iterable[Manifest]) -> str:
    """What the newest Workload that waits says. An autoscaling job has one for each size."""
    for workload in sorted(workloads, key=_last_seen, reverse=True):
        status, holding = workload.get("status", {}), true_conditions(workload)
        if "Finished" in holding or ("Admitted" in holding and "Evicted" not in holding):
            continue
        reasons = [holding.get("Evicted", {}).get("message")]
        if "QuotaReserved" in holding:
            reasons += [
                f"admission check {check['name']} is {check['state']}: {check.get('message', '')}"
                for check in status.get("admissionChecks", [])
                if check["state"] != "Ready"
            ]
        else:
            conditions = status.get("conditions", [])
            reasons += [c.get("message") for c in conditions if c["type"] == "QuotaReserved"]
        said = "; ".join(dict.fromkeys(filter(None, reasons))) or "it waits for its turn"
        return f"Kueue's Workload {workload['metadata']['name']}: {said}"
    return ""


def _still_missing(kind: str, reason: str, owner: Owner, pods: Sequence[Pod]) -> bool:
    """Whether the pods that a failed creation would have led to have yet to appear."""
    roles = [pod.role for pod in pods]
    if reason == "FailedToCreateRayCluster":
        return not roles
    heads = owner.child_kinds.count(RAY_JOB.kind)
    if heads and kind in (RAY_JOB.kind, "Job"):
        return Role.SUBMITTER not in roles
    return len(roles) < heads + owner.spec.workers.replicas


def _last_seen(body: Manifest) -> str:
    repeated = (body.get("series") or {}).get("lastObservedTime") or body.get("lastTimestamp")
    return str(repeated or body["metadata"]["creationTimestamp"])
