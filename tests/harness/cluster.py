"""A client for the cluster under test, reached only through the kubeconfig that it is given."""

import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import kubernetes
import requests

from tests.harness.apiserver import Client, path_of


class Cluster(Client):
    def __init__(self, kubeconfig, directory):
        self.kubeconfig = Path(kubeconfig)
        self.directory = Path(directory)
        self._access = kubernetes.client.Configuration()
        kubernetes.config.load_kube_config(str(kubeconfig), client_configuration=self._access)
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = self._access.ssl_ca_cert or True
        if self._access.cert_file:
            self._session.cert = (self._access.cert_file, self._access.key_file)

    def request(self, method, path, body=None, **query):
        """The raw response. A PATCH is a merge patch."""
        headers = {auth["key"]: auth["value"] for auth in self._access.auth_settings().values()}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        url = self._access.host + path
        return self._session.request(
            method, url, json=body, params=query, headers=headers, timeout=120
        )

    def delete(self, manifest, **query):
        """Start a graceful deletion, which takes what the object owns with it."""
        response = self.request(
            "DELETE", path_of(manifest), propagationPolicy="Background", **query
        )
        assert response.ok or response.status_code == 404, response.text

    def kill(self, pod):
        """End a pod as abruptly as the API allows."""
        self.delete(pod, gracePeriodSeconds=0)

    def execute(self, pod, *command, check=True):
        where = ("--namespace", pod["metadata"]["namespace"], pod["metadata"]["name"])
        return self.kubectl("exec", *where, "--", *command, check=check).stdout

    def logs(self, pod, **query):
        return self.request("GET", f"{path_of(pod)}/log", **query).text

    def forward(self, namespace, target, port):
        """Serve a pod's port on loopback, until the block ends or the pod does. Gives a URL."""
        return self._serve("port-forward", f"--namespace={namespace}", target, f":{port}")

    def proxy(self, path):
        """Serve one API path on loopback, for reading only. Gives the server's URL."""
        limits = (f"--accept-paths=^{path}$", "--reject-methods=POST,PUT,PATCH,DELETE")
        return self._serve("proxy", "--port=0", *limits)

    @contextmanager
    def _serve(self, *arguments):
        cache = f"--cache-dir={self.directory / 'kubectl-cache'}"
        command = ["kubectl", f"--kubeconfig={self.kubeconfig}", cache, *arguments]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, text=True, **output)
        try:
            greeting = process.stdout.readline()
            address = re.search(r"127\.0\.0\.1:\d+", greeting)
            assert address, greeting
            # kubectl prints a line for each connection, and would block on a full pipe.
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield f"http://{address[0]}"
        finally:
            process.kill()
            process.wait()
