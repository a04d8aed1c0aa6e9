"""A status's phase and kstatus conditions, the same on a cluster and under `cil run`."""

from datetime import datetime
from typing import TypeVar

from cil_runtime.api.status import Cause, Condition, Phase, Status, StatusReason

StatusT = TypeVar("StatusT", bound=Status)

_NEEDS_A_PERSON = {
    StatusReason.DEPENDENCY_FAILED,
    StatusReason.DEPENDENCY_CYCLE,
    StatusReason.NAME_CONFLICT,
    StatusReason.NOT_SERVED,
    StatusReason.STALE_CRDS,
}


def with_phase(
    status: StatusT, phase: Phase, cause: Cause, generation: int, now: datetime
) -> StatusT:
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
    complete = {"progress": "100%", "progress_ratio": 1.0} if phase is Phase.SUCCEEDED else {}
    return status.model_copy(
        update={
            "phase": phase,
            "conditions": conditions,
            "observed_generation": generation,
            "attempts": status.attempts or 0,
            "time_left": status.time_left if phase is Phase.RUNNING else None,
            **complete,
        }
    )


def reason_of(status: Status) -> str | None:
    return status.conditions[0].reason if status.conditions else None
