"""Sums a resource up in a phase and its cause, and says which reasons are routine."""

from cil_operator.decisions.facts import Facts, because
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.status import Cause, Phase, StatusReason
from cil_runtime.loops.choice import describe_round

NEXT_ATTEMPT = because(StatusReason.STARTING, "Starting the next attempt.")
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


def finished_rounds(old: LoopStatus, new: LoopStatus) -> list[Cause]:
    """The Events of the latest new rounds. A loop that is applied again finds many at once."""
    rounds = (new.history or [])[len(old.history or []) :][-5:]
    return [because(ROUND_FINISHED, describe_round(each, new.best_round)) for each in rounds]


def summarise(seen: Facts) -> tuple[Phase, Cause]:
    status = seen.status
    if status.outcome:
        return Phase.SUCCEEDED if seen.succeeded else Phase.FAILED, status.outcome
    if seen.active:
        return _summarise_attempt(seen)
    if seen.owner.spec.suspend:
        return Phase.SUSPENDED, because(StatusReason.SUSPENDED, "spec.suspend is set.")
    if status.next_attempt_at and status.errors and seen.now < status.next_attempt_at:
        error, when = status.errors[-1], f"{status.next_attempt_at:%H:%M:%S} UTC"
        message = f"Attempt {error.attempt} ended; the next starts at {when}. {error.message}"
        return Phase.PENDING, Cause(reason=error.reason, message=message)
    if seen.child or any(pod.holds_resources(seen.now) for pod in seen.pods):
        message = f"Waiting for attempt {status.attempts} and its pods to go."
        return Phase.PENDING, because(StatusReason.RELEASING_PODS, message)
    return Phase.PENDING, seen.blocker or NEXT_ATTEMPT


def _summarise_attempt(seen: Facts) -> tuple[Phase, Cause]:
    attempt, title, obstacle = seen.attempt, f"Attempt {seen.status.attempts}", seen.obstacle
    child, gate = f"{seen.owner.child_kind(attempt)} {attempt.child}", None
    if pod := next((pod for pod in seen.own_pods if pod.gates), None):
        gates = ", ".join(pod.gates)
        gate = f"Pod {pod.name} waits at the scheduling gate {gates}. {seen.queue_reason}"
    if attempt.admitted_at is None:
        why = gate or f"{child} is in its queue. {seen.queue_reason}"
        return Phase.PENDING, because(StatusReason.QUEUED, f"{title}: {why}")
    if report := seen.current_report:
        # Ray works on with the workers that it has, while one that it asked for is held up.
        why = gate or (obstacle.message if obstacle else "")
        return Phase.RUNNING, because(StatusReason.WORKING, f"{title}: {report.stage}. {why}")
    if attempt.progressed_at:
        return Phase.RUNNING, because(StatusReason.WORKING, f"{title}: its report is unreadable.")
    state = "is starting" if seen.own_pods else "has no pods yet"
    return Phase.PENDING, obstacle or because(StatusReason.STARTING, f"{title}: {child} {state}.")
