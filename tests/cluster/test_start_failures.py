"""Pods that a real scheduler and kubelet can't start."""

import pytest

from tests.harness.control_plane import dataset, training_run
from tests.harness.lab import until

pytestmark = pytest.mark.cluster


def test_the_cause_is_named_within_30_seconds_and_outlives_the_pods(lab):
    obstacles = {
        "ImagePullFailed": ({"pod": {"image": "localhost/absent:1"}}, "localhost/absent:1"),
        "MissingSecret": ({"storage": lab.storage("x", credentialsSecret="absent")}, "absent"),
        "Unschedulable": ({"pod": {"nodeSelector": {"absent": "yes"}}}, "selector"),
    }
    small = {"replicas": 1, "resources": {"requests": {"cpu": "10m"}}}
    started = []
    for reason, (spec, detail) in obstacles.items():
        for kind in (dataset, training_run):
            common = {"storage": lab.storage(f"{kind.__name__}-{reason}"), "workers": small}
            manifest = kind(reason.lower(), deadlines={"startupSeconds": 30}, **common | spec)
            started.append((lab.start(manifest), reason, detail))

    for workload, reason, _ in started:
        workload.wait("Pending", reason)
    for workload, _, _ in started:
        workload.end("Failed")
    until(lambda: not lab.pods())
    for workload, reason, detail in started:
        assert detail in workload.wait("Failed", reason, attempts=1)["message"]
        assert workload.events()[reason]["type"] == "Warning"
