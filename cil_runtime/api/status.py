"""The status of both kinds."""

from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime

from cil_runtime.api.base import Model
from cil_runtime.api.results import DatasetResult, TrainingResult


class Phase(StrEnum):
    """A one-word summary of the conditions."""

    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Condition(Model):
    """A kstatus condition."""

    type: str
    """Ready (finished), Reconciling (under way) or Stalled (failed)."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, in one word."""
    message: str = ""
    """The cause, in a sentence."""
    last_transition_time: AwareDatetime
    """When status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that this describes."""


class Status(Model):
    """The fields that both kinds report."""

    phase: Phase | None = None
    """Pending, Running, Suspended, Succeeded or Failed."""
    conditions: list[Condition] | None = None
    """kstatus conditions. Ready means finished."""
    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    attempts: int | None = None
    """Attempts started so far."""
    progress: str | None = None
    """The share of the work that is done, such as 40%."""
    time_left: str | None = None
    """An estimate from the pace so far."""
    counters: dict[str, float] | None = None
    """Work done over all attempts, by metric name."""
    gauges: dict[str, float] | None = None
    """The latest readings, by metric name."""


class DatasetStatus(DatasetResult, Status):
    """What has become of a dataset."""


class TrainingStatus(TrainingResult, Status):
    """What has become of a run."""
