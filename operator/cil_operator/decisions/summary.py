"""How an attempt under way is described, and which reasons are routine."""

from cil_operator.decisions.attempts import current_report, obstacle, own_pods
from cil_operator.decisions.facts import Observation, because
from cil_runtime.api.status import Attempt, Cause, Phase, Status, StatusReason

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
