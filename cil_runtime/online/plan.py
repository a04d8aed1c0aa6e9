"""What a loop's spec asks of the online learner, before anything has been measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cil_runtime.algorithms import Algorithm, create_algorithm
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.partial import merged
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.tracking import TrackingSettings
from cil_runtime.cores import usable_cores
from cil_runtime.formats.recipes import (
    AlgorithmRecipe,
    DatasetRecipe,
    SimulatorRecipe,
    TrainingRecipe,
)
from cil_runtime.loops.rounds import identity_of
from cil_runtime.outside import Source, own_policy
from cil_runtime.simulators.registry import canonical_options, load_simulator, resolve_tasks

# Each worker holds a simulator, and beyond this many the learner can't keep up with a quick one.
_MOST_WORKERS = 8


@dataclass(frozen=True)
class Plan:
    """`dataset` and `training` are what each round is stored with."""

    dataset: DatasetRecipe
    training: TrainingRecipe
    given: Mapping[str, Any]
    """The user's own fields of both, which nothing that is measured overrides."""
    workers: int
    timeout: float
    keep_rounds: int | None
    tracking: TrackingSettings | None
    teacher: Source | None
    """The policy to improve."""

    @property
    def success_ends(self) -> bool:
        return not self.training.evaluation.success_at_end

    @property
    def has_demonstrations(self) -> bool:
        return "demonstrations" in self.given["dataset"]

    @property
    def is_taught(self) -> bool:
        return bool(self.teacher) or self.has_demonstrations

    @cached_property
    def climbs(self) -> bool:
        return self.algorithm().climbs

    def algorithm(self) -> Algorithm:
        rule = self.training.algorithm
        assert rule
        return create_algorithm(rule.name, rule.options, selection=self.training.selection)

    def with_training(self, defaults: dict[str, Any]) -> "Plan":
        """With `defaults` in the fields of `training` that the user didn't set."""
        fields = merged(self.training.to_json(), defaults, self.given["training"])
        return replace(self, training=TrainingRecipe.model_validate(fields, extra="ignore"))


def plan_for(loop: CILLoop) -> Plan:
    spec, dataset, training = loop.spec, loop.spec.dataset, loop.spec.training
    name, options = dataset["simulator"]["name"], dataset["simulator"].get("options", {})
    tasks = sorted(resolve_tasks(name, options, dataset["tasks"]))
    given, options = options, dict(getattr(load_simulator(name), "options_in_loops", dict)(options))
    teacher = (spec.init_from.name or spec.init_from.location) if spec.init_from else None
    if (
        teacher or "demonstrations" in dataset
    ) and "stepsPerDecision" in options.keys() - given.keys():
        # A policy plays as well as it did only at its own pace.
        own = own_policy(teacher) if teacher else None
        options["stepsPerDecision"] = own.config.action_spec.durations[0] if own else 1
    recipe = DatasetRecipe(
        simulator=SimulatorRecipe(name=name, options=canonical_options(name, options)),
        tasks=tasks,
        seed=dataset.get("seed", spec.seed or 0),
        continuation=0,
        online=True,
    )
    rule = AlgorithmRecipe.of(spec.algorithm) if spec.algorithm else AlgorithmRecipe(name="search")
    cores = min(usable_cores(), _MOST_WORKERS)
    plan = Plan(
        dataset=recipe,
        training=TrainingRecipe(algorithm=rule, seed=spec.seed or 0),
        given={"dataset": dataset, "training": identity_of(loop).training},
        workers=dataset.get("workers", {}).get("replicas", cores),
        timeout=dataset.get(
            "sceneTimeoutSeconds", DatasetSpec.model_fields["scene_timeout_seconds"].default
        ),
        keep_rounds=spec.keep_rounds,
        tracking=TrackingSettings(**training["tracking"]) if "tracking" in training else None,
        teacher=teacher,
    )
    return plan.with_training({"selection": {"enabled": "selection" in training}})
