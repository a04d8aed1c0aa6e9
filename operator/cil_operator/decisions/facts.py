"""What decisions are made from, and how it is read out of Kubernetes objects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cil_operator.decisions.excerpts import excerpt
from cil_operator.owner import ATTEMPT_LABEL, ROLE_LABEL, WORKLOAD_CONTAINERS, Manifest, Owner, Role
from cil_runtime.api.errors import Reason
from cil_runtime.api.status import Attempt, Cause, Status, StatusReason
from cil_runtime.messages.report import Report

# A pod on a lost node stays Terminating for good. Writes to the store are conditional, so it does
# no harm even if it still runs.
_GIVEN_UP_AFTER = timedelta(minutes=5)
_MESSAGE_LENGTH = 2048
_IMAGE_TROUBLE = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_ROUTINE_WAITS = {None, "ContainerCreating", "PodInitializing"}
_MISSING_SECRET = re.compile(r"secret \".+\" not found|couldn't find key .+ in Secret")


def because(reason: Reason | StatusReason, message: str) -> Cause:
    """A cause whose message is bounded, since part of it may come from anywhere."""
    return Cause(reason=reason.value, message=message[:_MESSAGE_LENGTH])


def obstacle_in(subject: str, message: str) -> Cause:
    """What keeps a pod from starting, from the kubelet's or a controller's message."""
    missing = _MISSING_SECRET.search(message)
    reason = StatusReason.MISSING_SECRET if missing else StatusReason.POD_NOT_STARTING
    return because(reason, f"{subject}: {message}")


@dataclass(frozen=True)
class Child:
    """The job that runs an attempt, as its back end reads it."""

    name: str
    uid: str
    record: str | None = None
    """The attempt's record as it stood at creation, as JSON."""
    kind: str = ""
    created_at: datetime | None = None
    queued: bool = False
    """It is suspended, which only its queue can end."""
    deleting: bool = False
    has_finalizer: bool = False
    ending: Cause | None = None
    """Set once it has finished. It is never success: only a report can say that."""
    shutting_down: bool = False
    """Its controller is removing all its pods, so their fate says nothing of the cause."""
    deletes_survivors: bool = False
    """When one of its pods fails or goes, its controller deletes the others."""
    lost_a_pod: bool = False
    """Its controller says that it ended because a pod failed or went."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def attempt(self) -> Attempt:
        if self.record is None:
            return Attempt(child=self.name, backend=self.kind, spec_digest="unknown", generation=0)
        return Attempt.model_validate_json(self.record, extra="ignore")


@dataclass(frozen=True)
class Pod:
    """A pod of any attempt."""

    name: str
    uid: str
    attempt: str
    role: str
    awaits_sandbox: bool = False
    """The kubelet has yet to mount its volumes and set up its network."""
    finished: bool = False
    deleted_at: datetime | None = None
    exited_at: datetime | None = None
    gates: tuple[str, ...] = ()
    """Its scheduling gates, by which a queue holds a single pod back."""
    obstacle: Cause | None = None
    """Why it isn't starting."""
    eviction: Cause | None = None
    crash: Cause | None = None

    @classmethod
    def read(cls, body: Manifest) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        title, deleted_at = f"Pod {metadata['name']}", metadata.get("deletionTimestamp")
        conditions = {entry["type"]: entry for entry in status.get("conditions", [])}
        containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        sandbox = conditions.get("PodReadyToStartContainers", {}).get("status") == "True"
        begun = any(entry.get("state", {}).keys() - {"waiting"} for entry in containers)
        disruption, eviction = conditions.get("DisruptionTarget", {}), None
        if disruption.get("status") == "True":
            detail = f"{disruption.get('reason')}: {disruption.get('message')}"
            eviction = because(StatusReason.EVICTED, f"{title} was evicted. {detail}")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            attempt=metadata["labels"].get(ATTEMPT_LABEL, ""),
            role=metadata["labels"].get(ROLE_LABEL, ""),
            awaits_sandbox=not (sandbox or begun),
            finished=status.get("phase") in ("Succeeded", "Failed"),
            deleted_at=datetime.fromisoformat(deleted_at) if deleted_at else None,
            exited_at=_exit_time(containers),
            gates=tuple(gate["name"] for gate in body.get("spec", {}).get("schedulingGates", [])),
            obstacle=_obstacle(title, conditions.get("PodScheduled", {}), containers),
            eviction=eviction,
            crash=_crash(title, body.get("spec", {}), status),
        )

    @property
    def essential(self) -> bool:
        """The attempt can't go on without it. Ray replaces a worker and redoes its work."""
        return self.role in (Role.HEAD, Role.RANK)

    def is_leaving(self, now: datetime) -> bool:
        """It is being deleted, and is still worth waiting for."""
        return self.deleted_at is not None and now <= self.deleted_at + _GIVEN_UP_AFTER

    def holds_resources(self, now: datetime) -> bool:
        return not self.finished and (self.deleted_at is None or self.is_leaving(now))


def _exit_time(containers: list[Manifest]) -> datetime | None:
    own = [entry for entry in containers if entry["name"] in WORKLOAD_CONTAINERS]
    time = own and own[0].get("state", {}).get("terminated", {}).get("finishedAt")
    return datetime.fromisoformat(time) if time else None


def _obstacle(title: str, scheduled: Manifest, containers: list[Manifest]) -> Cause | None:
    if scheduled.get("reason") == "Unschedulable":
        return because(StatusReason.UNSCHEDULABLE, f"{title}: {scheduled.get('message')}")
    for container in containers:
        waiting = container.get("state", {}).get("waiting", {})
        message = waiting.get("message") or str(waiting.get("reason"))
        if waiting.get("reason") in _IMAGE_TROUBLE:
            image = container.get("image")
            return because(StatusReason.IMAGE_PULL_FAILED, f"{title} can't get {image}: {message}")
        if waiting.get("reason") not in _ROUTINE_WAITS:
            return obstacle_in(title, message)
    return None


def _crash(title: str, spec: Manifest, status: Manifest) -> Cause | None:
    # A sidecar, such as a service mesh's, may restart without harm.
    suspects = [c for c in status.get("containerStatuses", []) if c["name"] in WORKLOAD_CONTAINERS]
    if status.get("phase") == "Failed":
        suspects += status.get("initContainerStatuses", [])
    env = [entry for each in spec.get("containers", []) for entry in each.get("env", [])]
    for container in suspects:
        current = container.get("state", {}).get("terminated")
        earlier = container.get("lastState", {}).get("terminated")
        ended = current if current and current["exitCode"] else earlier
        own = container["name"] in WORKLOAD_CONTAINERS
        subject = title if own else f"{title}: {container['name']}"
        if ended and ended.get("reason") == "OOMKilled":
            return because(StatusReason.OUT_OF_MEMORY, f"{subject} ran out of memory.")
        if ended:
            parts = [f"{subject} exited with code {ended['exitCode']}.", status.get("message")]
            if log := excerpt(ended.get("message", ""), env):
                parts.append(f"Its last output:\n{log}")
            return because(StatusReason.POD_FAILED, " ".join(filter(None, parts)))
    if status.get("phase") == "Failed":
        detail = status.get("message") or "it never started"
        return because(StatusReason.POD_FAILED, f"{title} failed: {detail}")
    return None


@dataclass(frozen=True)
class Facts:
    """Everything that one decision needs."""

    owner: Owner
    status: Status
    child: Child | None = None
    """The child of the attempt in status."""
    new_child: Child | None = None
    """The next attempt's child, which exists but isn't in status yet."""
    pods: Sequence[Pod] = ()
    report: Report | None = None
    """Of the latest attempt, and read after the child and the pods, so it is never behind them."""
    report_deleted: bool = False
    """The ConfigMap that holds it is gone."""
    peer_reported: bool = False
    """It holds the last word of a rank other than 0."""
    warning: Cause | None = None
    """The latest warning Event about the attempt's objects that still holds."""
    queue_reason: str | None = None
    """Why Kueue holds the child or one of its pods."""
    blocker: Cause | None = None
    """What keeps another attempt from starting."""

    def after_start(self) -> Self:
        """The same, once the new child is the one in status."""
        return replace(self, child=self.new_child, new_child=None)
