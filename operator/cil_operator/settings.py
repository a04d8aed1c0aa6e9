"""The operator's settings. The chart passes them as JSON, and its values hold the defaults."""

import os
from typing import Any, Self

from cil_runtime.api.base import Struct
from cil_runtime.api.training import TrainingBackend
from cil_runtime.api.workload import SecretName

SETTINGS_VARIABLE = "CIL_OPERATOR_SETTINGS"


class Timing(Struct):
    """The waits that decisions use, in seconds."""

    retry_backoff_seconds: int
    settle_seconds: int = 5
    """From the first sign of a failure to its verdict. The kubelet reports an exit in about 2."""
    linger_seconds: int = 20
    """How long the last attempt's pods may take to exit by themselves, which keeps their logs."""


class Settings(Timing):
    """Parsed once, at start-up."""

    namespaces: list[str]
    """Those that it serves, or `*` alone for all."""
    image: str
    image_pull_policy: str
    image_pull_secrets: list[SecretName]
    ray_version: str
    backend: TrainingBackend = "PyTorchJob"
    head_resources: dict[str, Any]
    submitter_resources: dict[str, Any]
    pod_security_context: dict[str, Any]
    network_policies: bool
    kuberay_peers: list[dict[str, Any]]
    concurrency: int
    log_level: str
    listen_address: str
    metrics_port: int = 8080
    health_port: int = 8081

    @property
    def serves_all(self) -> bool:
        return self.namespaces == ["*"]

    @classmethod
    def from_env(cls) -> Self:
        return cls.model_validate_json(os.environ[SETTINGS_VARIABLE])
