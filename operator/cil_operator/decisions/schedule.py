"""When to reconcile a resource again."""

from cil_operator.decisions.facts import Facts
from cil_runtime.api.status import Phase, Status, StatusReason
from cil_runtime.messages.report import Report
from cil_runtime.status.conditions import reason_of

WARNINGS_AFTER_SECONDS = 15
"""Warning Events aren't watched. They are read once an attempt has been starting for this long."""
BURST_SECONDS = 0.5
"""A child, its pods and its report change in bursts, and one reconcile serves a whole burst."""
# A reconcile takes five requests. At this rate, every report of up to 15 workloads is read.
_PROGRESS_READS_PER_SECOND = 5
_SETTLED_SECONDS = 600
_ACTIVE_SECONDS = 60
# Kueue's Workloads aren't watched. They are read this long after a child is made, then each minute.
_QUEUE_READS_SECONDS = (3, 10, 30)
# No watch says that these are over.
_POLLED: dict[str | None, int] = {
    StatusReason.KUBERAY_NOT_INSTALLED: 10,
    StatusReason.TRAINING_OPERATOR_NOT_INSTALLED: 10,
    StatusReason.TRAINER_NOT_INSTALLED: 10,
    StatusReason.MISSING_SERVICE_ACCOUNT: 10,
    StatusReason.STALE_CRDS: 10,
    StatusReason.RELEASING_PODS: 10,
    StatusReason.CREATION_REFUSED: 30,
    StatusReason.STARTING: 0,
}


def seconds_until_report_is_read(report: Report | None, status: Status, running: int) -> float:
    """News is read at once. Mere progress waits the longer, the more resources are `running`."""
    progress = report is not None and not report.finished and report.error is None
    if progress and status.phase is Phase.RUNNING:
        return min(max(running / _PROGRESS_READS_PER_SECOND, BURST_SECONDS), _ACTIVE_SECONDS)
    return BURST_SECONDS


def seconds_until_next_reconcile(seen: Facts) -> float:
    status, attempt = seen.status, seen.status.latest_attempt
    if seen.active:
        waits, longest = _deadlines(seen), _ACTIVE_SECONDS
    else:
        moments = (status.next_attempt_at, attempt.release_at if attempt else None)
        waits = [-seen.seconds_since(moment) for moment in moments]
        polled = _POLLED.get(reason_of(status), _ACTIVE_SECONDS)
        longest = polled if status.phase is Phase.PENDING else _SETTLED_SECONDS
    return min([longest, *(wait for wait in waits if wait > 0)])


def _deadlines(seen: Facts) -> list[float]:
    """The seconds until each moment at which the attempt needs another look."""
    attempt, deadlines = seen.attempt, seen.owner.spec.deadlines
    if attempt.admitted_at is None:
        age = seen.seconds_since(seen.child.created_at if seen.child else None)
        return [seconds - age for seconds in _QUEUE_READS_SECONDS]
    waits: list[float] = [(deadlines.total_seconds or 0) - seen.seconds_active]
    if attempt.troubled_at:
        waits.append(seen.timing.settle_seconds - seen.seconds_since(attempt.troubled_at))
    if attempt.progressed_at:
        return [*waits, deadlines.stall_seconds - seen.seconds_since(attempt.progressed_at)]
    waits += [n * WARNINGS_AFTER_SECONDS - seen.seconds_since(attempt.admitted_at) for n in (1, 2)]
    return [*waits, deadlines.startup_seconds - seen.seconds_starting]
