"""Workers as actors on a Ray cluster that someone else has started."""

import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import chdir
from typing import Any

import ray
from ray.exceptions import AuthenticationError, GetTimeoutError, RayError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.executor.backend import Lost
from cil_runtime.executor.serving import Server


class RayBackend:
    """Each worker asks for one CPU, and that demand is what Ray's autoscaler follows."""

    def __init__(self, address: str, gpus_each: float) -> None:
        _check_reachable(address)
        _join(address)
        self._gpus_each = gpus_each
        # With task events, Ray sends the head a record of every call, for a dashboard.
        self._actor_class: Any = ray.remote(_RayServer).options(
            num_cpus=1, num_gpus=gpus_each, enable_task_events=False
        )

    def start_worker(self) -> "_Actor":
        return _Actor(self._actor_class.remote(os.getcwd()))

    def explain_wait(self) -> str:
        gpus = f" and {self._gpus_each:g} of a GPU" if self._gpus_each else ""
        return (
            f"waiting for Ray to start a worker, which needs 1 free CPU{gpus}; the cluster has "
            f"{ray.cluster_resources().get('CPU', 0):g} CPUs in all"
        )

    def close(self) -> None:
        ray.shutdown()


class _RayServer(Server):
    def __init__(self, directory: str) -> None:
        super().__init__()
        # Last on the path, so that a plug-in there is found but never hides an installed module.
        sys.path.append(directory)


class _Actor:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def send(self, request: bytes) -> None:
        self._answer: ray.ObjectRef[bytes] = self._handle.answer.remote(request)

    def receive(self, seconds: float) -> bytes | None:
        try:
            return ray.get(self._answer, timeout=seconds)
        except GetTimeoutError:
            return None
        except RayError as error:
            raise Lost(" ".join(str(error).split())[-600:]) from error

    def kill(self) -> None:
        ray.kill(self._handle)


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


def _join(address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # Ray puts the working directory first on its workers' import path, where a user's
        # `mujoco.py` would stand in for the library. So it is shown a folder with no modules.
        with tempfile.TemporaryDirectory(prefix="cil-") as empty, chdir(empty):
            ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        # Most of Ray's failures to connect have no type.
        denied = isinstance(error, AuthenticationError)
        reason = Reason.ACCESS_DENIED if denied else Reason.WORKER_LOST
        raise CilError(reason, f"can't join the Ray cluster at {address}: {error}") from error
    finally:
        # Ray installs a handler that exits at once, before the caller has stored anything.
        signal.signal(signal.SIGTERM, on_sigterm)
