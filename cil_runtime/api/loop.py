"""The spec and the status of a CILLoop."""

from typing import Annotated

from pydantic import AwareDatetime, Field
from pydantic.alias_generators import to_camel

from cil_runtime.api.base import Rule, Struct
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.location import InitialPolicy, Location
from cil_runtime.api.partial import Fields, PartOf
from cil_runtime.api.results import Baseline, Count, Evaluation, Rate, Score, Text
from cil_runtime.api.settings import AlgorithmSettings, Seed
from cil_runtime.api.status import Status
from cil_runtime.api.training import TrainingSpec
from cil_runtime.api.workload import PodSettings, WorkloadSettings

MOST_ROUNDS = 999
Rounds = Annotated[int, Field(ge=1, le=MOST_ROUNDS)]

CHANGEABLE = frozenset(map(to_camel, WorkloadSettings.model_fields)) | {
    *("workers", "head", "backend", "checkpoints", "storage", "sceneTimeoutSeconds"),
    "tracking",
}
"""The fields of `dataset` and `training` that say how a round is run, not what comes of it."""

_DATASET = PartOf(
    DatasetSpec,
    optional=("storage",),
    required=("simulator", "tasks"),
    left_out=(
        "policy",
        "source",
        "suspend",
        *(f"storage.{name}" for name in Location.model_fields),
    ),
)
_TRAINING = PartOf(
    TrainingSpec, optional=("datasets",), left_out=("algorithm", "init_from", "suspend", "storage")
)


class StopSettings(Struct):
    """Ends a loop as soon as one of these holds. Scores are those of the validation scenes."""

    simulator_steps: int | None = Field(default=None, ge=1, le=2**53)
    """The rounds have played this many steps, not counting validation and evaluation."""
    seconds: float | None = Field(default=None, gt=0, le=1e9)
    """The rounds have taken this long."""
    success_rate: Rate | None = None
    """A round has reached this success rate."""
    mean_return: float | None = Field(default=None, ge=-1e12, le=1e12)
    """A round has reached this mean return."""
    plateau_rounds: Rounds | None = None
    """This many rounds in a row have not beaten the best."""


class LoopSpec(Struct):
    """What to learn, for how many rounds, and where to store them."""

    rounds: Rounds | None = None
    """How many rounds to play. Raise it later, and only the new ones are played. Optional if
    stopAt has a budget of simulatorSteps or seconds."""
    seed: Seed | None = None
    """Decides the scenes, the candidates and the initial weights. Unset, 0."""
    dataset: Annotated[Fields, _DATASET]
    """Fields of each round's CILDataset. The recipe fills in the rest."""
    training: Annotated[Fields, _TRAINING] = {}
    """Fields of each round's CILTrainingRun. Its datasets are read as well as the rounds' own."""
    algorithm: AlgorithmSettings | None = None
    """The learning rule of every round. Unset, search online, or the one of training.objective."""
    storage: Location
    """Where the rounds go."""
    init_from: InitialPolicy | None = None
    """The policy to improve: an earlier one of cil's, or any other."""
    replay_rounds: int | None = Field(default=None, ge=1, le=32)
    """How many of the latest rounds' datasets each run reads. Unset, the recipe decides."""
    recipe_version: int | None = Field(default=None, ge=1, le=1000)
    """The version of the defaults. Unset, a new loop gets 2 with cameras, and otherwise 1."""
    costly_steps: bool | None = None
    """Online: play one candidate of each group, and learn more from it. Unset, if a decision
    takes over 1 ms."""
    stop_at: StopSettings | None = None
    """Ends the loop before its last round."""
    keep_rounds: Rounds | None = None
    """Delete all but this many of the latest rounds, the best, and those that are still read."""
    suspend: bool = False
    """Suspend the round under way, and start no other."""
    pod: Annotated[Fields, PartOf(PodSettings)] = {}
    """Settings for every pod. Those of dataset.pod and training.pod go over them."""

    rules = (
        Rule(
            "give rounds, stopAt.simulatorSteps or stopAt.seconds",
            cel="has(self.rounds) || (has(self.stopAt) && "
            "(has(self.stopAt.simulatorSteps) || has(self.stopAt.seconds)))",
            holds=lambda self: bool(
                self.rounds
                or (self.stop_at and (self.stop_at.simulator_steps or self.stop_at.seconds))
            ),
        ),
    )


class RoundResult(Struct):
    """One finished round."""

    round: Count
    """Its number, from 1."""
    validation: Score | None = None
    """Its policy's score on the validation scenes."""
    evaluation: Score | None = None
    """Its policy's score on the evaluation scenes, which no choice depends on. Online, only
    the best round has one."""
    weights_digest: Text | None = None
    """A hash of its policy's weights."""
    simulator_steps: Count | None = None
    """Simulator steps played in it, not counting validation and evaluation."""
    seconds: float | None = None
    """The time that it took."""
    can_fail: bool | None = None
    """Its dataset is a search in which an action ended an episode without success."""
    costly_steps: bool | None = None
    """Online: what spec.costlySteps was, or was measured to be."""
    finished_at: AwareDatetime | None = None
    """When its run ended."""
    pruned: bool | None = None
    """Its dataset and its run have been deleted."""


class LoopResult(Struct):
    """How far a loop has come."""

    recipe_version: int | None = None
    """The version of the defaults that every round of this loop gets."""
    search: bool | None = None
    """The rounds' datasets are searches, since the simulator has no expert."""
    tasks: Count | None = None
    """With cameras, the tasks that a dataset has counted, with each one of a suite."""
    round: Count | None = None
    """The round under way, or else the last one finished."""
    best_round: Count | None = None
    """The finished round that scored highest on the validation scenes."""
    policy_uri: Text | None = None
    """The best round's policy."""
    weights_digest: Text | None = None
    """A hash of that policy's weights."""
    validation: Score | None = None
    """That policy's score on the validation scenes."""
    evaluation: Evaluation | None = None
    """That policy's score on the evaluation scenes."""
    baseline: Baseline | None = None
    """What initFrom's policy, or else the expert, scores on the same scenes."""
    history: list[RoundResult] | None = Field(default=None, max_length=MOST_ROUNDS)
    """The finished rounds, in order."""


class LoopStatus(LoopResult, Status):
    """What has become of a loop."""
