"""Checks that a simulator still gives what a dataset holds, whatever its `version` says."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.player import Player
from cil_runtime.datasets import Dataset, Scene, Shard
from cil_runtime.datasets.digests import branch_arrays, scene_digest
from cil_runtime.datasets.scene import Branches
from cil_runtime.datasets.shards import current_platform

_SCENES = 2
# Of each feature's size. Another CPU rounds differently, but by far less in one decision.
_TOLERANCE = 1e-4
# These include the continuation, over which a difference in rounding can grow to any size.
_CONTINUED = {"score", "success"}


def require_unchanged(dataset: Dataset, player: Player, task: str) -> None:
    """Replay the start, the middle and the end of a few stored scenes of `task`."""
    here = current_platform(with_policy=dataset.manifest.identity.has_policy)
    shards = [shard for shard in dataset.manifest.shards if shard.task == task]
    shards.sort(key=lambda shard: shard.platform != here)
    shard, scenes = next(_intact(dataset, shards), (None, []))
    for scene in scenes[:_SCENES]:
        if change := next(_changes(player, scene, bool(shard and shard.platform == here)), None):
            _confirm(dataset, player, scene, change)
            return


def _intact(dataset: Dataset, shards: list[Shard]) -> Iterator[tuple[Shard, list[Scene]]]:
    for shard in shards:
        try:
            yield shard, dataset.decode_shard(dataset.store.read_checked(shard.key, shard.checksum))
        except CilError as error:
            # A damaged shard is rebuilt later, and that has a check of its own.
            if error.reason is not Reason.DAMAGED_DATA:
                raise


def _changes(player: Player, scene: Scene, made_here: bool) -> Iterator[str]:
    for frame in sorted({0, scene.frames // 2, scene.frames - 1}):
        group = f"group {scene.task}/{scene.index}/{frame}"
        try:
            replayed = player.replay(scene, frame, range(scene.is_oracle.shape[1]))
        except CilError as error:
            if error.reason is not Reason.SIMULATOR_FAILED:
                raise
            yield f"{group} no longer replays ({error})"
            return
        if unlike := unlike_branches(scene.branches[frame], replayed, made_here):
            yield f"{group} replays with a different {', '.join(unlike)}"
    stored, start = scene.observation[:1], player.batch.reset(scene.task, [scene.seed])[1]
    if not (_close(stored.features, start.features) and _close(stored.bodies[0], start.bodies[0])):
        yield f"group {scene.task}/{scene.index}/0 is no longer the state that reset() gives"


def unlike_branches(
    stored: Branches, replayed: Branches, made_here: bool, *, exactly: bool = False
) -> list[str]:
    """The columns that differ. Of a group made elsewhere, only the first decisions count."""
    before, after = dict(branch_arrays(stored)), dict(branch_arrays(replayed))
    before.setdefault("success", np.zeros_like(stored.terminated))
    if stored.truncated is None:
        # Earlier releases had one kind of ending, and charged nothing for a step that diverged.
        after["terminated"] = replayed.ended
        after["reward"] = np.where(after["diverged"], stored.reward, replayed.reward)
        del after["truncated"], after["diverged"]
    same = np.array_equal if exactly and made_here else _close
    return [
        name
        for name in before | after
        if (made_here or name not in _CONTINUED)
        and not (name in before and name in after and same(before[name], after[name]))
    ]


def _close(before: NDArray[Any], after: NDArray[Any]) -> bool:
    if not before.size and not after.size:
        return True
    if before.shape != after.shape or before.dtype.kind != "f":
        return np.array_equal(before, after)
    size = np.abs(before).max(axis=0)
    # A feature that is zero but for rounding has no size of its own.
    allowed = _TOLERANCE * np.maximum(size, _TOLERANCE * size.max())
    return bool((np.abs(after - before) <= allowed).all())


def _confirm(dataset: Dataset, player: Player, scene: Scene, change: str) -> None:
    """A simulator that never replayed its snapshots well is at fault, but hasn't changed."""
    again = scene_digest(player.play(scene.task, scene.index))
    if again != scene_digest(scene) and again == scene_digest(player.play(scene.task, scene.index)):
        raise CilError(
            Reason.NOT_REPRODUCIBLE,
            f"the simulator has changed since {dataset.store.uri} was made: {change}. "
            "Undo the change, or use another storage.uri",
        )
    if player.batch.check_every:
        raise CilError(
            Reason.SIMULATOR_FAILED,
            f"the simulator doesn't repeat itself: {change}. {player.batch.remedy}",
        )
