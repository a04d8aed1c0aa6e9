"""Turns resources' counters and gauges into Prometheus metrics at scrape time.

Nothing is kept between scrapes, so a deleted resource's series go with it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil_runtime.messages.metrics import CHECKPOINT_AGE, COUNTERS, GAUGES, Family


class Readings(NamedTuple):
    """One resource's metrics, keyed as in `messages.metrics`."""

    namespace: str
    name: str
    counters: Mapping[str, float]
    gauges: Mapping[str, float]


class WorkloadCollector(Collector):
    """Exports whatever `source` returns, labelled by `namespace` and `name`."""

    def __init__(self, source: Callable[[], Iterable[Readings]]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        resources = list(self._source())
        for family in COUNTERS:
            yield _metric(CounterMetricFamily, family, [(r, r.counters) for r in resources])
        for family in GAUGES:
            yield _metric(GaugeMetricFamily, family, [(r, r.gauges) for r in resources])
        yield _metric(GaugeMetricFamily, CHECKPOINT_AGE, [(r, _age(r.gauges)) for r in resources])


def _age(gauges: Mapping[str, float]) -> dict[str, float]:
    written = gauges.get("training_checkpoint_timestamp_seconds")
    # The timestamp comes from another node, whose clock may be ahead.
    return {} if written is None else {CHECKPOINT_AGE.name: max(time.time() - written, 0.0)}


def _metric(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    family: Family,
    resources: list[tuple[Readings, Mapping[str, float]]],
) -> Metric:
    labels = ["namespace", "name", *filter(None, [family.label])]
    metric = kind(f"cil_{family.name}", family.help, labels=labels)
    for resource, values in resources:
        for key in family.keys:
            if key in values:
                own_label = key.split(".")[1:]
                metric.add_metric([resource.namespace, resource.name, *own_label], values[key])
    return metric
