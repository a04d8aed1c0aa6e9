"""The status of every kind."""

from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime

from cil_runtime.api.base import Struct
from cil_runtime.api.results import DatasetResult, Rate, TrainingResult


class Phase(StrEnum):
    """A one-word summary of the conditions."""

    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class StatusReason(StrEnum):
    """The causes that the operator finds. Those that a workload reports are in `errors.Reason`."""

    WAITING_FOR_DEPENDENCY = "WaitingForDependency"
    DEPENDENCY_MISSING = "DependencyMissing"
    DEPENDENCY_FAILED = "DependencyFailed"
    DEPENDENCY_CYCLE = "DependencyCycle"
    KUBERAY_NOT_INSTALLED = "KubeRayNotInstalled"
    TRAINING_OPERATOR_NOT_INSTALLED = "TrainingOperatorNotInstalled"
    TRAINER_NOT_INSTALLED = "TrainerNotInstalled"
    MISSING_SERVICE_ACCOUNT = "MissingServiceAccount"
    NOT_SERVED = "NotServed"
    STALE_CRDS = "StaleCRDs"
    NAME_CONFLICT = "NameConflict"
    CREATION_REFUSED = "CreationRefused"
    QUEUED = "Queued"
    STARTING = "Starting"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    MISSING_SECRET = "MissingSecret"
    POD_NOT_STARTING = "PodNotStarting"
    WORKING = "Working"
    SUSPENDED = "Suspended"
    SPEC_CHANGED = "SpecChanged"
    RELEASING_PODS = "ReleasingPods"
    EVICTED = "Evicted"
    POD_DELETED = "PodDeleted"
    CHILD_DELETED = "ChildDeleted"
    OUT_OF_MEMORY = "OutOfMemory"
    POD_FAILED = "PodFailed"
    CHILD_FAILED = "ChildFailed"
    NO_RESULT = "NoResult"
    NO_PROGRESS = "NoProgress"
    STARTUP_DEADLINE_EXCEEDED = "StartupDeadlineExceeded"
    TOTAL_DEADLINE_EXCEEDED = "TotalDeadlineExceeded"
    SUCCEEDED = "Succeeded"


class Cause(Struct):
    """Why something is as it is."""

    reason: str
    """The cause, in one word."""
    message: str
    """The cause, in a sentence."""


class AttemptError(Cause):
    """Why an attempt failed or was cut short."""

    attempt: int
    """The attempt's number."""
    time: AwareDatetime
    """When it ended."""


class Attempt(Struct):
    """The operator's record of the latest attempt. All times are by the operator's clock."""

    child: str
    """The name of its RayJob, PyTorchJob or TrainJob."""
    backend: str | None = None
    """Internal. The child's kind. Absent, a dataset's RayJob or a run's PyTorchJob."""
    admitted_at: AwareDatetime | None = None
    """Since when it may run. Absent while it is queued."""
    ended_at: AwareDatetime | None = None
    """When it ended."""
    spec_digest: str
    """Internal. A hash of the settings that it was started with."""
    generation: int
    """Internal. The generation of the spec that it was started from."""
    scenes_per_task: int | None = None
    """Internal. The size that a dataset's attempt was asked to reach."""
    progressed_at: AwareDatetime | None = None
    """Internal. When its work last moved forward. Absent until its first report."""
    progress_mark: str | None = None
    """Internal. How its report last marked progress, kept to notice the next change."""
    preempted: bool | None = None
    """Internal. Its queue has taken it back, and it has yet to start again."""
    ignored_heartbeat: str | None = None
    """Internal. The heartbeat of a report that was left over when its queue took it back."""
    pods_digest: str | None = None
    """Internal. A hash of the pods that it can't do without, to notice that one was replaced."""
    troubled_at: AwareDatetime | None = None
    """Internal. When it was first seen failing, while its pods have yet to show why."""
    release_at: AwareDatetime | None = None
    """Internal. When any of its pods that still run are removed."""


class Condition(Struct):
    """A kstatus condition."""

    type: str
    """Ready (finished), Reconciling (under way) or Stalled (needs a person)."""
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


class Status(Struct):
    """The fields that every kind reports."""

    phase: Phase | None = None
    """Pending, Running, Suspended, Succeeded or Failed."""
    conditions: list[Condition] | None = None
    """kstatus conditions. Ready means finished."""
    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    attempts: int | None = None
    """Attempts started so far."""
    failures: int | None = None
    """Attempts that failed so far. Evictions, preemptions, suspensions and edits don't count."""
    retries_used: int | None = None
    """Internal. Failures that were retried since the resource was created or last reopened."""
    next_attempt_at: AwareDatetime | None = None
    """When the back-off after a failure ends."""
    active_seconds: int | None = None
    """Internal. Time counted against the total deadline, before the attempt under way."""
    starting_seconds: int | None = None
    """Internal. Time counted against the start-up deadline, before the latest admission."""
    retry_token: str | None = None
    """Internal. The last value of the cil.dev/retry annotation that was acted on."""
    latest_attempt: Attempt | None = None
    """The latest attempt. Here and elsewhere, a field marked Internal may change in any release."""
    errors: list[AttemptError] | None = None
    """The first error and the latest ones."""
    outcome: Cause | None = None
    """How the work ended. Absent until it has succeeded or failed for good."""
    progress: str | None = None
    """The share of the work that is done, such as 40%."""
    progress_ratio: Rate | None = None
    """The same share, unrounded, from 0 to 1."""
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
