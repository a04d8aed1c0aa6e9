"""A resource's status under `cil run`, in the shape that the operator gives it."""

from datetime import UTC, datetime
from typing import Any

from cil_runtime.api.report import Report
from cil_runtime.api.resources import CILDataset, Resource
from cil_runtime.api.status import Condition, DatasetStatus, Phase, TrainingStatus


def status_of(resource: Resource, report: Report | None) -> DatasetStatus | TrainingStatus:
    """What the latest report amounts to. None means that no attempt was started."""
    if report is None:
        phase = Phase.SUSPENDED if resource.spec.suspend else Phase.PENDING
    else:
        phase = Phase.SUCCEEDED if report.finished else Phase.FAILED
    error = report.error if report else None
    ready = Condition(
        type="Ready",
        status="True" if phase is Phase.SUCCEEDED else "False",
        reason=error.reason if error else phase,
        message=error.message if error else "",
        last_transition_time=report.heartbeat if report else datetime.now(UTC),
    )
    conditions = [ready]
    if phase is Phase.FAILED:
        conditions.append(ready.model_copy(update={"type": "Stalled", "status": "True"}))
    fields: dict[str, Any] = {"phase": phase, "conditions": conditions, "attempts": 0}
    if report:
        fields |= dict(report.dataset or report.training or {})
        fields |= {"attempts": report.attempt, "counters": report.counters, "gauges": report.gauges}
    kind = DatasetStatus if isinstance(resource, CILDataset) else TrainingStatus
    return kind(**fields, observed_generation=1)
