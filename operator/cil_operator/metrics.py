"""What `/metrics` serves: the operator's own work, each resource's state, and its workload's."""

import time
from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil_operator.fleet import Entry, Fleet
from cil_runtime.api.resources import ALL_KINDS
from cil_runtime.api.status import Phase
from cil_runtime.reporting.collector import Readings, WorkloadCollector
from cil_runtime.status.conditions import reason_of

_LABELS = ["kind", "namespace", "name"]
_RESOURCE_GAUGES = {
    "attempts": "Attempts started.",
    "failures": "Attempts that failed. Evictions, preemptions, suspensions and edits don't count.",
    "progress_ratio": "The share of the work that is done.",
    "progress_age_seconds": "Time since the running workload last made progress.",
    "remaining_seconds": "The running workload's estimate of its time left.",
}


class Metrics:
    """A registry with every family. The operator's own counters never name a resource."""

    def __init__(self, fleet: Fleet) -> None:
        self.registry = registry = CollectorRegistry()
        self.reconciles = self._by_kind("reconciles", "Reconciles of a resource.")
        self.errors = self._by_kind("reconcile_errors", "Reconciles that ended in an error.")
        self.status_writes = self._by_kind("status_writes", "Statuses written.")
        self.duration = Histogram(
            "cil_operator_reconcile_duration_seconds",
            "How long a reconcile took.",
            ["kind"],
            registry=registry,
        )
        for kind in ALL_KINDS:
            self.duration.labels(kind)
        self.queue_depth = Gauge(
            "cil_operator_queue_depth", "Resources waiting to be reconciled.", registry=registry
        )
        self.crds_stale = Gauge(
            "cil_operator_crds_stale",
            "1 if the installed CRDs are missing or older than the operator.",
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(_FleetCollector(fleet))
        registry.register(WorkloadCollector(lambda: _readings(fleet)))

    def _by_kind(self, name: str, description: str) -> Counter:
        counter = Counter(f"cil_operator_{name}", description, ["kind"], registry=self.registry)
        for kind in ALL_KINDS:
            counter.labels(kind)
        return counter


def _readings(fleet: Fleet) -> Iterator[Readings]:
    for (namespace, key), entry in fleet.entries().items():
        yield Readings(namespace, key.name, entry.status.counters or {}, entry.status.gauges or {})


class _FleetCollector(Collector):
    """Assembled at scrape time, so that a deleted resource's series go with it."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[Metric]:
        entries = self._fleet.entries()
        totals = GaugeMetricFamily(
            "cil_operator_resources", "Resources in each phase.", labels=["kind", "phase"]
        )
        tally = Tally((address.key.kind, entry.status.phase) for address, entry in entries.items())
        for kind in ALL_KINDS:
            for phase in Phase:
                totals.add_metric([kind, phase], tally[kind, phase])
        phases = GaugeMetricFamily(
            "cil_resource_phase", "1 for the resource's phase, else 0.", labels=[*_LABELS, "phase"]
        )
        reasons = GaugeMetricFamily(
            "cil_resource_reason", "1 for the reason in its status.", labels=[*_LABELS, "reason"]
        )
        gauges = {
            name: GaugeMetricFamily(f"cil_resource_{name}", description, labels=_LABELS)
            for name, description in _RESOURCE_GAUGES.items()
        }
        for (namespace, key), entry in entries.items():
            labels = [key.kind, namespace, key.name]
            for phase in Phase:
                phases.add_metric([*labels, phase], entry.status.phase is phase)
            if reason := reason_of(entry.status):
                reasons.add_metric([*labels, reason], 1)
            for name, value in _gauge_values(entry):
                gauges[name].add_metric(labels, value)
        yield from (totals, phases, reasons, *gauges.values())


def _gauge_values(entry: Entry) -> Iterator[tuple[str, float]]:
    status = entry.status
    yield "attempts", status.attempts or 0
    yield "failures", status.failures or 0
    yield "progress_ratio", status.progress_ratio or 0
    if status.phase is Phase.RUNNING:
        if (attempt := status.latest_attempt) and attempt.progressed_at:
            yield "progress_age_seconds", time.time() - attempt.progressed_at.timestamp()
        if entry.seconds_left is not None:
            yield "remaining_seconds", entry.seconds_left
