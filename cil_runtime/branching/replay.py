"""Simulates stored groups again from their snapshots, to show that they are what they claim."""

import itertools
import random
from collections.abc import Iterator

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.player import Player
from cil_runtime.branching.start import start_player
from cil_runtime.branching.unchanged import unlike_branches
from cil_runtime.datasets import Dataset, DatasetManifest, Scene, Shard
from cil_runtime.datasets.shards import current_platform
from cil_runtime.formats.fingerprints import differences


def replay_groups(
    dataset: Dataset, count: int, policy: Location | None, teacher: Location | None = None
) -> Iterator[str | None]:
    """For each of up to `count` groups, how it came out differently, or None if it is alike.

    Groups are spread evenly over the tasks, and their candidates are played in a shuffled order.
    Only those that were made on this platform must match bit for bit.
    """
    identity = dataset.manifest.identity
    if identity.recipe.demonstrations:
        message = f"{dataset.store.uri} holds demonstrations, which have no snapshots to replay"
        raise CilError(Reason.INVALID_SETTINGS, message)
    player, found = start_player(identity.recipe, policy, identity, teacher)
    if changed := differences(identity, found):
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
            here = shard.platform == platform
            if identity.recipe.online:
                unlike = _unlike_in_lane(player, scene, frame, order)
            else:
                replayed = player.replay(scene, frame, order)
                unlike = unlike_branches(scene.branches[frame], replayed, here, exactly=True)
            if not unlike:
                yield None
                continue
            elsewhere = f" (made on {shard.platform}; this is {platform})"
            yield (
                f"group {scene.task}/{scene.index}/{frame} of {dataset.store.url(shard.key)} "
                f"replays with a different {', '.join(unlike)}"
                f"{'' if here else elsewhere}"
            )


def _unlike_in_lane(player: Player, scene: Scene, frame: int, order: list[int]) -> list[str]:
    """A stretch of a lane doesn't say how much time was left.

    So a truncated group is also tried with each number of steps that cuts its decision short.
    """
    stored = scene.branches[frame]
    unlike = unlike_branches(stored, player.replay(scene, frame, order), made_here=False)
    if unlike and np.any(stored.truncated):
        for left in range(1, player.batch.simulator.max_steps + 1):
            replayed = player.replay(scene, frame, order, left)
            if not np.any(replayed.truncated):
                break
            if not (unlike := unlike_branches(stored, replayed, made_here=False)):
                break
    return unlike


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
