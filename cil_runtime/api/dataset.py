"""The spec of a CILDataset."""

import math

from pydantic import Field

from cil_runtime.api.base import Rule, Struct
from cil_runtime.api.demonstrations import Demonstrations
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import DatasetReference, Location, PolicyReference
from cil_runtime.api.settings import DatasetSettings
from cil_runtime.api.workload import Replicas, Resources, Seconds, WorkloadSettings

# One manifest lists every shard and the length of every scene, and each commit writes it whole.
MOST_SHARDS = 100_000
MOST_SCENES = 10_000_000
SCENES_PER_SHARD = 32
"""The default, which is also the most scenes that the player takes at once."""


class DatasetStorage(Location):
    """Where the shards and manifests go."""

    scenes_per_shard: int | None = Field(default=None, ge=1, le=10_000)
    """The most scenes in one Parquet file, which is the work that a lost worker costs. Unset, 32,
    or fewer where that gives every worker a shard; for demonstrations, 10."""


class GenerationWorkers(Struct):
    """The Ray workers that simulate."""

    replicas: Replicas = 2
    """Worker pods; under `cil run`, worker processes."""
    min_replicas: int | None = Field(default=None, ge=0, le=1024)
    """With maxReplicas, the fewest pods that Ray's autoscaler keeps. Unset, replicas."""
    max_replicas: Replicas | None = None
    """Turns on Ray's autoscaler, which may add pods up to this number."""
    resources: Resources = Resources()
    """Each worker pod's resources. It runs one simulator for each CPU."""

    rules = (
        Rule(
            "minReplicas needs maxReplicas, and must not exceed replicas",
            cel="!has(self.minReplicas) || "
            "(has(self.maxReplicas) && self.minReplicas <= self.replicas)",
            holds=lambda self: (
                self.min_replicas is None
                or (self.max_replicas is not None and self.min_replicas <= self.replicas)
            ),
        ),
        Rule(
            "maxReplicas must be at least replicas",
            cel="!has(self.maxReplicas) || self.replicas <= self.maxReplicas",
            holds=lambda self: self.max_replicas is None or self.replicas <= self.max_replicas,
        ),
    )


class RayHead(Struct):
    """The pod that plans and commits, and simulates nothing."""

    resources: Resources = Resources()
    """Its resources. One that is named in neither requests nor limits is as the chart says."""


def _autoscaler_can_use(account: str | None) -> bool:
    """KubeRay rewrites any other name, and then can't create the head."""
    return account is None or (len(account) <= 50 and account[0].isalpha())


_BRANCHED = (
    "(has(self.demonstrations) && has(self.demonstrations.branch) && self.demonstrations.branch)"
)


def _is_branched(spec: "DatasetSpec") -> bool:
    return bool(spec.demonstrations and spec.demonstrations.branch)


class DatasetSpec(WorkloadSettings, DatasetSettings):
    """What to simulate, and where to store it."""

    scenes_per_task: int | None = Field(default=None, ge=1, le=1_000_000)
    """Scenes of each task. Raise it later, and only the new ones are simulated. Optional only with
    demonstrations or a source, of which it takes the first so many."""
    demonstrations: Demonstrations | None = None
    """Recorded episodes to import in place of simulating any, or to branch from."""
    policy: PolicyReference | None = None
    """A trained policy that drives the trunk and the continuations in the expert's place."""
    teacher: PolicyReference | None = None
    """A trained policy that takes the expert's place in everything, labels included."""
    source: DatasetReference | None = None
    """A stored dataset whose scenes are copied and given `cameras`. Its settings apply."""
    scene_timeout_seconds: Seconds = 600
    """How long one scene may take before the simulator counts as hung."""
    storage: DatasetStorage
    """Where the shards and manifests go."""
    workers: GenerationWorkers = GenerationWorkers()
    """The Ray workers that simulate."""
    head: RayHead | None = None
    """The Ray head, on a cluster."""

    rules = (
        Rule(
            "simulator is required, unless there are demonstrations or a source",
            cel="has(self.simulator) || has(self.demonstrations) || has(self.source)",
            holds=lambda self: bool(self.simulator or self.demonstrations or self.source),
        ),
        Rule(
            "tasks is required with a simulator",
            cel="has(self.tasks) || !has(self.simulator) || has(self.source)",
            holds=lambda self: bool(self.tasks or not self.simulator or self.source),
        ),
        Rule(
            "scenesPerTask is required, unless there are demonstrations or a source",
            cel="has(self.scenesPerTask) || has(self.demonstrations) || has(self.source)",
            holds=lambda self: bool(self.scenes_per_task or self.demonstrations or self.source),
        ),
        Rule(
            "demonstrations.branch needs a simulator and scenesPerTask",
            cel=f"!{_BRANCHED} || (has(self.simulator) && has(self.scenesPerTask))",
            holds=lambda self: (
                not _is_branched(self) or bool(self.simulator and self.scenes_per_task)
            ),
        ),
        Rule(
            "demonstrations have no branches, so they take no policy, discount or outcomePictures",
            cel=f"!has(self.demonstrations) || {_BRANCHED} || "
            "!(has(self.policy) || has(self.discount) || has(self.outcomePictures))",
            holds=lambda self: (
                not self.demonstrations
                or _is_branched(self)
                or (self.policy, self.discount, self.outcome_pictures) == (None, None, None)
            ),
        ),
        Rule(
            "source needs cameras, and takes no policy, teacher or demonstrations",
            cel="!has(self.source) || (has(self.cameras) && "
            "!(has(self.policy) || has(self.teacher) || has(self.demonstrations)))",
            holds=lambda self: (
                not self.source
                or bool(self.cameras and not (self.policy or self.teacher or self.demonstrations))
            ),
        ),
        Rule(
            "demonstrations take no teacher",
            cel=f"!has(self.demonstrations) || {_BRANCHED} || !has(self.teacher)",
            holds=lambda self: _is_branched(self) or not (self.demonstrations and self.teacher),
        ),
        Rule(
            "each of cameras must have another name",
            cel="!has(self.cameras) || "
            "self.cameras.all(a, self.cameras.exists_one(b, a.name == b.name))",
            holds=lambda self: len({c.name for c in self.cameras or ()}) == len(self.cameras or ()),
        ),
        Rule(
            "outcomePictures needs cameras, and must not exceed k",
            cel="!has(self.outcomePictures) || "
            "(has(self.cameras) && (has(self.source) || self.outcomePictures <= self.k))",
            holds=lambda self: (
                self.outcome_pictures is None
                or bool(self.cameras and (self.source or self.outcome_pictures <= self.k))
            ),
        ),
        Rule(
            "candidates.policy above 0 needs a policy",
            cel="has(self.policy) || self.candidates.policy == 0.0",
            holds=lambda self: self.policy is not None or not self.candidates.policy,
        ),
        Rule(
            "with workers.maxReplicas, pod.serviceAccountName must start with a letter and have "
            "at most 50 characters",
            cel="!has(self.workers.maxReplicas) || !has(self.pod.serviceAccountName) || "
            "self.pod.serviceAccountName.matches('^[a-z].{0,49}$')",
            holds=lambda self: (
                self.workers.max_replicas is None
                or _autoscaler_can_use(self.pod.service_account_name)
            ),
        ),
    )


def shard_size(spec: DatasetSpec, tasks: int, workers: int) -> int:
    """The most scenes in one shard."""
    scenes, wanted = spec.scenes_per_task or 1, math.ceil(workers / tasks)
    size = min(SCENES_PER_SHARD, math.ceil(scenes / wanted))
    while size > 1 and math.ceil(scenes / size) < wanted:
        size -= 1
    return spec.storage.scenes_per_shard or max(size, _smallest_shard(scenes, tasks))


def _smallest_shard(scenes_per_task: int, tasks: int) -> int:
    return math.ceil(scenes_per_task / (MOST_SHARDS // tasks))


def check_size(spec: DatasetSpec, tasks: int) -> None:
    """Not a rule of the CRD, since only the simulator knows how many tasks a suite has."""
    if spec.scenes_per_task is None:
        return
    if tasks * spec.scenes_per_task > MOST_SCENES:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.scenesPerTask: a dataset holds at most {MOST_SCENES:,} scenes, which is "
            f"{MOST_SCENES // tasks:,} for each of {tasks} tasks; a run can read several datasets",
        )
    fewest = _smallest_shard(spec.scenes_per_task, tasks)
    if (spec.storage.scenes_per_shard or fewest) < fewest:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.storage.scenesPerShard: a dataset has at most {MOST_SHARDS:,} shards, so "
            f"{tasks * spec.scenes_per_task:,} scenes need at least {fewest} in each",
        )
