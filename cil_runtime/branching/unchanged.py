"""Checks that a simulator still gives what a dataset holds, whatever its `version` says."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.lanes import LanePlayer
from cil_runtime.branching.player import ScenePlayer
from cil_runtime.datasets import Dataset, Scene, Shard
from cil_runtime.datasets.digests import branch_arrays, scene_digest
from cil_runtime.datasets.shards import current_platform
from cil_runtime.spaces import Observation

log = logging.getLogger(__name__)

_SCENES = 2
# Of each feature's size. Another CPU rounds differently, but by far less in one decision.
_TOLERANCE = 1e-4
# These include the continuation, over which a difference in rounding can grow to any size.
_CONTINUED = {"score", "success"}

_Player = ScenePlayer | LanePlayer
_Arrays = Iterable[tuple[str, NDArray[Any]]]


def require_unchanged(dataset: Dataset, player: _Player, task: str) -> None:
    """Replay the start, the middle and the end of a few stored scenes of `task`."""
    here = current_platform(with_policy=dataset.manifest.identity.has_policy)
    shards = [shard for shard in dataset.manifest.shards if shard.task == task]
    shards.sort(key=lambda shard: shard.platform != here)
    shard, scenes = next(_intact(dataset, shards), (None, []))
    for scene in scenes[:_SCENES]:
        ignored = set() if shard and shard.platform == here else _CONTINUED
        if change := next(_changes(player, scene, ignored), None):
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


def _changes(player: _Player, scene: Scene, ignored: set[str]) -> Iterator[str]:
    for frame in sorted({0, scene.frames // 2, scene.frames - 1}):
        group = f"group {scene.task}/{scene.index}/{frame}"
        try:
            replayed = player.replay(scene, frame, range(scene.is_oracle.shape[1]))
        except CilError as error:
            if error.reason is not Reason.SIMULATOR_FAILED:
                raise
            yield f"{group} no longer replays ({error})"
            return
        unlike = _unlike(branch_arrays(scene.branches[frame]), branch_arrays(replayed))
        if unlike := [name for name in unlike if name not in ignored]:
            yield f"{group} replays with a different {', '.join(unlike)}"
    start = player.first_observation(scene.task, scene.seed)
    if _unlike(_observation_arrays(scene.observation.one(0)), _observation_arrays(start)):
        yield f"group {scene.task}/{scene.index}/0 is no longer the state that reset() gives"


def _observation_arrays(observation: Observation) -> _Arrays:
    return [("features", observation.features[None]), ("bodies", observation.bodies)]


def _unlike(stored: _Arrays, replayed: _Arrays) -> list[str]:
    before, after = dict(stored), dict(replayed)
    both = before.keys() & after.keys()
    return [n for n in before | after if n not in both or not _close(before[n], after[n])]


def _close(before: NDArray[Any], after: NDArray[Any]) -> bool:
    if not before.size and not after.size:
        return True
    if before.shape != after.shape or before.dtype.kind != "f":
        return np.array_equal(before, after)
    size = np.abs(before).max(axis=0)
    # A feature that is zero but for rounding has no size of its own.
    allowed = _TOLERANCE * np.maximum(size, _TOLERANCE * size.max())
    return bool((np.abs(after - before) <= allowed).all())


def _confirm(dataset: Dataset, player: _Player, scene: Scene, change: str) -> None:
    """A simulator that never replayed its snapshots well is at fault, but hasn't changed."""
    again = scene_digest(player.play(scene.task, scene.index))
    if again != scene_digest(scene) and again == scene_digest(player.play(scene.task, scene.index)):
        raise CilError(
            Reason.NOT_REPRODUCIBLE,
            f"the simulator has changed since {dataset.store.uri} was made: {change}. "
            "Undo the change, or use another storage.uri",
        )
    log.warning("%s: the simulator doesn't repeat itself. Run cil check-simulator on it", change)
