"""What decisions are made from, and how it is read out of Kubernetes objects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from cil_operator.decisions.excerpts import excerpt
from cil_operator.owner import ATTEMPT_LABEL, ROLE_LABEL, WORKLOAD_CONTAINERS, Manifest, Owner, Role
from cil_operator.settings import Timing
from cil_runtime.api.status import Attempt, Cause, Status, StatusReason
from cil_runtime.messages.report import Report

# A pod on a lost node stays Terminating for good. Writes to the store are conditional, so it does
# no harm even if it still runs.
_GIVEN_UP_AFTER = timedelta(minutes=5)
_MESSAGE_LENGTH = 2048
_IMAGE_TROUBLE = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_ROUTINE_WAITS = {None, "ContainerCreating", "PodInitializing"}
# As `reporting.relay` words it.
_KILLED = re.compile(r"^Rank \d+ was killed by (?!SIGTERM)", re.MULTILINE)
_MISSING_SECRET = re.compile(r"secret \".+\" not found|couldn't find key .+ in Secret")


def because(reason: str, message: str) -> Cause:
    """A cause whose message is bounded, since part of it may come from anywhere."""
    return Cause(reason=str(reason), message=message[:_MESSAGE_LENGTH].rstrip())


def first(*causes: Cause | None) -> Cause | None:
    return next(filter(None, causes), None)


def no_result(child: str) -> Cause:
    return because(StatusReason.NO_RESULT, f"{child} says it succeeded, but reported no result.")


def obstacle_in(subject: str, message: str) -> Cause:
    """What keeps a pod from starting, from the kubelet's or a controller's message."""
    missing = _MISSING_SECRET.search(message)
    reason = StatusReason.MISSING_SECRET if missing else StatusReason.POD_NOT_STARTING
    return because(reason, f"{subject}: {message}")


def true_conditions(body: Manifest) -> dict[str, Manifest]:
    conditions = body.get("status", {}).get("conditions", [])
    return {entry["type"]: entry for entry in conditions if entry["status"] == "True"}


def time_of(stamp: str | None) -> datetime | None:
    return datetime.fromisoformat(stamp) if stamp else None


@dataclass(frozen=True)
class Child:
    """The job that runs an attempt."""

    kind: str
    name: str
    uid: str
    attempt: Attempt
    """The attempt's record as it stood at creation."""
    created_at: datetime | None = None
    queued: bool = False
    """It is suspended, which only its queue can end."""
    deleting: bool = False
    has_finalizer: bool = False
    ending: Cause | None = None
    """Set once it has finished. It is never success: only a report can say that."""
    lost_a_pod: bool = False
    """Its controller says that it ended because a pod failed or went."""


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
        metadata, spec, status = body["metadata"], body.get("spec", {}), body.get("status", {})
        title, holding, eviction = f"Pod {metadata['name']}", true_conditions(body), None
        containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        begun = any(entry.get("state", {}).keys() - {"waiting"} for entry in containers)
        own: Manifest = next((c for c in containers if c["name"] in WORKLOAD_CONTAINERS), {})
        if disruption := holding.get("DisruptionTarget"):
            detail = f"{disruption.get('reason')}: {disruption.get('message')}"
            eviction = because(StatusReason.EVICTED, f"{title} was evicted. {detail}")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            attempt=metadata["labels"].get(ATTEMPT_LABEL, ""),
            role=metadata["labels"].get(ROLE_LABEL, ""),
            awaits_sandbox=not (begun or "PodReadyToStartContainers" in holding),
            finished=status.get("phase") in ("Succeeded", "Failed"),
            deleted_at=time_of(metadata.get("deletionTimestamp")),
            exited_at=time_of(own.get("state", {}).get("terminated", {}).get("finishedAt")),
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates", [])),
            obstacle=_obstacle(title, status.get("conditions", []), containers),
            eviction=eviction,
            crash=_crash(title, status),
        )

    @property
    def essential(self) -> bool:
        """The attempt can't go on without it. Ray replaces a worker and redoes its work."""
        return self.role in (Role.HEAD, Role.RANK)

    @property
    def was_killed(self) -> bool:
        """A signal ended one of its ranks, and not because the pod was told to stop."""
        return bool(self.crash and _KILLED.search(self.crash.message)) and not self.deleted_at

    def is_leaving(self, now: datetime) -> bool:
        """It is being deleted, and is still worth waiting for."""
        return self.deleted_at is not None and now <= self.deleted_at + _GIVEN_UP_AFTER

    def holds_resources(self, now: datetime) -> bool:
        return not self.finished and (self.deleted_at is None or self.is_leaving(now))


def _obstacle(title: str, conditions: list[Manifest], containers: list[Manifest]) -> Cause | None:
    for condition in conditions:
        if condition.get("reason") == "Unschedulable":
            return because(StatusReason.UNSCHEDULABLE, f"{title}: {condition.get('message')}")
    for container in containers:
        waiting = container.get("state", {}).get("waiting", {})
        message = waiting.get("message") or str(waiting.get("reason"))
        if waiting.get("reason") in _IMAGE_TROUBLE:
            image = container.get("image")
            return because(StatusReason.IMAGE_PULL_FAILED, f"{title} can't get {image}: {message}")
        if waiting.get("reason") not in _ROUTINE_WAITS:
            return obstacle_in(title, message)
    return None


def _crash(title: str, status: Manifest) -> Cause | None:
    # A sidecar, such as a service mesh's, may restart without harm.
    suspects = [c for c in status.get("containerStatuses", []) if c["name"] in WORKLOAD_CONTAINERS]
    if status.get("phase") == "Failed":
        suspects += status.get("initContainerStatuses", [])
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
            if log := excerpt(ended.get("message", "")):
                parts.append(f"Its last output:\n{log}")
            return because(StatusReason.POD_FAILED, " ".join(filter(None, parts)))
    if status.get("phase") == "Failed":
        detail = status.get("message") or "it never started"
        return because(StatusReason.POD_FAILED, f"{title} failed: {detail}")
    return None


@dataclass
class Facts:
    """Everything that one decision needs. A decision works on a copy, and updates its status."""

    owner: Owner
    status: Status
    now: datetime
    timing: Timing
    child: Child | None = None
    """The child of the attempt in status."""
    new_child: Child | None = None
    """The next attempt's child, which exists but isn't in status yet."""
    pods: Sequence[Pod] = ()
    report: Report | None = None
    """Of the latest attempt, and read after the child and the pods, so it is never behind them."""
    warning: Cause | None = None
    """The latest warning Event about the attempt's objects that still holds."""
    queue_reason: str = ""
    """Why Kueue holds the child or one of its pods."""
    blocker: Cause | None = None
    """What keeps another attempt from starting."""

    def update(self, **changes: object) -> None:
        self.status = self.status.model_copy(update=changes)

    def update_attempt(self, **changes: object) -> None:
        self.update(latest_attempt=self.attempt.model_copy(update=changes))

    def seconds_since(self, moment: datetime | None) -> float:
        """0 for what hasn't happened."""
        return (self.now - moment).total_seconds() if moment else 0

    @property
    def attempt(self) -> Attempt:
        assert self.status.latest_attempt is not None
        return self.status.latest_attempt

    @property
    def active(self) -> bool:
        return self.status.latest_attempt is not None and self.attempt.ended_at is None

    @property
    def succeeded(self) -> bool:
        outcome = self.status.outcome
        return outcome is not None and outcome.reason == StatusReason.SUCCEEDED

    @property
    def seconds_active(self) -> int:
        """The time that counts against the total deadline, with the attempt under way."""
        running = max(int(self.seconds_since(self.attempt.admitted_at)), 0)
        return (self.status.active_seconds or 0) + running

    @property
    def seconds_starting(self) -> int:
        """The time that counts against the start-up deadline: all admissions since it last ran."""
        if self.attempt.progressed_at:
            return 0
        waited = max(int(self.seconds_since(self.attempt.admitted_at)), 0)
        return (self.status.starting_seconds or 0) + waited

    @property
    def own_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.attempt == str(self.status.attempts)]

    @property
    def current_report(self) -> Report | None:
        """The report, unless it was left over when a queue took the attempt back."""
        heartbeat = self.report and self.report.heartbeat.isoformat()
        return None if heartbeat == self.attempt.ignored_heartbeat else self.report

    @property
    def obstacle(self) -> Cause | None:
        """Why the attempt's pods aren't all running, if anything says."""
        return first(*(pod.obstacle for pod in self.own_pods), self.warning)
