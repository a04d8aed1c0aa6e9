"""When to reconcile a resource again."""

from datetime import datetime, timedelta

from cil_operator.decisions.attempts import seconds_active
from cil_operator.decisions.facts import Facts
from cil_operator.decisions.lifecycle import is_active
from cil_operator.settings import Timing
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
_POLLED = {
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


def seconds_until_next_reconcile(
    seen: Facts, status: Status, now: datetime, timing: Timing
) -> float:
    """If no watch event comes first. `status` is the one just decided."""
    attempt = status.latest_attempt
    moments = [status.next_attempt_at, attempt.release_at if attempt else None]
    if is_active(status):
        moments = _deadlines(seen, status, now, timing)
        wait = _ACTIVE_SECONDS
    elif status.phase is Phase.PENDING:
        wait = next((s for r, s in _POLLED.items() if r == reason_of(status)), _ACTIVE_SECONDS)
    else:
        wait = _SETTLED_SECONDS
    return min([wait, *((at - now).total_seconds() for at in moments if at and at > now)])


def _deadlines(seen: Facts, status: Status, now: datetime, timing: Timing) -> list[datetime | None]:
    attempt, deadlines = status.latest_attempt, seen.owner.resource.spec.deadlines
    if attempt is None or attempt.admitted_at is None:
        created = seen.child.created_at if seen.child else None
        return [(created or now) + timedelta(seconds=wait) for wait in _QUEUE_READS_SECONDS]
    spans = [
        (attempt.progressed_at, deadlines.stall_seconds),
        (attempt.troubled_at, timing.settle_seconds),
    ]
    if deadlines.total_seconds:
        spans.append((now, deadlines.total_seconds - seconds_active(status, now)))
    if attempt.progressed_at is None:
        waits = (WARNINGS_AFTER_SECONDS, 2 * WARNINGS_AFTER_SECONDS, deadlines.startup_seconds)
        spans += [(attempt.admitted_at, seconds) for seconds in waits]
    return [start and start + timedelta(seconds=seconds) for start, seconds in spans]
