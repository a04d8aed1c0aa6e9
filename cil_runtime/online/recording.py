"""Stores a round's last iterations as an ordinary dataset. Each stretch of a lane is a scene."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cil_runtime import __version__
from cil_runtime.algorithms.base import Flags, Floats
from cil_runtime.datasets.digests import combine_digests
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetIdentity, DatasetManifest, version_key
from cil_runtime.datasets.scene import Branches, Scene
from cil_runtime.datasets.shards import build_shard
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.simulators.core import Outcomes
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns
from cil_runtime.storage import Store


@dataclass(frozen=True)
class Recorded(Columns):
    """Frames `[...]` and their groups `[..., K]`, as they were played."""

    task: NDArray[np.object_]
    seed: NDArray[np.int64]
    snapshot: NDArray[np.object_]
    seen: Observations
    action: Actions
    candidate_type: NDArray[np.int8]
    is_oracle: Flags
    score: Floats
    outcomes: Outcomes
    next_expert: Actions | None
    followed: NDArray[np.int64]
    is_last: Flags
    """The lane's next frame isn't the followed outcome."""


def store_dataset(
    store: Store, identity: DatasetIdentity, iterations: Sequence[Recorded], has_success: bool
) -> DatasetManifest:
    """From iterations `[lanes, frames]`, with a shard for each task. The manifest goes last."""
    scenes: dict[str, list[Scene]] = defaultdict(list)
    for stretch in _stretches(iterations):
        own = scenes[stretch.task[0]]
        own.append(_scene(stretch, len(own), identity.recipe.discount, has_success))
    encoded = [build_shard(own) for _, own in sorted(scenes.items())]
    for each in encoded:
        store.write(each.shard.key, each.data)
    manifest = DatasetManifest(
        version=1,
        complete=True,
        scenes_per_task=max(map(len, scenes.values())),
        fingerprint=fingerprint_of(identity),
        content_digest=combine_digests(each.shard.content_digest for each in encoded),
        identity=identity,
        cil_version=__version__,
        shards=tuple(each.shard for each in encoded),
    )
    for key in (CURRENT_KEY, version_key(1)):
        store.write(key, manifest.to_bytes())
    return manifest


def _stretches(iterations: Sequence[Recorded]) -> Iterator[Recorded]:
    for recorded in iterations:
        for lane, is_last in enumerate(recorded.is_last):
            bounds = [0, *(1 + np.flatnonzero(is_last[:-1])), len(is_last)]
            yield from (recorded[lane, a:b] for a, b in itertools.pairwise(bounds))


def _scene(stretch: Recorded, index: int, discount: float | None, has_success: bool) -> Scene:
    outcomes = stretch.outcomes
    return Scene(
        task=stretch.task[0],
        index=index,
        seed=int(stretch.seed[0]),
        trunk_noise=0.0,
        simulator_steps=int(outcomes.steps.sum()),
        states=tuple(stretch.snapshot),
        observation=stretch.seen,
        trunk_action=stretch.action[np.arange(len(stretch.seed)), stretch.followed],
        candidate_type=stretch.candidate_type,
        is_oracle=stretch.is_oracle,
        action=stretch.action,
        branches=Branches(
            outcomes.reward,
            stretch.score,
            outcomes.success if has_success else None,
            outcomes.terminated,
            outcomes.observation,
            stretch.next_expert,
            outcomes.truncated,
            outcomes.diverged,
        ),
        discount=discount,
    )
