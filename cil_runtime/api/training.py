"""The spec of a CILTrainingRun."""

import re
from typing import Literal

from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.location import DatasetReference, Location, PolicyReference
from cil_runtime.api.settings import TrainingSettings
from cil_runtime.api.tracking import TrackingSettings
from cil_runtime.api.workload import Replicas, Resources, WorkloadSettings

TrainingBackend = Literal["PyTorchJob", "TrainJob"]

# A whole GPU, a time slice of one (gpu.shared) or a MIG slice.
_GPU = re.compile(r"nvidia\.com/(gpu|mig-)")


class CheckpointSettings(Struct):
    """How often the run is saved, and how much of that is kept."""

    every_steps: int = Field(default=200, ge=1, le=10_000_000)
    """Steps between checkpoints. One is also written on SIGTERM."""
    keep: int = Field(default=2, ge=1, le=1000)
    """How many of the latest checkpoints are kept."""


class TrainingWorkers(Struct):
    """The ranks that train."""

    replicas: Replicas = 1
    """Training pods. `cil run` starts all their processes on this machine."""
    processes_per_pod: int | None = Field(default=None, ge=1, le=64)
    """Ranks in each pod. Unset, one for each GPU, or one."""
    resources: Resources = Resources()
    """Each pod's resources. With GPUs, training uses CUDA and NCCL."""
    cache_megabytes: int = Field(default=256, ge=1, le=1_000_000)
    """The memory that each rank may spend on decoded scenes, in millions of bytes."""
    compile: bool | None = None
    """Train through torch.compile, which needs a C++ compiler in the image."""

    @property
    def gpus_per_pod(self) -> int:
        counts = (str(n) for name, n in self.resources.limits.items() if _GPU.match(name))
        return sum(int(count) for count in counts if count.isdecimal())

    @property
    def ranks_per_pod(self) -> int:
        return self.processes_per_pod or self.gpus_per_pod or 1


class TrainingSpec(WorkloadSettings, TrainingSettings):
    """What to learn from, how, and where to store the result."""

    datasets: list[DatasetReference] = Field(min_length=1, max_length=64)
    """The datasets to learn from, as they stand when the run first starts."""
    init_from: PolicyReference | None = None
    """An earlier run whose weights this one starts from. Leave out `model` to use its
    network."""
    checkpoints: CheckpointSettings = CheckpointSettings()
    """How often the run is saved."""
    storage: Location
    """Where the checkpoints, the policy and the evaluation go."""
    workers: TrainingWorkers = TrainingWorkers()
    """The ranks that train."""
    tracking: TrackingSettings | None = None
    """Also send the curves to MLflow or to Weights & Biases, while the run trains."""
    backend: TrainingBackend | None = None
    """The kind of job that runs each attempt on a cluster. Unset, the one that the chart names."""
