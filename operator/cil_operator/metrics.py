"""What `/metrics` serves: the operator's own work, each resource's state, and its workload's."""

import time
from collections import Counter as Tally
from collections.abc import Iterator
from itertools import product
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil_operator.fleet import Entry, Fleet
from cil_runtime.api.resources import ALL_KINDS
from cil_runtime.api.status import Phase
from cil_runtime.reporting.collector import Readings, WorkloadCollector
from cil_runtime.status.conditions import reason_of

_Family = TypeVar("_Family", Counter, Histogram)
_RESOURCE_GAUGES = {
    "phase": "1 for the resource's phase, else 0.",
    "reason": "1 for the reason in its status.",
    "attempts": "Attempts started.",
    "failures": "Attempts that failed. Evictions, preemptions, suspensions and edits don't count.",
    "progress_ratio": "The share of the work that is done.",
    "progress_age_seconds": "Time since the running workload last made progress.",
    "remaining_seconds": "The running workload's estimate of its time left.",
}


class Metrics(Collector):
    """A registry with every family. The operator's own counters never name a resource."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self.registry = fleet, CollectorRegistry()
        self.reconciles = self._by_kind(Counter, "reconciles", "Reconciles of a resource.")
        self.errors = self._by_kind(
            Counter, "reconcile_errors", "Reconciles that ended in an error."
        )
        self.status_writes = self._by_kind(Counter, "status_writes", "Statuses written.")
        self.duration = self._by_kind(
            Histogram, "reconcile_duration_seconds", "How long a reconcile took."
        )
        self.queue_depth = self._gauge("queue_depth", "Resources waiting to be reconciled.")
        self.crds_stale = self._gauge(
            "crds_stale", "1 if the installed CRDs are missing or older than the operator."
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)
        self.registry.register(WorkloadCollector(self._readings))

    def collect(self) -> Iterator[Metric]:
        """Assembled at scrape time, so that a deleted resource's series go with it."""
        entries = self._fleet.copy()
        totals = GaugeMetricFamily("cil_operator_resources", "Resources in each phase.")
        tally = Tally((address.key.kind, entry.status.phase) for address, entry in entries.items())
        for kind, phase in product(ALL_KINDS, Phase):
            totals.add_sample(totals.name, {"kind": kind, "phase": phase}, tally[kind, phase])
        gauges = {
            name: GaugeMetricFamily(f"cil_resource_{name}", description)
            for name, description in _RESOURCE_GAUGES.items()
        }
        for (namespace, key), entry in entries.items():
            labels = {"kind": key.kind, "namespace": namespace, "name": key.name}
            for name, more, value in _gauge_values(entry):
                gauges[name].add_sample(gauges[name].name, labels | more, value)
        yield from (totals, *gauges.values())

    def _readings(self) -> Iterator[Readings]:
        for (namespace, key), (status, *_) in self._fleet.copy().items():
            yield Readings(
                namespace, key.name, status.counters or {}, status.gauges or {}, key.kind
            )

    def _by_kind(self, family: type[_Family], name: str, description: str) -> _Family:
        metric = family(f"cil_operator_{name}", description, ["kind"], registry=self.registry)
        for kind in ALL_KINDS:
            metric.labels(kind)
        return metric

    def _gauge(self, name: str, description: str) -> Gauge:
        return Gauge(f"cil_operator_{name}", description, registry=self.registry)


def _gauge_values(entry: Entry) -> Iterator[tuple[str, dict[str, str], float]]:
    """Each gauge's name, its further labels and its value."""
    status = entry.status
    for phase in Phase:
        yield "phase", {"phase": phase}, status.phase is phase
    if reason := reason_of(status):
        yield "reason", {"reason": reason}, 1
    for name in ("attempts", "failures", "progress_ratio"):
        yield name, {}, getattr(status, name) or 0
    if status.phase is Phase.RUNNING:
        if (attempt := status.latest_attempt) and attempt.progressed_at:
            yield "progress_age_seconds", {}, time.time() - attempt.progressed_at.timestamp()
        if entry.seconds_left is not None:
            yield "remaining_seconds", {}, entry.seconds_left
