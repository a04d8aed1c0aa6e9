"""The tables of docs/metrics.md, read off the operator's own registry."""

import re
from datetime import UTC, datetime

from prometheus_client import Metric

from cil_operator.fleet import Entry, Fleet
from cil_operator.metrics import Metrics
from cil_operator.owner import Address
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Attempt, Condition, Phase, Status
from cil_runtime.messages.metrics import COUNTER_KEYS, GAUGE_KEYS

# The page describes these once, above the tables.
_OF_EVERY_RESOURCE = ("kind", "namespace", "name")


def with_metric_tables(page: str) -> str:
    """Fill each `<!-- metrics: PREFIX -->` ... `<!-- end -->` block. No metric may be left out."""
    unlisted = {metric.name: metric for metric in _every_metric()}

    def table(match: re.Match[str]) -> str:
        names = [name for name in unlisted if name.startswith(match[1])]
        rows = "".join(_row(unlisted.pop(name)) for name in names)
        header = "| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n"
        return f"<!-- metrics: {match[1]} -->\n{header}{rows}<!-- end -->"

    page = re.sub(r"<!-- metrics: (\w+) -->.*?<!-- end -->", table, page, flags=re.DOTALL)
    if unlisted:
        raise ValueError(f"docs/metrics.md has no table for {', '.join(unlisted)}")
    return page


def _every_metric() -> list[Metric]:
    """Labels show only on samples, so this collects a resource that has every series."""
    now = datetime.now(UTC)
    status = Status(
        phase=Phase.RUNNING,
        conditions=[Condition(type="Ready", status="False", reason="-", last_transition_time=now)],
        latest_attempt=Attempt(child="", spec_digest="", generation=1, progressed_at=now),
        counters=dict.fromkeys(COUNTER_KEYS, 0),
        gauges=dict.fromkeys(GAUGE_KEYS, 0),
    )
    fleet = Fleet()
    fleet[Address("", Key("CILDataset", ""))] = Entry(status, [], seconds_left=0)
    return [m for m in Metrics(fleet).registry.collect() if m.name.startswith("cil_")]


def _row(metric: Metric) -> str:
    name = metric.name + ("_total" if metric.type == "counter" else "")
    labels = []
    for label in metric.samples[0].labels:
        if label in ("phase", "reason") or (label == "kind" and "operator" in name):
            labels.append(f"`{label}`")
        elif label not in (*_OF_EVERY_RESOURCE, "le"):
            values = ", ".join(sample.labels[label] for sample in metric.samples)
            labels.append(f"`{label}`: {values}")
    return f"| `{name}` | {metric.type} | {', '.join(labels)} | {metric.documentation} |\n"
