"""A real Prometheus on loopback, scraping the operator's Service through the API server."""

import json
import subprocess
from contextlib import contextmanager, suppress

import requests

from tests.harness.apiserver import eventually, free_port
from tests.harness.control_plane import OPERATOR_NAMESPACE, RELEASE

METRICS = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/services/{RELEASE}:metrics/proxy/metrics"


@contextmanager
def scraping(cluster, directory):
    """Gives `get(path, parameters)`, which returns Prometheus's answer, after a first scrape."""
    address = f"127.0.0.1:{free_port()}"
    session = requests.Session()
    session.trust_env = False

    def get(path, parameters):
        return session.get(f"http://{address}{path}", params=parameters, timeout=60).json()

    def has_scraped():
        with suppress(requests.RequestException):
            return get("/api/v1/query", {"query": "up == 1"})["data"]["result"]

    with cluster.proxy(METRICS) as url, (directory / "prometheus.log").open("w") as log:
        job = {
            "job_name": f"{OPERATOR_NAMESPACE}/{RELEASE}",
            "scrape_interval": "2s",
            "honor_labels": True,
            "metrics_path": METRICS,
            "static_configs": [{"targets": [url.removeprefix("http://")]}],
        }
        (directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=prometheus"]
        options.append(f"--web.listen-address={address}")
        process = subprocess.Popen(["prometheus", *options], cwd=directory, stdout=log, stderr=log)
        try:
            eventually(has_scraped, timeout=240, interval=0.5)
            yield get
        finally:
            process.kill()
            process.wait()
