"""The places that a report is written to: a ConfigMap on a cluster, a folder under `cil run`.

Each is a small mapping of text that outlives the workload, with a `period` between heartbeats.
"""

import json
import os
import ssl
import urllib.request
from pathlib import Path
from typing import Any

from cil_runtime.messages.job import JobHeader

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class FolderChannel:
    """One file for each key."""

    period = 0.25

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self) -> dict[str, str]:
        return {path.stem: path.read_text("utf-8") for path in self._folder.glob("*.json")}

    def write(self, key: str, text: str) -> None:
        partial = self._folder / f"{key}.{os.getpid()}.partial"
        partial.write_text(text, "utf-8")
        partial.replace(self._folder / f"{key}.json")


class ConfigMapChannel:
    """The one ConfigMap that the pod's service account may get and patch."""

    period = 3.0

    def __init__(self, namespace: str, name: str) -> None:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        authority = f"[{host}]" if ":" in host else host
        self._url = (
            f"https://{authority}:{os.environ['KUBERNETES_SERVICE_PORT']}"
            f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        )
        # The API server is inside the cluster, whatever proxy the pod uses to reach S3.
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
            ),
        )

    def read(self) -> dict[str, str]:
        return dict(self._request("GET").get("data") or {})

    def write(self, key: str, text: str) -> None:
        self._request("PATCH", json.dumps({"data": {key: text}}).encode())

    def _request(self, method: str, body: bytes | None = None) -> Any:
        headers = {
            # Read each time, since the kubelet rotates it.
            "Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        }
        request = urllib.request.Request(self._url, body, headers, method=method)
        with self._opener.open(request, timeout=10) as response:
            return json.load(response)


Channel = FolderChannel | ConfigMapChannel


def open_channel(job: JobHeader) -> Channel | None:
    """The job's channel, or None if nobody is listening."""
    if job.report.config_map:
        return ConfigMapChannel(job.namespace, job.report.config_map)
    if job.report.folder:
        return FolderChannel(Path(job.report.folder))
    return None
