"""Follows the attempt under way: whether it has ended, and the real cause if it has.

The upstream controllers' own deadlines, retries and success signals are not relied on.
"""

from collections.abc import Iterable
from typing import NamedTuple

from cil_operator.decisions.facts import Facts, Pod, because, first
from cil_operator.owner import RAY_JOB, TRAIN_JOB, Role
from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import Reason
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.status import Cause, StatusReason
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


def track(seen: Facts) -> None:
    """Bring the attempt's clocks up to date. They stand still while a queue holds it back."""
    attempt, now = seen.attempt, seen.now
    # A queue may admit it again before the pods that it preempted have stopped.
    leaving = attempt.preempted and any(pod.is_leaving(now) for pod in seen.own_pods)
    queued = leaving or (seen.child and seen.child.queued)
    if queued or attempt.preempted:
        # Whatever its last pods said as they went is not a failure.
        seen.update_attempt(ignored_heartbeat=seen.report and seen.report.heartbeat.isoformat())
    if queued or _is_gated(seen):
        ran = queued and (attempt.preempted or attempt.admitted_at or seen.report)
        starting = seen.seconds_starting or None
        seen.update(active_seconds=seen.seconds_active, starting_seconds=starting)
        seen.update_attempt(admitted_at=None, troubled_at=None, preempted=True if ran else None)
        seen.update_attempt(progressed_at=None, progress_mark=None, pods_digest=None)
        return
    seen.update_attempt(admitted_at=attempt.admitted_at or now, preempted=None)
    if report := seen.current_report:
        # The workload's clock may differ from the operator's, so its times serve only as marks.
        if (mark := report.progressed_at.isoformat()) != attempt.progress_mark:
            seen.update_attempt(progress_mark=mark, progressed_at=now)
        seen.update_attempt(pods_digest=attempt.pods_digest or _digest(seen.own_pods))
    seen.update_attempt(troubled_at=(attempt.troubled_at or now) if _failure(seen) else None)


def judge(seen: Facts) -> Ending | None:
    """How a tracked attempt ends, or None if it goes on."""
    owner, attempt = seen.owner, seen.attempt
    if success := success_in(owner.resource.kind, seen.report):
        return Ending(success, final=True)
    if isinstance(seen.status, LoopStatus) and seen.status.recipe_version:
        message = "The stored loop was begun in stages, and goes on in stages."
        return Ending(because(StatusReason.RELEASING_PODS, message))
    if owner.spec.suspend:
        return Ending(because(StatusReason.SUSPENDED, "spec.suspend is set."))
    # The generation is checked too, since a later release may hash the same spec differently.
    if owner.generation != attempt.generation and owner.spec_digest != attempt.spec_digest:
        return Ending(because(StatusReason.SPEC_CHANGED, "The spec was edited."))
    if seen.child is None or seen.child.deleting:
        message = f"{owner.child_kind(attempt)} {attempt.child} was deleted."
        return Ending(because(StatusReason.CHILD_DELETED, message))
    if attempt.admitted_at is None:
        return None
    if failure := _failure(seen):
        if failure.reason in _INCURABLE:
            return Ending(failure, final=True)
        certain = failure.reason in (*DISRUPTIONS, StatusReason.OUT_OF_MEMORY)
        settled = seen.seconds_since(attempt.troubled_at) >= seen.timing.settle_seconds
        return Ending(failure) if certain or settled else None
    overdue = _overdue(seen)
    return Ending(overdue, final=True) if overdue else None


def _is_gated(seen: Facts) -> bool:
    """The work has yet to start, nothing has failed, and a pod waits at a scheduling gate."""
    pods = seen.own_pods
    started = seen.attempt.progressed_at or seen.current_report
    ended = seen.child and seen.child.ending
    lost = any(pod.essential and (pod.crash or pod.eviction or pod.deleted_at) for pod in pods)
    return any(pod.gates for pod in pods) and not (started or ended or lost)


def _failure(seen: Facts) -> Cause | None:
    """The likeliest cause of a failure, or None if nothing has failed.

    One pod's death makes the others fail too, so causes come before their symptoms here.
    """
    report, child, pods = seen.current_report, seen.child, seen.own_pods
    error = because(report.error.reason, report.error.message) if report and report.error else None
    ending = child.ending if child else None
    worker_lost = error is not None and error.reason == Reason.WORKER_LOST
    suspects = [pod for pod in pods if pod.essential or (worker_lost and pod.role == Role.WORKER)]
    # The first to exit comes first, and those that were told to stop come last.
    suspects.sort(key=lambda pod: (pod.deleted_at is not None, pod.exited_at or seen.now))
    crashes = [pod.crash for pod in suspects if pod.crash]
    ranks = [pod for pod in suspects if pod.crash and pod.role == Role.RANK]
    had_peers = seen.owner.spec.workers.replicas > 1
    if error and error.reason == Reason.UNEXPECTED_ERROR and ranks and had_peers:
        # A rank that has merely lost its peer reports this too.
        message = f"Pod {ranks[0].name} was the first to fail. Reported: {error.message}"
        error = because(Reason.UNEXPECTED_ERROR, message)
    # Once a RayJob has ended KubeRay removes all its pods, so their fate says nothing of the cause.
    pods_are_evidence = not (child and ending and child.kind == RAY_JOB.kind)
    return first(
        *(cause for cause in (error, ending) if cause and cause.reason in _INCURABLE),
        *(pod.eviction for pod in suspects),
        *(crash for crash in crashes if crash.reason == StatusReason.OUT_OF_MEMORY),
        _removal(seen) if pods_are_evidence else None,
        *(pod.crash for pod in suspects if pod.was_killed),
        # SIGTERM is what the survivors get when something else has died.
        error if error and error.reason != Reason.INTERRUPTED else None,
        *(crashes if pods_are_evidence else ()),
        error,
        ending,
        _submission(seen),
        _stall(seen),
    )


def _removal(seen: Facts) -> Cause | None:
    child, pods, digest = seen.child, seen.own_pods, seen.attempt.pods_digest
    # When one pod of a TrainJob fails, its controller deletes the others.
    if child and child.kind == TRAIN_JOB.kind and _own_crashes(pods):
        return None
    if leaving := [(pod.deleted_at, pod.name) for pod in pods if pod.essential and pod.deleted_at]:
        return because(StatusReason.POD_DELETED, f"Pod {min(leaving)[1]} was deleted.")
    # A pod that had failed by itself would still be there.
    vanished = child and child.lost_a_pod and not _own_crashes(pods)
    if vanished or (digest and digest != _digest(pods)):
        return because(StatusReason.POD_DELETED, "A pod was evicted or deleted.")
    return None


def _submission(seen: Facts) -> Cause | None:
    """Once the driver runs, the submitter only follows its log, and the work needs it no more."""
    crashes = _own_crashes(pod for pod in seen.own_pods if pod.role == Role.SUBMITTER)
    if seen.attempt.progressed_at or len(crashes) < _SUBMITTER_CRASHES:
        return None
    return because(crashes[-1].reason, f"Ray's submitter kept failing. {crashes[-1].message}")


def _stall(seen: Facts) -> Cause | None:
    limit = seen.owner.spec.deadlines.stall_seconds
    if seen.seconds_since(seen.attempt.progressed_at) < limit:
        return None
    hint = first(*(p.crash or p.obstacle for p in seen.own_pods if p.role != Role.SUBMITTER))
    message = f"No progress for {limit} s (deadlines.stallSeconds). {hint.message if hint else ''}"
    return because(StatusReason.NO_PROGRESS, message)


def _overdue(seen: Facts) -> Cause | None:
    attempt, deadlines = seen.attempt, seen.owner.spec.deadlines
    if deadlines.total_seconds and seen.seconds_active >= deadlines.total_seconds:
        message = f"Not finished within {deadlines.total_seconds} s (deadlines.totalSeconds)."
        return because(StatusReason.TOTAL_DEADLINE_EXCEEDED, message)
    if attempt.progressed_at or seen.seconds_starting < deadlines.startup_seconds:
        return None
    late = f"Not started within {deadlines.startup_seconds} s (deadlines.startupSeconds)."
    if cause := first(*_own_crashes(seen.own_pods), seen.obstacle):
        return because(cause.reason, f"{late} {cause.message}")
    return because(StatusReason.STARTUP_DEADLINE_EXCEEDED, late)


def _own_crashes(pods: Iterable[Pod]) -> list[Cause]:
    """Without the exits of pods that were told to stop."""
    return [pod.crash for pod in pods if pod.crash and not (pod.eviction or pod.deleted_at)]


def _digest(pods: list[Pod]) -> str | None:
    uids = sorted(pod.uid for pod in pods if pod.essential)
    return digest_of(uids) if uids else None
