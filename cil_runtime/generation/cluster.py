"""The Ray cluster to work on: the one at `RAY_ADDRESS`, or a private one that contacts nobody."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.messages.job import DatasetJob

# Only summaries pass through Ray's object store, so it gets little more than the least allowed.
_OBJECT_STORE_BYTES = 80 * 2**20


class Capacity(NamedTuple):
    """How many simulators may run at once, and the share of a GPU that each has."""

    workers: int
    gpus_each: float = 0


def capacity_for(job: DatasetJob) -> Capacity:
    workers = job.spec.workers
    if not job.on_cluster:
        return Capacity(workers.replicas)
    # KubeRay gives a pod as many Ray CPUs as its limit, or else its request, rounded up.
    limits = workers.resources.limits
    cpus = max(1, math.ceil(_amount(limits.get("cpu", workers.resources.requests.get("cpu", 1)))))
    gpus = sum(_amount(amount) for name, amount in limits.items() if name.endswith("gpu"))
    # Ray shares out one GPU in steps of 1/10,000, and several only whole.
    share = gpus // cpus or (gpus and 10_000 // math.ceil(cpus / gpus) / 10_000)
    return Capacity((workers.max_replicas or workers.replicas) * cpus, share)


def _amount(quantity: int | str) -> float:
    text = str(quantity)
    return float(text[:-1]) / 1000 if text.endswith("m") else float(text)


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    # To Ray, "local" means starting a head, and that must be one with its probes off.
    return address if address and address != "local" else None


@contextmanager
def connect(cpus: int) -> Iterator[str | None]:
    """Yields the HOME that workers must return to, if Ray was started under another."""
    if address := cluster_address():
        _check_reachable(address)
        with _ray_session(address=address):
            yield None
        return
    home = str(Path.home())
    with _scratch_folder() as root:
        options = {
            "address": "local",
            "num_cpus": cpus,
            "num_gpus": 0,
            "resources": {"TPU": 0},
            "include_dashboard": False,
            "object_store_memory": _OBJECT_STORE_BYTES,
            "_node_ip_address": "127.0.0.1",
            "_temp_dir": root,
            "_system_config": {"enable_metrics_collection": False},
        }
        with (
            mock.patch.dict(os.environ, private_ray_environment(Path(root))),
            # Ray has no setting to leave out its API server and its autoscaler. One machine needs
            # neither, and they take a quarter of the start-up's CPU time.
            mock.patch("ray._private.node.Node.start_api_server"),
            mock.patch("ray._private.node.Node.start_monitor"),
            _ray_session(**options),
        ):
            os.environ["HOME"] = home
            yield home


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """A folder for Ray that goes even if this process is killed."""
    # Ray's sockets go here, and a socket's path can't be much longer than 100 bytes.
    with tempfile.TemporaryDirectory(prefix="cil-", dir="/tmp", ignore_cleanup_errors=True) as root:
        # Its input ends when this process does. Ray's own take a moment longer to stop writing.
        command = ["/bin/sh", "-c", 'read -r _; sleep 3; rm -rf "$0"', root]
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as cleaner:
            try:
                yield root
            finally:
                cleaner.kill()


def _check_reachable(address: str) -> None:
    """Left to itself, Ray goes on trying a wrong address in silence for many minutes."""
    host, _, port = address.split("://")[-1].rpartition(":")
    if not port.isdigit():
        return
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise CilError(
            Reason.WORKER_LOST, f"can't reach a Ray cluster at {address}: {error}"
        ) from error


def private_ray_environment(home: Path) -> dict[str, str]:
    """Prepare `home`, and return the variables under which a Ray head stays on loopback."""
    # Unless this file exists, a head asks the metadata addresses of three clouds where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
        # At its default of 15, any other busy process all but stops the simulators.
        "RAY_worker_niceness": "0",
    }


@contextmanager
def _ray_session(**options: Any) -> Iterator[None]:
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(logging_level=logging.ERROR, **options)
        except Exception as error:
            # Most of Ray's failures to start, such as a timeout on a busy machine, have no type.
            denied = isinstance(error, ray.exceptions.AuthenticationError)
            address = options["address"]
            action = "start Ray" if address == "local" else f"join the Ray cluster at {address}"
            reason = Reason.ACCESS_DENIED if denied else Reason.WORKER_LOST
            raise CilError(reason, f"can't {action}: {error}") from error
        finally:
            # Ray installs a handler that exits at once, with finished shards left uncommitted.
            signal.signal(signal.SIGTERM, on_sigterm)
        yield
    finally:
        ray.shutdown()
