"""How an attempt under way is described, and which reasons are routine."""

from cil_operator.decisions.attempts import current_report, obstacle, own_pods
from cil_operator.decisions.facts import Facts, because
from cil_runtime.api.status import Attempt, Cause, Phase, Status, StatusReason

ROUND_FINISHED = "RoundFinished"
ROUTINE = {
    ROUND_FINISHED,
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


def describe_attempt(seen: Facts, status: Status, attempt: Attempt) -> tuple[Phase, Cause]:
    """The phase of an attempt that goes on."""
    title = f"Attempt {status.attempts}"
    child = f"{seen.owner.child_kind(attempt)} {attempt.child}"
    if attempt.admitted_at is None:
        why = _gate(seen, status) or f"{child} is in its queue. {seen.queue_reason or ''}"
        return Phase.PENDING, because(StatusReason.QUEUED, f"{title}: {why}".rstrip())
    if report := current_report(seen, attempt):
        # Ray works on with the workers that it has, while one that it asked for is held up.
        stuck = obstacle(seen, status)
        why = _gate(seen, status) or (stuck.message if stuck else "")
        message = f"{title}: {report.stage}. {why}".rstrip()
        return Phase.RUNNING, because(StatusReason.WORKING, message)
    if attempt.progressed_at:
        return Phase.RUNNING, because(StatusReason.WORKING, f"{title}: its report is unreadable.")
    if cause := obstacle(seen, status):
        return Phase.PENDING, cause
    waiting = "is starting" if own_pods(seen, status) else "has no pods yet"
    return Phase.PENDING, because(StatusReason.STARTING, f"{title}: {child} {waiting}.")


def _gate(seen: Facts, status: Status) -> str | None:
    pod = next((pod for pod in own_pods(seen, status) if pod.gates), None)
    if pod is None:
        return None
    held = f"Pod {pod.name} waits at the scheduling gate {', '.join(pod.gates)}."
    return f"{held} {seen.queue_reason or ''}".rstrip()
