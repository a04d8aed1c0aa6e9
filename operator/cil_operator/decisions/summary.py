"""The part of status that people read: phase, conditions, progress and results."""

from datetime import datetime, timedelta

from cil_operator.decisions.attempts import current_report, obstacle, own_pods
from cil_operator.decisions.facts import Observation, because
from cil_operator.owner import RAY_JOB
from cil_runtime.api.report import Report
from cil_runtime.api.status import Attempt, Cause, Condition, Phase, Status, StatusReason

ROUTINE = {
    StatusReason.WAITING_FOR_DEPENDENCY,
    StatusReason.QUEUED,
    StatusReason.STARTING,
    StatusReason.WORKING,
    StatusReason.SUSPENDED,
    StatusReason.SPEC_CHANGED,
    StatusReason.RELEASING_PODS,
    StatusReason.SUCCEEDED,
}
"""The reasons that are no cause for a warning."""
# The stages around these, such as validating, count work of their own from zero.
_MAIN_STAGES = ("generating", "training")
_NEEDS_A_PERSON = {
    StatusReason.DEPENDENCY_FAILED,
    StatusReason.DEPENDENCY_CYCLE,
    StatusReason.NAME_CONFLICT,
    StatusReason.STALE_CRDS,
}


def with_report(seen: Observation, status: Status, report: Report) -> Status:
    """Take up a report's counters and results."""
    counters = dict(status.counters or {})
    for name, value in report.counters.items():
        counters[name] = max(value, counters.get(name, 0))
    result = report.dataset if seen.owner.child_kind == RAY_JOB else report.training
    left = seconds_left(report)
    changes = {
        "counters": counters or None,
        "gauges": (status.gauges or {}) | report.gauges or None,
        "time_left": None if left is None else _duration(left),
        **dict(result or {}),
    }
    if report.total and report.stage in _MAIN_STAGES:
        changes["progress"] = f"{min(100 * report.done // report.total, 100)}%"
    return status.model_copy(update=changes)


def seconds_left(report: Report | None) -> int | None:
    return report.seconds_left if report and report.stage in _MAIN_STAGES else None


def _duration(seconds: int) -> str:
    """Coarse, as kubectl shows an age."""
    for unit, size in (("d", timedelta(days=1)), ("h", timedelta(hours=1))):
        if seconds >= 2 * size.total_seconds():
            return f"{round(seconds / size.total_seconds())}{unit}"
    return f"{round(seconds / 60)}m" if seconds >= 120 else f"{seconds}s"


def describe_attempt(seen: Observation, status: Status, attempt: Attempt) -> tuple[Phase, Cause]:
    """The phase of an attempt that goes on."""
    title = f"Attempt {status.attempts}"
    child = f"{seen.owner.child_kind.kind} {attempt.child}"
    if attempt.admitted_at is None:
        return Phase.PENDING, because(StatusReason.QUEUED, f"{title}: {child} is in its queue.")
    if report := current_report(seen, attempt):
        return Phase.RUNNING, because(StatusReason.WORKING, f"{title}: {report.stage}.")
    if attempt.progressed_at:
        return Phase.RUNNING, because(StatusReason.WORKING, f"{title}: its report is unreadable.")
    if cause := obstacle(seen, status):
        return Phase.PENDING, cause
    waiting = "is starting" if own_pods(seen, status) else "has no pods yet"
    return Phase.PENDING, because(StatusReason.STARTING, f"{title}: {child} {waiting}.")


def with_phase(
    status: Status, phase: Phase, cause: Cause, generation: int, now: datetime
) -> Status:
    """Set the phase, and the conditions that it sums up."""
    stalled = phase is Phase.FAILED or cause.reason in _NEEDS_A_PERSON
    holds = {
        "Ready": phase is Phase.SUCCEEDED,
        "Reconciling": phase in (Phase.PENDING, Phase.RUNNING) and not stalled,
        "Stalled": stalled,
    }
    since = {(c.type, c.status == "True"): c.last_transition_time for c in status.conditions or []}
    conditions = [
        Condition(
            type=name,
            status="True" if value else "False",
            reason=cause.reason,
            message=cause.message if value or name == "Ready" else "",
            last_transition_time=since.get((name, value), now),
            observed_generation=generation,
        )
        for name, value in holds.items()
    ]
    return status.model_copy(
        update={
            "phase": phase,
            "conditions": conditions,
            "observed_generation": generation,
            "attempts": status.attempts or 0,
            "progress": "100%" if phase is Phase.SUCCEEDED else status.progress,
            "time_left": status.time_left if phase is Phase.RUNNING else None,
        }
    )


def reason_of(status: Status) -> str | None:
    return status.conditions[0].reason if status.conditions else None
