"""A loop's learning defaults: the fields of each round's specs that the user didn't set.

Fields are spelt as in a manifest, and the user's are merged over them. Seeds, storage, the driving
policy and the initial weights come from `rounds`.

A loop keeps the version that it began with. So once a version is released, what it gives must
never change: raise `NEWEST_VERSION`, and branch on `round.version`.
"""

from dataclasses import dataclass

from cil_runtime.api.partial import Fields

NEWEST_VERSION = 1


@dataclass(frozen=True)
class Round:
    """All that the defaults may depend on. It lacks `rounds`, since that can be raised."""

    version: int
    number: int
    """From 1."""
    has_policy: bool
    """An earlier round's policy, or spec.initFrom, drives this round."""
    dataset: Fields
    """What the user set in spec.dataset, of the fields that are fixed."""
    training: Fields
    """The same of spec.training."""


def dataset_defaults(round: Round) -> Fields:
    driven = {"trunkNoise": 0.1} if round.has_policy else {}
    return {"scenesPerTask": 20, "storage": {"scenesPerShard": 5}, **driven}


def training_defaults(round: Round) -> Fields:
    """`datasets` lists rounds by their number. One that is listed twice weighs double."""
    return {
        "datasets": latest_rounds(round.number, 3),
        "epochs": 10 if round.has_policy else 20,
        "validation": {"checks": 1},
        "evaluation": {"episodesPerTask": 20},
    }


def latest_rounds(number: int, count: int) -> list[int]:
    return list(range(max(1, number - count + 1), number + 1))
