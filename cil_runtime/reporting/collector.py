"""Turns resources' counters and gauges into Prometheus metrics at scrape time.

Nothing is kept between scrapes, so a deleted resource's series go with it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cil_runtime.messages.metrics import CHECKPOINT_AGE, COUNTERS, GAUGES


class Readings(NamedTuple):
    """One resource's metrics, keyed as in `messages.metrics`."""

    namespace: str
    name: str
    counters: Mapping[str, float]
    gauges: Mapping[str, float]
    kind: str = ""
    """Tells apart resources of one name. To Prometheus, an empty label is none."""


class WorkloadCollector(Collector):
    """Exports whatever `source` returns, labelled by `kind`, `namespace` and `name`."""

    def __init__(self, source: Callable[[], Iterable[Readings]]) -> None:
        self._source = source

    def collect(self) -> Iterator[Metric]:
        resources = [
            ([each.kind, each.namespace, each.name], _values(each)) for each in self._source()
        ]
        for family in (*COUNTERS, *GAUGES, CHECKPOINT_AGE):
            kind = CounterMetricFamily if family in COUNTERS else GaugeMetricFamily
            labels = ["kind", "namespace", "name", *filter(None, [family.label])]
            metric = kind(f"cil_{family.name}", family.help, labels=labels)
            for resource, values in resources:
                for key in filter(values.__contains__, family.keys):
                    metric.add_metric([*resource, *key.split(".")[1:]], values[key])
            yield metric


def _values(resource: Readings) -> dict[str, float]:
    values = {**resource.counters, **resource.gauges}
    if (written := values.get("training_checkpoint_timestamp_seconds")) is not None:
        # The timestamp comes from another node, whose clock may be ahead.
        values[CHECKPOINT_AGE.name] = max(time.time() - written, 0.0)
    return values
