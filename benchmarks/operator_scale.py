"""The operator against a real API server: a burst of resources, one more, and then rest.

Needs etcd, kube-apiserver and helm on PATH. With CIL_TEST_UPSTREAM_CRDS set, the children are
checked against the real upstream CRDs. Times come from the API server's audit log.
"""

import argparse
import re
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from cil_runtime.messages.report import Report
from tests.harness.apiserver import api_server, eventually, upstream_crds
from tests.harness.control_plane import (
    EVERYWHERE,
    RESULTS,
    Operator,
    Workload,
    dataset,
    install_chart,
    training_run,
)

CHILD_CREATION = re.compile(
    r'/namespaces/([-\w]+)/(?:ray|pytorch)jobs\?[^"]*","verb":"create".*"stageTimestamp":"([^"]+)"'
)


class Bench:
    def __init__(self, api, operator):
        self.api, self.operator, self.workloads = api, operator, []

    def burst(self, count):
        """Seconds from applying the first resource until the last has its child."""
        namespace = self.api.create_namespace()
        manifests = [(dataset, training_run)[n % 2](f"r{n}") for n in range(count)]
        with (self.api.directory / "audit.log").open() as audit:
            audit.seek(0, 2)
            began, created, text = time.time(), [], ""
            self.workloads += [Workload(self.api, namespace, each) for each in manifests]
            while len(created) < count:
                time.sleep(0.2)
                lines, _, text = (text + audit.read()).rpartition("\n")
                created += [at for place, at in CHILD_CREATION.findall(lines) if place == namespace]
        return datetime.fromisoformat(max(created)).timestamp() - began

    def creation_milliseconds(self, kind):
        """The median in the first and in the last tenth of the latest burst."""
        place = {"resource": kind, "namespace": self.workloads[-1].namespace}
        spans = [
            datetime.fromisoformat(event["stageTimestamp"])
            - datetime.fromisoformat(event["requestReceivedTimestamp"])
            for event in self.operator.writes()
            if place.items() <= event["objectRef"].items()
        ]
        tenth = max(len(spans) // 10, 1)
        ends = (spans[:tenth], spans[-tenth:])
        return [1000 * statistics.median(span.total_seconds() for span in end) for end in ends]

    def wait_until_idle(self):
        """Until the queue is empty, and no status was written for two seconds."""
        writes = [None]

        def idle():
            writes.append(self.operator.metric("cil_operator_status_writes_total"))
            return writes[-1] == writes[-2] and not self.operator.metric("cil_operator_queue_depth")

        eventually(idle, timeout=600, interval=2)

    def finish_all(self):
        now = datetime.now(UTC)
        for workload in self.workloads:
            fields = {"attempt": 1, "heartbeat": now, "progressedAt": now, "finished": True}
            report = Report(**fields, **RESULTS[workload.kind]).model_dump_json()
            name = workload.status["latestAttempt"]["child"].removesuffix("-1")
            path = f"/api/v1/namespaces/{workload.namespace}/configmaps/{name}"
            self.api.call("PATCH", path, {"data": {"report": report}})

    def count_succeeded(self):
        return self.operator.metric("cil_operator_resources", phase="Succeeded")

    def peak_megabytes(self):
        status = Path(f"/proc/{self.operator.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def measure(bench, large):
    operator, small = bench.operator, large // 10
    bench.burst(4)
    seconds = []
    # The small burst is over in seconds, so one sample of it is too noisy to divide by.
    for count in (small, small, small, large):
        bench.wait_until_idle()
        seconds.append(bench.burst(count))
        print(f"{count} resources all have their child after {seconds[-1]:.1f} s", flush=True)
    print(f"ratio to the median small burst: {seconds[-1] / statistics.median(seconds[:-1]):.1f}")
    for kind in ("rayjobs", "rolebindings"):
        first, last = bench.creation_milliseconds(kind)
        print(f"the API server's time for one of its {kind}: {first:.0f} ms, rising to {last:.0f}")

    singles = [bench.burst(1) for _ in range(20)]
    print(f"one more: median {statistics.median(singles):.2f} s, worst {max(singles):.2f} s")

    total = len(bench.workloads)
    bench.wait_until_idle()
    bench.finish_all()
    eventually(lambda: bench.count_succeeded() == total, timeout=600, interval=2)
    bench.wait_until_idle()
    print(f"peak memory with {total} resources: {bench.peak_megabytes():.0f} MB")

    # A restart makes it reconcile every resource again.
    operator.kill()
    before = len(operator.writes())
    operator.start()
    eventually(lambda: bench.count_succeeded() == total, timeout=600, interval=2)
    bench.wait_until_idle()
    reconciles = operator.metric("cil_operator_reconciles_total")
    print(f"writes in {reconciles:.0f} settled reconciles: {len(operator.writes()) - before}")
    print(f"peak memory after that restart: {bench.peak_megabytes():.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resources", type=int, default=500)
    count = parser.parse_args().resources
    with tempfile.TemporaryDirectory() as directory, api_server(directory) as api:
        api.install_crds(upstream_crds())
        install_chart(api, EVERYWHERE)
        with Operator(api, lingerSeconds=0) as operator:
            measure(Bench(api, operator), count)


if __name__ == "__main__":
    main()
