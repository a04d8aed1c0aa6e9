"""A resource's status under `cil run`, in the shape that the operator gives it."""

from datetime import UTC, datetime

from cil_runtime.api.resources import CILDataset, Resource, dependencies
from cil_runtime.api.status import Cause, DatasetStatus, Phase, Status, StatusReason, TrainingStatus
from cil_runtime.messages.report import Report
from cil_runtime.status.conditions import with_phase
from cil_runtime.status.progress import success_in, with_report


def status_of(resource: Resource, report: Report | None) -> Status:
    """What the latest report amounts to. None means that no attempt was started."""
    status: Status = DatasetStatus() if isinstance(resource, CILDataset) else TrainingStatus()
    if report is None:
        phase, cause = _why_not_started(resource)
    else:
        phase, cause = _ending(resource, report)
        status = with_report(status, resource.kind, report)
        status = status.model_copy(update={"attempts": report.attempt, "outcome": cause})
    now = report.heartbeat if report else datetime.now(UTC)
    return with_phase(status, phase, cause, generation=1, now=now)


def _why_not_started(resource: Resource) -> tuple[Phase, Cause]:
    if resource.spec.suspend:
        return Phase.SUSPENDED, Cause(reason=StatusReason.SUSPENDED, message="spec.suspend is set.")
    reason = StatusReason.WAITING_FOR_DEPENDENCY if dependencies(resource) else StatusReason.QUEUED
    return Phase.PENDING, Cause(reason=reason, message="A resource before it has not finished.")


def _ending(resource: Resource, report: Report) -> tuple[Phase, Cause]:
    if success := success_in(resource.kind, report):
        return Phase.SUCCEEDED, success
    if report.error:
        return Phase.FAILED, Cause(reason=report.error.reason, message=report.error.message)
    return Phase.FAILED, Cause(reason=StatusReason.NO_RESULT, message="It reported no result.")
