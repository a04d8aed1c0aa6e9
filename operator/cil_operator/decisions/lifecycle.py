"""One resource's life over its attempts: retries, back-off, suspension, growth and release."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from cil_operator.decisions.attempts import DISRUPTIONS, Ending, judge, track
from cil_operator.decisions.facts import Facts
from cil_operator.decisions.schedule import seconds_until_next_reconcile
from cil_operator.decisions.summary import NEXT_ATTEMPT, ROUTINE, finished_rounds, summarise
from cil_runtime.api.errors import Reason
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.status import AttemptError, Cause, Status
from cil_runtime.loops.choice import share_done, why_finished
from cil_runtime.loops.expansion import at_round
from cil_runtime.status.conditions import reason_of, with_phase
from cil_runtime.status.progress import with_report

_MAX_BACKOFF_SECONDS = 300
_ERRORS_KEPT = 6


class Resolution(NamedTuple):
    """What to write, and what to do."""

    status: Status
    events: list[Cause]
    start: bool
    """Nothing stands in the way of another attempt but what `Facts.blocker` may yet say."""
    release: bool
    """Delete the child, once the status is written."""
    wait: float
    """The seconds until the next reconcile, if no watch event comes first."""


def decide(seen: Facts) -> Resolution:
    old, seen = seen.status, replace(seen)
    _reopen(seen)
    if seen.new_child:
        seen.child = seen.new_child
        seen.update(attempts=(old.attempts or 0) + 1, latest_attempt=seen.child.attempt)
        seen.update(next_attempt_at=None, outcome=None)
    was_active = seen.active
    ending = _follow(seen) if was_active else None
    events = [ending.cause] if ending and seen.status.outcome is None else []
    if isinstance(old, LoopStatus) and isinstance(seen.status, LoopStatus):
        events[:0] = finished_rounds(old, seen.status)
    # A dataset may have grown while the attempt at its old size was finishing.
    if _has_grown(seen):
        _begin_afresh(seen)
    if seen.blocker and seen.blocker.reason == Reason.INVALID_SETTINGS:
        seen.update(outcome=seen.blocker)

    phase, cause = summarise(seen)
    known = {reason_of(old), *(event.reason for event in events)}
    if cause.reason not in known or (seen.status.outcome and not old.outcome):
        events.append(cause)
    seen.status = with_phase(seen.status, phase, cause, seen.owner.generation, seen.now)
    return Resolution(
        seen.status,
        events,
        # One attempt's end is written down before the next one is made.
        start=cause is NEXT_ATTEMPT and not was_active,
        release=_should_release(seen),
        wait=seconds_until_next_reconcile(seen),
    )


def _reopen(seen: Facts) -> None:
    """A new retry token reopens any resource, any edit a failed one, and growth a finished one."""
    status, token = seen.status, seen.owner.retry_token
    edited = seen.owner.generation != status.observed_generation
    if token not in (None, status.retry_token):
        _begin_afresh(seen)
        seen.update(retry_token=token)
    elif (edited and status.outcome and not seen.succeeded) or _has_grown(seen):
        _begin_afresh(seen)


def _has_grown(seen: Facts) -> bool:
    done = seen.status.latest_attempt if seen.succeeded else None
    owner, status = seen.owner, seen.status
    if done and isinstance(owner.resource, CILLoop) and isinstance(status, LoopStatus):
        edited = done.generation != owner.generation
        return edited and not why_finished(owner.resource.spec, status.history or [])
    return done is not None and done.scenes_per_task != owner.scenes_per_task


def _begin_afresh(seen: Facts) -> None:
    """Open for another attempt, with all of `retries` and the total deadline to spend."""
    if seen.succeeded:
        seen.update(progress=None, progress_ratio=None)
    seen.update(outcome=None, retries_used=None, active_seconds=None, next_attempt_at=None)
    seen.update(starting_seconds=None)


def _follow(seen: Facts) -> Ending | None:
    if seen.report:
        old, seen.status = (
            seen.status,
            with_report(seen.status, seen.owner.resource.kind, seen.report),
        )
        _follow_rounds(seen, old)
    track(seen)
    if ending := judge(seen):
        _count(seen, *ending)
        # Pods that are evicted whenever they start must not put the start-up deadline off.
        starting = seen.seconds_starting if ending.cause.reason in DISRUPTIONS else None
        seen.update(active_seconds=seen.seconds_active, starting_seconds=starting or None)
        # Pods that are exiting by themselves get the time to, so that their logs remain.
        linger = seen.timing.linger_seconds if seen.succeeded or seen.attempt.troubled_at else 0
        seen.update_attempt(ended_at=seen.now, release_at=seen.now + timedelta(seconds=linger))
    return ending


def _follow_rounds(seen: Facts, old: Status) -> None:
    """As in stages, each round of a loop has all of `retries` and of the total deadline."""
    loop, new = seen.owner.resource, seen.status
    if isinstance(loop, CILLoop) and isinstance(old, LoopStatus) and isinstance(new, LoopStatus):
        history = new.history or []
        number = len(history) + (not why_finished(loop.spec, history))
        seen.status = at_round(new, number, share_done(loop.spec, history))
        if len(history) > len(old.history or []):
            running = int(seen.seconds_since(seen.attempt.admitted_at))
            seen.update(retries_used=None, active_seconds=-running)


def _count(seen: Facts, cause: Cause, final: bool) -> None:
    """Record an attempt's ending, and settle whether another attempt follows, and when."""
    status, backoff = seen.status, seen.timing.retry_backoff_seconds
    if final:
        seen.update(outcome=cause)
    if cause.reason in ROUTINE:
        return
    error = AttemptError(**dict(cause), attempt=status.attempts or 0, time=seen.now)
    first, *later = [*(status.errors or []), error]
    seen.update(errors=[first, *later[1 - _ERRORS_KEPT :]])
    if cause.reason in DISRUPTIONS:
        seen.update(next_attempt_at=seen.now + timedelta(seconds=backoff))
        return
    seen.update(failures=(status.failures or 0) + 1)
    used = status.retries_used or 0
    if not final and used < seen.owner.spec.retries:
        wait = timedelta(seconds=min(backoff * 2**used, _MAX_BACKOFF_SECONDS))
        seen.update(retries_used=used + 1, next_attempt_at=seen.now + wait)
    elif not final:
        message = f"Attempt {status.attempts} failed, and no retry is left. {cause.message}"
        seen.update(outcome=Cause(reason=cause.reason, message=message))


def _should_release(seen: Facts) -> bool:
    if seen.child is None or seen.child.deleting or seen.active:
        return False
    if seen.status.outcome is None:
        return True
    idle = seen.child.ending and not any(pod.holds_resources(seen.now) for pod in seen.pods)
    return not idle and seen.seconds_since(seen.attempt.release_at) >= 0
