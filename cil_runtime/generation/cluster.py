"""The Ray cluster to work on: the one at `RAY_ADDRESS`, or a private one that contacts nobody."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.generation.origin import Origin
from cil_runtime.messages.job import DatasetJob
from cil_runtime.processes import scratch_folder

# Only summaries pass through Ray's object store, so it gets little more than the least allowed.
_OBJECT_STORE_BYTES = 80 * 2**20
# A socket's path takes at most 103 bytes on macOS. Ray adds 77 to the temporary folder's.
_LONGEST_TEMPORARY_PATH = 26
_SHORT_TEMPORARY_PATHS = ("/tmp", "/var/tmp", "/dev/shm")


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
def connect(cpus: int) -> Iterator[Origin]:
    """Join or start Ray. Yields what its workers need to see the files that this process sees."""
    if address := cluster_address():
        _check_reachable(address)
        with (
            tempfile.TemporaryDirectory(prefix="cil-") as empty,
            _ray_session(empty, address=address),
        ):
            yield Origin(os.getcwd())
        return
    origin = Origin(os.getcwd(), home=str(Path.home()))
    with scratch_folder("cil-", _folder_for_sockets()) as root:
        options = {
            "address": "local",
            "num_cpus": cpus,
            "num_gpus": 0,
            "resources": {"TPU": 0},
            "include_dashboard": False,
            "object_store_memory": _OBJECT_STORE_BYTES,
            "_node_ip_address": "127.0.0.1",
            "_temp_dir": root,
        }
        with _variables_set(private_ray_environment(Path(root))), _ray_session(root, **options):
            origin.enter()
            yield origin


@contextmanager
def _variables_set(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _folder_for_sockets() -> str:
    """TMPDIR, unless its path is too long for Ray's sockets."""
    usual = tempfile.gettempdir()
    for folder in (usual, *_SHORT_TEMPORARY_PATHS):
        if len(os.fsencode(folder)) <= _LONGEST_TEMPORARY_PATH and os.access(folder, os.W_OK):
            return folder
    raise CilError(
        Reason.INVALID_SETTINGS,
        f"the path {usual} is too long for Ray's sockets, and none of "
        f"{', '.join(_SHORT_TEMPORARY_PATHS)} is writable; set TMPDIR to a shorter path",
    )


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
    # Ray's processes start in `home`, where a relative entry would mean another folder.
    search_path = os.environ.get("PYTHONPATH")
    entries = search_path.split(os.pathsep) if search_path else []
    return {
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, entries)),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
        "RAY_enable_metrics_collection": "0",
        # At its default of 15, any other busy process all but stops the simulators.
        "RAY_worker_niceness": "0",
    }


@contextmanager
def _ray_session(folder: str, **options: Any) -> Iterator[None]:
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            # Ray puts the working directory first on its workers' import path, where a user's
            # `mujoco.py` would stand in for the library. So it is shown a folder with no modules.
            with chdir(folder):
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
