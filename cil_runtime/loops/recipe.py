"""A loop's learning defaults: the fields of each round's specs that the user didn't set.

Fields are spelt as in a manifest, and the user's are merged over them. Seeds, storage, the driving
policy and the initial weights come from `rounds`.

A loop keeps the version that it began with. So once a version is released, what it gives must
never change: raise `NEWEST_VERSION`, and branch on `round.version`.
"""

from dataclasses import dataclass

from cil_runtime.api.partial import Fields

NEWEST_VERSION = 1

# The operator loads no simulator, so it can't ask one what a suite holds.
_SUITE_SIZES = {"MT10": 10, "MT50": 50}
_SPREAD = 0.4
_EXPLORING_ROUNDS = 9


@dataclass(frozen=True)
class Round:
    """All that the defaults may depend on. It lacks `rounds`, since that can be raised."""

    version: int
    number: int
    """From 1."""
    has_policy: bool
    """An earlier round's policy, or spec.initFrom, drives this round."""
    search: bool
    """There is no expert. A dataset finds that out, so only `training_defaults` may read it."""
    can_fail: bool
    """An earlier round's search saw episodes end in failure, as when a walker falls."""
    open_ended: bool
    """Earlier rounds showed that there is no success signal, so all that counts is the return."""
    dataset: Fields
    """What the user set in spec.dataset, of the fields that are fixed."""
    training: Fields
    """The same of spec.training."""


def dataset_defaults(round: Round) -> Fields:
    defaults: Fields = {
        "scenesPerTask": 10 * max(4 // _task_count(round), 1),
        "maxFramesPerScene": 200,
        "discount": 0.98,
        "continuation": 2,
        "trunkNoise": 0.1,
        "candidates": {"random": 0, "spread": _SPREAD},
    }
    if _has_guiding_rewards(round):
        # A longer horizon adds little to such rewards, and its critic's errors outweigh them.
        defaults |= {"discount": 0.7, "continuation": 1, "maxFramesPerScene": 60}
    if round.open_ended:
        defaults["candidates"]["spread"] = max(_SPREAD * 0.97 ** (round.number - 2), 0.15)
        # A trunk that follows the best action finds a gait quickly, but stays ahead of the policy.
        # Where a policy can fall, its own trunks would be too short to learn from.
        if round.number > _EXPLORING_ROUNDS and not round.can_fail:
            defaults["trunk"] = "policy"
    if round.can_fail:
        # The critic also learns from every outcome, so it needs fewer frames.
        defaults |= {"scenesPerTask": min(defaults["scenesPerTask"], 20), "continuation": 1}
    if _refines_demonstrations(round):
        # The reward may be sparse, and a search that leans on a young critic follows its errors.
        # So the trunk stays with the policy, and a branch plays on to see if it succeeds.
        defaults |= {"trunk": "policy", "k": 5, "continuation": 15, "discount": 0.85}
        defaults |= {"maxFramesPerScene": 30, "candidates": {"random": 0, "spread": _SPREAD / 2}}
        # Only the scenes that it fails have much to teach.
        defaults["scenesPerTask"] *= 2
    if _may_hold_actions(round):
        defaults["simulator"] = {"options": {"stepsPerDecision": "auto"}}
    return defaults


def training_defaults(round: Round) -> Fields:
    """`datasets` lists rounds by their number. One that is listed twice weighs double."""
    tasks = _task_count(round)
    defaults: Fields = {
        # An expert's labels stay right. A search's targets age with the policy that made them.
        "datasets": latest_rounds(round.number, 1 if round.search else 3),
        "sampler": {"lanes": 16, "window": 16},
        "selection": {"enabled": False},
        "checkpoints": {"everySteps": 2000},
        "validation": {"fraction": 0, "checks": 1},
        "evaluation": {"episodesPerTask": 10},
    }
    if _has_guiding_rewards(round) or _refines_demonstrations(round):
        # Targets that lean so little on the critic age slowly.
        defaults["datasets"] = latest_rounds(round.number, 5)
    if _has_guiding_rewards(round):
        defaults["logCritic"] = True
    if "demonstrations" in round.dataset:
        # Ten scenes can't tell a good clone from a better round.
        scenes = {"episodesPerTask": max(100 // tasks, 10)}
        defaults |= {"evaluation": scenes, "validation": defaults["validation"] | scenes}
    if round.can_fail:
        defaults["criticAtOutcomes"] = True
    if "epochs" not in round.training:
        defaults["steps"] = (2000 if _refines_demonstrations(round) else 500) + 300 * tasks
    if {"model", "inputs"} & round.training.keys():
        return defaults
    options: Fields = {"hidden": 128 if tasks == 1 else 256}
    if _refines_demonstrations(round):
        # Otherwise it fits a few demonstrations by whatever features tell them apart.
        defaults["weightDecay"], options["noise"] = 0.3, 0.05
    # A run that starts from a policy takes that policy's network.
    if not round.has_policy:
        defaults["model"] = {"name": "mlp", "options": options}
    return defaults


def _task_count(round: Round) -> int:
    return sum(_SUITE_SIZES.get(task, 1) for task in round.dataset["tasks"])


def _has_guiding_rewards(round: Round) -> bool:
    """Meta-World's rewards are shaped to rise all the way to success."""
    return bool(round.dataset["simulator"]["name"] == "metaworld")


def _refines_demonstrations(round: Round) -> bool:
    """Its first policy already succeeds at times, and nothing but success may show the way."""
    unguided = not (round.open_ended or _has_guiding_rewards(round))
    return "demonstrations" in round.dataset and unguided


def _may_hold_actions(round: Round) -> bool:
    """A teacher, and a dataset from outside the loop, expect an action at every step."""
    simulator = round.dataset["simulator"]
    taught = (
        "expert" in simulator.get("options", {})
        or {"demonstrations", "teacher"} & round.dataset.keys()
        or "datasets" in round.training
    )
    return simulator["name"] == "gymnasium" and not taught


def latest_rounds(number: int, count: int) -> list[int]:
    return list(range(max(1, number - count + 1), number + 1))
