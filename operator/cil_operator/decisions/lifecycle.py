"""One resource's life over its attempts: retries, back-off, suspension, growth and release."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cil_operator.decisions.attempts import DISRUPTIONS, Ending, judge, seconds_active, track
from cil_operator.decisions.facts import Facts, because
from cil_operator.decisions.summary import describe_attempt
from cil_operator.settings import Timing
from cil_runtime.api.errors import Reason
from cil_runtime.api.resources import CILDataset
from cil_runtime.api.status import Attempt, AttemptError, Cause, Phase, Status, StatusReason
from cil_runtime.status.conditions import reason_of, with_phase
from cil_runtime.status.progress import with_report

_MAX_BACKOFF_SECONDS = 300
_ERRORS_KEPT = 6
_REQUESTED = {StatusReason.SUSPENDED, StatusReason.SPEC_CHANGED}


@dataclass(frozen=True)
class Resolution:
    """What to write, and what to do."""

    status: Status
    start: bool = False
    """Nothing stands in the way of another attempt but what `Facts.blocker` may yet say."""
    release: bool = False
    """Delete the child, once the status is written."""
    dependents_first: bool = False
    """Have what the child owns deleted before the child is."""
    clear_peer: bool = False
    """Remove the other ranks' report, before the status is written."""
    events: tuple[Cause, ...] = ()


def decide(seen: Facts, now: datetime, timing: Timing) -> Resolution:
    status = _reopen(seen, seen.status)
    events: list[Cause] = []
    if seen.new_child:
        number, begun = (status.attempts or 0) + 1, seen.new_child.attempt()
        changes = {"attempts": number, "latest_attempt": begun}
        status = status.model_copy(update=changes | {"next_attempt_at": None, "outcome": None})
        seen = seen.after_start()

    was_active = is_active(status)
    if was_active:
        status, ending = _follow(seen, status, now, timing)
        if ending and status.outcome is None:
            events.append(ending.cause)
    # A dataset may have grown while the attempt at its old size was finishing.
    if _has_grown(seen, status):
        status = _afresh(status)
    if seen.blocker and seen.blocker.reason == Reason.INVALID_SETTINGS:
        status = status.model_copy(update={"outcome": seen.blocker})

    phase, cause, may_start = _describe(seen, status, now)
    known = {reason_of(seen.status), *(event.reason for event in events)}
    if cause.reason not in known or (status.outcome and not seen.status.outcome):
        events.append(cause)
    return Resolution(
        status=with_phase(status, phase, cause, seen.owner.generation, now),
        # One attempt's end is written down before the next one is made.
        start=may_start and not was_active,
        release=_should_release(seen, status, now),
        # KubeRay keeps its finalizer while the RayCluster exists without its token's Secret, and
        # such a cluster has no pods. With pods, one on a lost node would keep the child for good.
        dependents_first=bool(seen.child and seen.child.has_finalizer and not seen.pods),
        # Rank 0 overwrites its own report when it starts again. Nothing overwrites theirs.
        clear_peer=seen.peer_reported and any(map(_is_preempted, (seen.status, status))),
        events=tuple(events),
    )


def is_active(status: Status) -> bool:
    return status.latest_attempt is not None and status.latest_attempt.ended_at is None


def _is_preempted(status: Status) -> bool:
    return is_active(status) and bool(_latest(status).preempted)


def _has_succeeded(status: Status) -> bool:
    return status.outcome is not None and status.outcome.reason == StatusReason.SUCCEEDED


def _afresh(status: Status) -> Status:
    """Open for another attempt, with all of `retries` and the total deadline to spend."""
    cleared = ["outcome", "retries_used", "active_seconds", "next_attempt_at"]
    if _has_succeeded(status):
        cleared += ["progress", "progress_ratio"]
    return status.model_copy(update=dict.fromkeys(cleared, None))


def _reopen(seen: Facts, status: Status) -> Status:
    """A new retry token reopens any resource, any edit a failed one, and growth a finished one."""
    token = seen.owner.retry_token
    if token is not None and token != status.retry_token:
        return _afresh(status).model_copy(update={"retry_token": token})
    edited = seen.owner.generation != status.observed_generation
    failed = status.outcome is not None and not _has_succeeded(status)
    return _afresh(status) if (edited and failed) or _has_grown(seen, status) else status


def _has_grown(seen: Facts, status: Status) -> bool:
    resource = seen.owner.resource
    if not (isinstance(resource, CILDataset) and status.latest_attempt and _has_succeeded(status)):
        return False
    return resource.spec.scenes_per_task != status.latest_attempt.scenes_per_task


def _follow(
    seen: Facts, status: Status, now: datetime, timing: Timing
) -> tuple[Status, Ending | None]:
    if seen.report:
        status = with_report(status, seen.owner.resource.kind, seen.report)
    status = track(seen, status, _latest(status), now)
    ending = judge(seen, status, _latest(status), now, timing)
    if ending is None:
        return status, None
    status = _count(seen, status, ending, now, timing)
    # Pods that are exiting by themselves get the time to, so that their logs remain.
    exiting = _has_succeeded(status) or _latest(status).troubled_at is not None
    linger = timedelta(seconds=timing.linger_seconds if exiting else 0)
    ended = _latest(status).model_copy(update={"ended_at": now, "release_at": now + linger})
    spent = seconds_active(status, now)
    return status.model_copy(update={"latest_attempt": ended, "active_seconds": spent}), ending


def _latest(status: Status) -> Attempt:
    assert status.latest_attempt is not None
    return status.latest_attempt


def _count(seen: Facts, status: Status, ending: Ending, now: datetime, timing: Timing) -> Status:
    """Record an attempt's ending, and settle whether another attempt follows, and when."""
    cause, used = ending.cause, status.retries_used or 0
    if cause.reason in _REQUESTED:
        return status
    if cause.reason == StatusReason.SUCCEEDED:
        return status.model_copy(update={"outcome": cause})

    error = AttemptError(**dict(cause), attempt=status.attempts or 0, time=now)
    first, *later = [*(status.errors or []), error]
    changes: dict[str, object] = {"errors": [first, *later[1 - _ERRORS_KEPT :]]}
    if cause.reason in DISRUPTIONS:
        changes["next_attempt_at"] = now + timedelta(seconds=timing.retry_backoff_seconds)
        return status.model_copy(update=changes)

    changes["failures"] = (status.failures or 0) + 1
    if ending.final:
        changes["outcome"] = cause
    elif used >= seen.owner.resource.spec.retries:
        message = f"Attempt {status.attempts} failed, and no retry is left. {cause.message}"
        changes["outcome"] = Cause(reason=cause.reason, message=message)
    else:
        backoff = min(timing.retry_backoff_seconds * 2**used, _MAX_BACKOFF_SECONDS)
        changes |= {"retries_used": used + 1, "next_attempt_at": now + timedelta(seconds=backoff)}
    return status.model_copy(update=changes)


def _describe(seen: Facts, status: Status, now: datetime) -> tuple[Phase, Cause, bool]:
    """The phase, its cause, and whether another attempt may start."""
    if status.outcome:
        return Phase.SUCCEEDED if _has_succeeded(status) else Phase.FAILED, status.outcome, False
    if is_active(status):
        return *describe_attempt(seen, status, _latest(status)), False
    if seen.owner.resource.spec.suspend:
        return Phase.SUSPENDED, because(StatusReason.SUSPENDED, "spec.suspend is set."), False
    if status.next_attempt_at and status.errors and now < status.next_attempt_at:
        error, when = status.errors[-1], f"{status.next_attempt_at:%H:%M:%S} UTC"
        message = f"Attempt {error.attempt} ended; the next starts at {when}. {error.message}"
        return Phase.PENDING, Cause(reason=error.reason, message=message), False
    if seen.child or any(pod.holds_resources(now) for pod in seen.pods):
        message = f"Waiting for attempt {status.attempts} and its pods to go."
        return Phase.PENDING, because(StatusReason.RELEASING_PODS, message), False
    if seen.blocker:
        return Phase.PENDING, seen.blocker, False
    return Phase.PENDING, because(StatusReason.STARTING, "Starting the next attempt."), True


def _should_release(seen: Facts, status: Status, now: datetime) -> bool:
    if seen.child is None or seen.child.deleting or is_active(status):
        return False
    if status.outcome is None:
        return True
    idle = seen.child.ending and not any(pod.holds_resources(now) for pod in seen.pods)
    return not idle and now >= (_latest(status).release_at or now)
