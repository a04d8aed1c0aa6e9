"""Simulates stored groups again from their snapshots, to show that they are what they claim."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.start import start_player
from cil_runtime.datasets import Dataset, DatasetManifest, Shard
from cil_runtime.datasets.digests import branch_arrays
from cil_runtime.datasets.scene import Branches
from cil_runtime.datasets.shards import current_platform
from cil_runtime.formats.fingerprints import differences


def replay_groups(
    dataset: Dataset, count: int, policy: Location | None, teacher: Location | None = None
) -> Iterator[str | None]:
    """For each of up to `count` groups, how it came out differently, or None if bit for bit alike.

    Groups are spread evenly over the tasks, and their candidates are played in a shuffled order.
    """
    identity = dataset.manifest.identity
    if identity.recipe.demonstrations:
        message = f"{dataset.store.uri} holds demonstrations, which have no snapshots to replay"
        raise CilError(Reason.INVALID_SETTINGS, message)
    player, here = start_player(identity.recipe, policy, identity, teacher)
    if changed := differences(identity, here):
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"{dataset.store.uri} can't be replayed: {'; '.join(changed)}",
        )
    rng = random.Random(dataset.manifest.content_digest)
    platform = current_platform(with_policy=identity.has_policy)
    for shard, positions in _choose(dataset.manifest, count, rng):
        groups = [(s, frame) for s in dataset.read_shard(shard) for frame in range(s.frames)]
        for scene, frame in map(groups.__getitem__, positions):
            order = rng.sample(range(identity.recipe.k), identity.recipe.k)
            unlike = _unlike(scene.branches[frame], player.replay(scene, frame, order))
            if not unlike:
                yield None
                continue
            elsewhere = f" (made on {shard.platform}; this is {platform})"
            yield (
                f"group {scene.task}/{scene.index}/{frame} of {dataset.store.url(shard.key)} "
                f"replays with a different {', '.join(unlike)}"
                f"{elsewhere if shard.platform != platform else ''}"
            )


def _choose(
    manifest: DatasetManifest, count: int, rng: random.Random
) -> Iterator[tuple[Shard, list[int]]]:
    """Shards, each with the positions of its chosen groups."""
    by_task = [list(shards) for _, shards in itertools.groupby(manifest.shards, lambda s: s.task)]
    rng.shuffle(by_task)
    # Smallest first, so that what one task can't supply falls to the larger ones.
    by_task.sort(key=lambda shards: min(count, sum(sum(shard.frames) for shard in shards)))
    for done, shards in enumerate(by_task):
        sizes = [sum(shard.frames) for shard in shards]
        share = min(count // (len(by_task) - done), sum(sizes))
        count -= share
        chosen = np.array(sorted(rng.sample(range(sum(sizes)), share)))
        for shard, size, end in zip(shards, sizes, itertools.accumulate(sizes), strict=True):
            inside = chosen[np.searchsorted(chosen, end - size) : np.searchsorted(chosen, end)]
            if len(inside):
                yield shard, (inside - (end - size)).tolist()


def _unlike(stored: Branches, replayed: Branches) -> list[str]:
    def bits(arrays: Iterator[tuple[str, NDArray[Any]]]) -> dict[str, bytes]:
        return {name: array.tobytes() for name, array in arrays}

    before, after = bits(branch_arrays(stored)), bits(branch_arrays(replayed))
    return [name for name in before | after if before.get(name) != after.get(name)]
