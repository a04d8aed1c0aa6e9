"""`spec.tracking` of a CILTrainingRun. Credentials come from the environment, never from here."""

from typing import Annotated

from pydantic import Field

from cil_runtime.api.base import Struct, matching

Name = Annotated[str, Field(min_length=1, max_length=128)]
ServerUrl = Annotated[
    str,
    Field(max_length=1024),
    *matching(
        r"^https?://[^/@?# ]+(/[^?# ]*)?$",
        "an http:// or https:// URL with no credentials or query",
    ),
]


class MlflowSettings(Struct):
    """An MLflow tracking server."""

    uri: ServerUrl
    """The server's address."""
    experiment: Name = "cil"
    """It is created if it doesn't exist."""


class WandbSettings(Struct):
    """A project in Weights & Biases."""

    project: Name = "cil"
    """It is created if it doesn't exist."""
    entity: Name | None = None
    """The user or team. Unset, the API key's default."""
    uri: ServerUrl | None = None
    """The address of your own server. Unset, W&B's cloud."""


class TrackingSettings(Struct):
    """Where the curves are sent while the run trains."""

    mlflow: MlflowSettings | None = None
    """Credentials come from MLflow's own variables, such as MLFLOW_TRACKING_TOKEN."""
    wandb: WandbSettings | None = None
    """The key comes from the variable WANDB_API_KEY."""
