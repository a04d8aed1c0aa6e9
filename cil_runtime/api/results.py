"""What a workload has achieved so far: the part of status that comes from its report."""

from typing import Annotated, Literal

from pydantic import Field

from cil_runtime.api.base import Struct

Count = Annotated[int, Field(ge=0, le=2**53)]
Rate = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(max_length=2048)]


class DatasetResult(Struct):
    """What a dataset has committed."""

    tasks: Count | None = None
    """Its tasks, counting each one of a suite."""
    scenes: Count | None = None
    """Scenes committed."""
    groups: Count | None = None
    """Groups committed, one for each frame."""
    records: Count | None = None
    """Records committed, k for each group."""
    shards: Count | None = None
    """Parquet files committed."""
    bytes: Count | None = None
    """The size of those files."""
    content_digest: Text | None = None
    """A hash of the scenes, the same however they were split over workers, shards and attempts."""
    manifest_uri: Text | None = None
    """The manifest that lists the shards."""
    search: bool | None = None
    """The scenes have a discount and no expert, so their trunks follow the best candidates."""
    can_fail: bool | None = None
    """In that search, an action ended an episode without success."""


class Score(Struct):
    """Closed-loop performance on held-out scenes."""

    episodes: Count
    """Episodes played."""
    mean_return: float
    """The mean summed reward. A success earns its reward for the rest of the episode."""
    success_rate: Rate | None = None
    """The share of episodes that succeeded. Absent if the simulator has no success signal."""
    success_interval: list[Rate] | None = Field(default=None, min_length=2, max_length=2)
    """The 95% Wilson interval of successRate."""
    mean_steps_to_success: float | None = None
    """Simulator steps, over the episodes that succeeded."""
    expert_success_rate: Rate | None = None
    """The expert's rate on the same scenes. Absent if there is no expert."""
    expert_success_interval: list[Rate] | None = Field(default=None, min_length=2, max_length=2)
    """The 95% Wilson interval of expertSuccessRate."""
    one_start: bool | None = None
    """Every scene of the task is the same, so these are repeats of an episode that training saw."""


class Evaluation(Score):
    """Closed-loop performance on held-out scenes, overall and by task."""

    tasks: dict[Annotated[str, Field(max_length=128)], Score] = Field(default={}, max_length=256)
    """The same figures for each task."""
    stale: Text | None = None
    """Why these stored figures may no longer hold. cil evaluate measures them as things are now."""


class Baseline(Score):
    """What there was to beat, on the evaluation scenes. A difference is our policy's less its."""

    source: Literal["initFrom", "expert"]
    """Whose score this is."""
    success_difference: float | None = None
    """In successRate."""
    success_difference_interval: list[float] | None = Field(None, min_length=2, max_length=2)
    """Its 95% interval, paired by scene."""
    return_difference: float
    """In meanReturn."""
    return_difference_interval: list[float] | None = Field(None, min_length=2, max_length=2)
    """Its 95% interval, paired by scene."""
    beaten: bool
    """The interval is above zero: that of the success rate, or else that of the return."""


class TrainingResult(Struct):
    """How far a run has come."""

    step: Count | None = None
    """Optimiser steps taken."""
    epoch: Count | None = None
    """Epochs finished."""
    loss: float | None = None
    """The latest training loss."""
    policy_uri: Text | None = None
    """The exported policy."""
    exported_step: Count | None = None
    """The step whose weights are the policy's, as chosen on validation scenes."""
    weights_digest: Text | None = None
    """A hash of the exported policy's weights."""
    validation: Score | None = None
    """The exported policy's performance on the validation scenes, which it was chosen on."""
    evaluation: Evaluation | None = None
    """Closed-loop performance on held-out scenes."""
