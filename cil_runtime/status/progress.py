"""What a status takes from a report, the same on a cluster and under `cil run`."""

from collections.abc import Iterable, Mapping

from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.messages.metrics import COUNTERS_BY_KIND, DATASET_GAUGES, TRAINING_GAUGES, Family
from cil_runtime.messages.report import Report
from cil_runtime.status.conditions import StatusT

# The stages around these, such as validating, count work of their own from zero.
_MAIN_STAGES = ("generating", "importing", "training")
_GAUGES_BY_KIND = {
    "CILDataset": DATASET_GAUGES,
    "CILTrainingRun": TRAINING_GAUGES,
    "CILLoop": TRAINING_GAUGES,
}


def with_report(status: StatusT, kind: str, report: Report) -> StatusT:
    """Take up a report's progress, metrics and results.

    Only those of `kind`, since a report may say anything.
    """
    counters = dict(status.counters or {})
    for name, value in _only(COUNTERS_BY_KIND[kind], report.counters).items():
        counters[name] = max(value, counters.get(name, 0))
    result = {"CILDataset": report.dataset, "CILLoop": report.loop}.get(kind, report.training)
    left = seconds_left(report)
    changes = {
        "counters": counters or None,
        "gauges": (status.gauges or {}) | _only(_GAUGES_BY_KIND[kind], report.gauges) or None,
        "time_left": None if left is None else _duration(left),
        **dict(result or {}),
    }
    if report.total and report.stage in _MAIN_STAGES:
        done = min(report.done, report.total)
        changes["progress"] = f"{100 * done // report.total}%"
        changes["progress_ratio"] = done / report.total
    return status.model_copy(update=changes)


def success_in(kind: str, report: Report | None) -> Cause | None:
    """Success is a finished report that names what was stored, and nothing less."""
    if report is None or not report.finished:
        return None
    dataset, run, loop = report.dataset, report.training, report.loop
    if kind == "CILDataset" and dataset and dataset.scenes and dataset.content_digest:
        message = f"Stored {dataset.scenes} scenes in {dataset.shards} shards."
    elif kind == "CILTrainingRun" and run and run.policy_uri and run.weights_digest:
        message = f"The policy is at {run.policy_uri}"
    elif kind == "CILLoop" and loop and loop.policy_uri and loop.weights_digest:
        message = f"The best policy, of round {loop.best_round}, is at {loop.policy_uri}"
    else:
        return None
    return Cause(reason=StatusReason.SUCCEEDED.value, message=message)


def seconds_left(report: Report | None) -> int | None:
    return report.seconds_left if report and report.stage in _MAIN_STAGES else None


def _only(families: Iterable[Family], values: Mapping[str, float]) -> dict[str, float]:
    return {key: values[key] for family in families for key in family.keys if key in values}


def _duration(seconds: int) -> str:
    """Coarse, as kubectl shows an age."""
    for unit, size in (("d", 24 * 3600), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size)}{unit}"
    return f"{seconds}s"
