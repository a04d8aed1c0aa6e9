"""The defaults of a loop in stages: the fields of each round's specs that the user didn't set.

Fields are spelt as in a manifest, and the user's are merged over them. Seeds, storage, the driving
policy and the initial weights come from `rounds`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cil_runtime.api.loop import RoundResult
from cil_runtime.api.partial import Fields
from cil_runtime.api.results import Score

NEWEST_VERSION = 2
"""In version 1, `dataset.cameras` only stores pictures. Nothing else differs."""

_SPREAD = 0.4
_EXPLORING_ROUNDS = 9
# The most that a dataset allows. A scene also ends where its episode does.
_WHOLE_EPISODE = 2000
# The steps of all the trunks of a round that refines demonstrations.
_REFINED_STEPS = 4000
# The two spellings of the one simulator that has the option stepsPerDecision.
_GYMNASIUM = ("gymnasium", "cil_runtime.simulators.gymnasium:Gymnasium")


@dataclass(frozen=True)
class Round:
    """All that the defaults may depend on. It lacks `rounds`, since that can be raised."""

    version: int
    number: int
    """From 1."""
    has_policy: bool
    """An earlier round's policy, or spec.initFrom, drives this round."""
    search: bool
    """There is no expert. A dataset finds that out, so the first one's defaults can't read it."""
    counted_tasks: int | None
    """A dataset finds that out too."""
    algorithm: str | None
    """The name of the learning rule, if the user chose one."""
    earlier: Sequence[RoundResult]
    dataset: Fields
    """What the user set in spec.dataset, of the fields that are fixed."""
    training: Fields
    """The same of spec.training."""

    @property
    def can_fail(self) -> bool:
        """An earlier round's search saw episodes end in failure, as when a walker falls."""
        return any(each.can_fail for each in self.earlier)

    @property
    def scores(self) -> list[Score]:
        return [each.validation for each in self.earlier if each.validation]

    @property
    def open_ended(self) -> bool:
        """Earlier rounds showed no success signal, so all that counts is the return."""
        return any(score.success_rate is None for score in self.scores)

    @property
    def tasks(self) -> int:
        """One name may stand for a suite, whose size shows in the episodes of round 1."""
        if self.earlier and (score := self.earlier[0].evaluation):
            return max(score.episodes // self.episodes_per_task, 1)
        return len(self.dataset["tasks"])

    @property
    def episodes_per_task(self) -> int:
        # Ten scenes can't tell a good clone from a better round.
        usual = max(100 // len(self.dataset["tasks"]), 10) if self.cloned else 10
        return int(self.training.get("evaluation", {}).get("episodesPerTask", usual))

    @property
    def cloned(self) -> bool:
        """The first policy is a clone of demonstrations."""
        return "demonstrations" in self.dataset

    @property
    def refines(self) -> bool:
        """A clone already succeeds at times, and nothing but success may show the way."""
        return self.cloned and not self.open_ended

    @property
    def cameras(self) -> list[str]:
        """Those that the policy sees through."""
        stored = [camera["name"] for camera in self.dataset.get("cameras", ())]
        return self.training.get("inputs", {}).get("cameras", stored) if self.version > 1 else []

    @property
    def dagger(self) -> bool:
        """If there is an expert, a camera policy clones its labels (Ross et al., 2011)."""
        branched = self.dataset.get("k", 1) > 1 or self.dataset.get("outcomePictures")
        scored = self.algorithm not in (None, "cloning")
        return bool(self.cameras) and not (branched or scored or self.cloned)


def dataset_defaults(round: Round) -> Fields:
    defaults: Fields = {
        "scenesPerTask": 10 * max(4 // round.tasks, 1),
        "maxFramesPerScene": _WHOLE_EPISODE if round.cloned else 200,
        "discount": 0.98,
        "continuation": 2,
        "trunkNoise": 0.1,
        "candidates": {"random": 0, "spread": _SPREAD},
    }
    if round.open_ended:
        defaults["candidates"]["spread"] = max(_SPREAD * 0.97 ** (round.number - 2), 0.15)
        # A trunk that follows the best action finds a gait quickly, but stays ahead of the policy.
        # Where a policy can fall, its own trunks would be too short to learn from.
        if round.number > _EXPLORING_ROUNDS and not round.can_fail:
            defaults["trunk"] = "policy"
    if round.can_fail:
        # The critic also learns from every outcome, so it needs fewer frames.
        defaults |= {"scenesPerTask": min(defaults["scenesPerTask"], 20), "continuation": 1}
    if round.refines:
        # The reward may be sparse, and a search that leans on a young critic follows its errors.
        # So the trunk stays with the policy, and a branch plays on to see if it succeeds.
        defaults |= {"trunk": "policy", "k": 5, "continuation": 15, "discount": 0.85}
        defaults["candidates"]["spread"] = _SPREAD / 2
        # Only the scenes that it fails have much to teach, so it plays more, unless they are long.
        steps = max((each.mean_steps_to_success or 0 for each in round.scores), default=0)
        fitting = int(_REFINED_STEPS / max(steps * round.tasks, 1))
        defaults["scenesPerTask"] = min(2 * defaults["scenesPerTask"], max(fitting, 10))
    if round.cameras:
        defaults |= _camera_dataset(round)
    if _may_hold_actions(round):
        defaults["simulator"] = {"options": {"stepsPerDecision": "auto"}}
    return defaults


def _camera_dataset(round: Round) -> Fields:
    """A policy that sees is limited by the number of scenes, so pictures are spent on those."""
    first = round.number == 1
    defaults: Fields = {"outcomePictures": 0}
    if round.cloned or (round.search and not first):
        return defaults
    # The first round can't know a suite's size, or if there is an expert. Without one, k must be 2.
    defaults["scenesPerTask"] = 100 if first else math.ceil(300 / round.tasks**0.5)
    if round.dagger:
        defaults |= {"k": 2 if first else 1, "continuation": 0, "trunkNoise": 0.15}
    return defaults


def training_defaults(round: Round) -> Fields:
    """`datasets` lists rounds by their number. One that is listed twice weighs double."""
    # An expert's labels stay right. A search's targets age with the policy that made them, but
    # slowly where long branches lean little on its critic.
    replayed = 5 if round.refines else 1 if round.search else 32 if round.cameras else 3
    defaults: Fields = {
        "datasets": latest_rounds(round.number, replayed),
        "sampler": {"lanes": 16, "window": 16},
        "selection": {"enabled": False},
        "checkpoints": {"everySteps": 2000},
        "validation": {"fraction": 0, "checks": 1},
        "evaluation": {"episodesPerTask": round.episodes_per_task},
    }
    if round.cloned:
        defaults["validation"]["episodesPerTask"] = max(100 // len(round.dataset["tasks"]), 10)
    if round.can_fail:
        defaults["criticAtOutcomes"] = True
    if "epochs" not in round.training:
        # A first policy that is trained too briefly wanders, and the next round draws all of that.
        tasks = (round.cameras and round.counted_tasks) or round.tasks
        defaults["steps"] = (2000 if round.refines or round.cameras else 500) + 300 * tasks
    if round.dagger and not round.search:
        defaults["objective"] = "cloning"
    if round.cameras:
        defaults["inputs"] = {"cameras": round.cameras, "features": "proprioception"}
        defaults["sampler"]["window"] = 4
        # Whitened steps make the weights grow, and large weights learn slowly.
        defaults["weightDecay"] = 0.1
    elif round.refines and not {"model", "inputs"} & round.training.keys():
        # Otherwise it fits a few demonstrations by whatever features tell them apart.
        defaults["weightDecay"] = 0.3
        # A run that starts from a policy takes that policy's network.
        if not round.has_policy:
            hidden = 128 if round.tasks == 1 else 256
            defaults["model"] = {"name": "mlp", "options": {"hidden": hidden, "noise": 0.05}}
    return defaults


def _may_hold_actions(round: Round) -> bool:
    """A teacher, and a dataset from outside the loop, expect an action at every step."""
    simulator = round.dataset["simulator"]
    taught = (
        "expert" in simulator.get("options", {})
        or {"demonstrations", "teacher"} & round.dataset.keys()
        or "datasets" in round.training
    )
    return simulator["name"] in _GYMNASIUM and not taught


def latest_rounds(number: int, count: int) -> list[int]:
    return list(range(max(1, number - count + 1), number + 1))
