"""Follows the attempt under way: whether it has ended, and the real cause if it has.

The upstream controllers' own deadlines, retries and success signals are not relied on.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from cil_operator.decisions.facts import Facts, Pod, because
from cil_operator.owner import Role
from cil_operator.settings import Timing
from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import Reason
from cil_runtime.api.status import Attempt, Cause, Status, StatusReason
from cil_runtime.messages.report import Report
from cil_runtime.status.progress import success_in

DISRUPTIONS = {StatusReason.EVICTED, StatusReason.POD_DELETED, StatusReason.CHILD_DELETED}
"""Endings that are not the workload's fault, and use up no retry."""
_INCURABLE = {reason for reason in Reason if not reason.retryable}
# As many as KubeRay allows by default.
_SUBMITTER_CRASHES = 3


class Ending(NamedTuple):
    """Why an attempt is over."""

    cause: Cause
    final: bool = False
    """No other attempt would help."""


def current_report(seen: Facts, attempt: Attempt) -> Report | None:
    report = seen.report
    if report is None or report.heartbeat.isoformat() == attempt.ignored_heartbeat:
        return None
    return report


def seconds_active(status: Status, now: datetime) -> int:
    """The time that counts against the total deadline."""
    attempt, earlier = status.latest_attempt, status.active_seconds or 0
    if attempt is None or attempt.ended_at or attempt.admitted_at is None:
        return earlier
    return earlier + max(int((now - attempt.admitted_at).total_seconds()), 0)


def own_pods(seen: Facts, status: Status) -> list[Pod]:
    return [pod for pod in seen.pods if pod.attempt == str(status.attempts)]


def obstacle(seen: Facts, status: Status) -> Cause | None:
    """Why the attempt's pods aren't all running, if anything says."""
    return _first(pod.obstacle for pod in own_pods(seen, status)) or seen.warning


def track(seen: Facts, status: Status, attempt: Attempt, now: datetime) -> Status:
    """Bring the attempt's clocks up to date."""
    if attempt.preempted:
        # Whatever its last pods said as they went is not a failure.
        attempt = _ignoring_report(seen, attempt)
    # A queue may admit it again before those pods have stopped.
    leaving = attempt.preempted and any(pod.is_leaving(now) for pod in own_pods(seen, status))
    if leaving or (seen.child and seen.child.queued):
        stopped = ("admitted_at", "progressed_at", "progress_mark", "pods_digest", "troubled_at")
        ran = attempt.preempted or attempt.admitted_at or seen.report
        waiting = attempt.model_copy(update=dict.fromkeys(stopped, None))
        waiting = waiting.model_copy(update={"preempted": True if ran else None})
        spent = seconds_active(status, now)
        changed = {"latest_attempt": _ignoring_report(seen, waiting), "active_seconds": spent}
        return status.model_copy(update=changed)
    if _is_gated(seen, status, attempt):
        waiting = attempt.model_copy(
            update=dict.fromkeys(("admitted_at", "preempted", "troubled_at"))
        )
        spent = seconds_active(status, now)
        return status.model_copy(update={"latest_attempt": waiting, "active_seconds": spent})
    changes: dict[str, object] = {"admitted_at": attempt.admitted_at or now, "preempted": None}
    if report := current_report(seen, attempt):
        # The workload's clock may differ from the operator's, so its times serve only as marks.
        mark = report.progressed_at.isoformat()
        if mark != attempt.progress_mark:
            changes |= {"progress_mark": mark, "progressed_at": now}
        changes["pods_digest"] = attempt.pods_digest or _digest(own_pods(seen, status))
    attempt = attempt.model_copy(update=changes)
    troubled_at = (attempt.troubled_at or now) if _failure(seen, status, attempt, now) else None
    attempt = attempt.model_copy(update={"troubled_at": troubled_at})
    return status.model_copy(update={"latest_attempt": attempt})


def _is_gated(seen: Facts, status: Status, attempt: Attempt) -> bool:
    """The work has yet to start, nothing has failed, and a pod waits at a scheduling gate."""
    pods = own_pods(seen, status)
    started = attempt.progressed_at or current_report(seen, attempt)
    ended = seen.child and seen.child.ending
    lost = any(pod.essential and (pod.crash or pod.eviction or pod.deleted_at) for pod in pods)
    return any(pod.gates for pod in pods) and not (started or ended or lost)


def _ignoring_report(seen: Facts, attempt: Attempt) -> Attempt:
    leftover = seen.report and seen.report.heartbeat.isoformat()
    return attempt.model_copy(update={"ignored_heartbeat": leftover})


def judge(
    seen: Facts, status: Status, attempt: Attempt, now: datetime, timing: Timing
) -> Ending | None:
    """How a tracked attempt ends, or None if it goes on."""
    owner, spec = seen.owner, seen.owner.resource.spec
    if success := success_in(owner.resource.kind, seen.report):
        return Ending(success, final=True)
    if spec.suspend:
        return Ending(because(StatusReason.SUSPENDED, "spec.suspend is set."))
    # The generation is checked too, since a later release may hash the same spec differently.
    if owner.generation != attempt.generation and owner.spec_digest != attempt.spec_digest:
        return Ending(because(StatusReason.SPEC_CHANGED, "The spec was edited."))
    if seen.child is None or seen.child.deleting:
        message = f"{owner.child_kind(attempt)} {attempt.child} was deleted."
        return Ending(because(StatusReason.CHILD_DELETED, message))
    if attempt.admitted_at is None:
        return None
    if failure := _failure(seen, status, attempt, now):
        if failure.reason in _INCURABLE:
            return Ending(failure, final=True)
        certain = failure.reason in (*DISRUPTIONS, StatusReason.OUT_OF_MEMORY)
        settled = now >= (attempt.troubled_at or now) + timedelta(seconds=timing.settle_seconds)
        return Ending(failure) if certain or settled else None
    overdue = _overdue(seen, status, attempt, now)
    return Ending(overdue, final=True) if overdue else None


def _failure(seen: Facts, status: Status, attempt: Attempt, now: datetime) -> Cause | None:
    """The likeliest cause of a failure, or None if nothing has failed.

    One pod's death makes the others fail too, so causes come before their symptoms here.
    """
    report, pods = current_report(seen, attempt), own_pods(seen, status)
    error = because(report.error.reason, report.error.message) if report and report.error else None
    ending = seen.child.ending if seen.child else None
    worker_lost = error is not None and error.reason == Reason.WORKER_LOST
    suspects = [pod for pod in pods if pod.essential or (worker_lost and pod.role == Role.WORKER)]
    crashed = _in_order_of_blame([pod for pod in suspects if pod.crash], now)
    crashes = [pod.crash for pod in crashed if pod.crash]
    # A TrainJob's other pods may have been deleted already.
    had_peers = len(suspects) > 1 or (
        any(pod.role == Role.RANK for pod in crashed)
        and seen.owner.resource.spec.workers.replicas > 1
    )
    if error and error.reason == Reason.UNEXPECTED_ERROR and crashed and had_peers:
        # A rank that has merely lost its peer reports this too.
        message = f"Pod {crashed[0].name} was the first to fail. Reported: {error.message}"
        error = because(Reason.UNEXPECTED_ERROR, message)
    return _first(
        [
            *(cause for cause in (error, ending) if cause and cause.reason in _INCURABLE),
            *(pod.eviction for pod in suspects),
            *(crash for crash in crashes if crash.reason == StatusReason.OUT_OF_MEMORY),
            _removal(seen, attempt, pods),
            # A signal is what the survivors get when something else has died.
            error if error and error.reason != Reason.INTERRUPTED else None,
            *(crash for crash in crashes if _pods_are_evidence(seen)),
            error,
            ending,
            _submission(attempt, pods),
            _stall(seen, status, attempt, now),
        ]
    )


def _in_order_of_blame(crashed: list[Pod], now: datetime) -> list[Pod]:
    """The first to exit comes first, and those that were told to stop come last."""
    return sorted(crashed, key=lambda pod: (pod.deleted_at is not None, pod.exited_at or now))


def _pods_are_evidence(seen: Facts) -> bool:
    return not (seen.child and seen.child.shutting_down)


def _removal(seen: Facts, attempt: Attempt, pods: list[Pod]) -> Cause | None:
    child = seen.child
    if not _pods_are_evidence(seen) or (child and child.deletes_survivors and _own_crashes(pods)):
        return None
    if leaving := [(pod.deleted_at, pod.name) for pod in pods if pod.essential and pod.deleted_at]:
        return because(StatusReason.POD_DELETED, f"Pod {min(leaving)[1]} was deleted.")
    # A pod that had failed by itself would still be there.
    vanished = child and child.lost_a_pod
    if vanished or (attempt.pods_digest and attempt.pods_digest != _digest(pods)):
        return because(StatusReason.POD_DELETED, "A pod was evicted or deleted.")
    return None


def _submission(attempt: Attempt, pods: list[Pod]) -> Cause | None:
    """Once the driver runs, the submitter only follows its log, and the work needs it no more."""
    crashes = _own_crashes(pod for pod in pods if pod.role == Role.SUBMITTER)
    if attempt.progressed_at or len(crashes) < _SUBMITTER_CRASHES:
        return None
    message = f"The job could not be submitted to Ray. {crashes[-1].message}"
    return because(StatusReason(crashes[-1].reason), message)


def _own_crashes(pods: Iterable[Pod]) -> list[Cause]:
    """Without the exits of pods that were told to stop."""
    return [pod.crash for pod in pods if pod.crash and not (pod.eviction or pod.deleted_at)]


def _stall(seen: Facts, status: Status, attempt: Attempt, now: datetime) -> Cause | None:
    limit = seen.owner.resource.spec.deadlines.stall_seconds
    if attempt.progressed_at is None or now < attempt.progressed_at + timedelta(seconds=limit):
        return None
    pods = [pod for pod in own_pods(seen, status) if pod.role != Role.SUBMITTER]
    hint = _first(pod.crash or pod.obstacle for pod in pods)
    message = f"No progress for {limit} s (deadlines.stallSeconds). {hint.message if hint else ''}"
    return because(StatusReason.NO_PROGRESS, message.rstrip())


def _overdue(seen: Facts, status: Status, attempt: Attempt, now: datetime) -> Cause | None:
    deadlines = seen.owner.resource.spec.deadlines
    if deadlines.total_seconds and seconds_active(status, now) >= deadlines.total_seconds:
        message = f"Not finished within {deadlines.total_seconds} s (deadlines.totalSeconds)."
        return because(StatusReason.TOTAL_DEADLINE_EXCEEDED, message)
    due = (attempt.admitted_at or now) + timedelta(seconds=deadlines.startup_seconds)
    if attempt.progressed_at or now < due:
        return None
    late = f"Not started within {deadlines.startup_seconds} s (deadlines.startupSeconds)."
    if cause := _first(_own_crashes(own_pods(seen, status))) or obstacle(seen, status):
        return because(StatusReason(cause.reason), f"{late} {cause.message}")
    return because(StatusReason.STARTUP_DEADLINE_EXCEEDED, late)


def _digest(pods: list[Pod]) -> str | None:
    uids = sorted(pod.uid for pod in pods if pod.essential)
    return digest_of(uids) if uids else None


def _first(causes: Iterable[Cause | None]) -> Cause | None:
    return next(filter(None, causes), None)
