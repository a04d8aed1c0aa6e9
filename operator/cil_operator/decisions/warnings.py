"""Which warning Event, if any, still says why an attempt hasn't started.

An Event stays for an hour after its cause has cleared, so each is checked against the pods.
"""

import re
from collections.abc import Iterable, Sequence

from cil_operator.decisions.facts import Pod, obstacle_in
from cil_operator.owner import POD, RAY_JOB, Manifest, Owner, Role
from cil_runtime.api.resources import CILDataset
from cil_runtime.api.status import Cause

# A pod's own status tells of everything but a volume or a sandbox that won't come up.
_POD_TROUBLE = re.compile("Failed(Mount|Attach|Create)")


def telling_warnings(events: Iterable[Manifest]) -> list[Manifest]:
    """The latest first."""
    telling = (
        event
        for event in events
        if event["involvedObject"].get("kind") != POD.kind
        or _POD_TROUBLE.match(event.get("reason", ""))
    )
    return sorted(telling, key=_last_seen, reverse=True)


def standing_warning(
    warnings: Iterable[Manifest], owner: Owner, child: str, pods: Sequence[Pod]
) -> Cause | None:
    """`pods` are those of the attempt whose child has that name."""
    for event in warnings:
        subject = event["involvedObject"]
        kind, name = subject.get("kind", ""), subject.get("name", "")
        if kind == POD.kind:
            # By UID, since a rank's replacement has its name.
            stands = any(pod.uid == subject.get("uid") and pod.awaits_sandbox for pod in pods)
        else:
            # The upstream controllers name everything that they make after the child.
            ours = f"{name}-".startswith(f"{child}-")
            stands = ours and _still_missing(kind, event.get("reason", ""), owner, pods)
        if stands:
            return obstacle_in(f"{kind} {name}", event.get("message", ""))
    return None


def _still_missing(kind: str, reason: str, owner: Owner, pods: Sequence[Pod]) -> bool:
    """Whether the pods that a failed creation would have led to have yet to appear."""
    roles = [pod.role for pod in pods]
    if reason == "FailedToCreateRayCluster":
        return not roles
    heads = 1 if isinstance(owner.resource, CILDataset) else 0
    if heads and kind in (RAY_JOB.kind, "Job"):
        return Role.SUBMITTER not in roles
    return len(roles) < heads + owner.resource.spec.workers.replicas


def _last_seen(event: Manifest) -> str:
    repeated = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return str(repeated or event["metadata"]["creationTimestamp"])
