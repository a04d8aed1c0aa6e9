"""Content digests: hashes of scenes' values that no file layout or encoding can change."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.datasets.scene import Branches, Scene
from cil_runtime.spaces import Actions, Observations


def scene_digest(scene: Scene) -> str:
    header = [
        scene.task,
        scene.index,
        scene.seed,
        float(scene.trunk_noise),
        scene.simulator_steps,
        [len(state) for state in scene.states],
    ]
    digest = hashlib.sha256(json.dumps(header).encode())
    for state in scene.states:
        digest.update(state)
    for name, array in scene_arrays(scene):
        digest.update(f"{name}:{array.size}:".encode())
        digest.update(array.tobytes())
    return f"sha256:{digest.hexdigest()}"


def combine_digests(digests: Iterable[str]) -> str:
    """The digest of a set of scenes, from the digests of any split of it, in any order."""
    total = sum(int(digest.removeprefix("sha256:"), 16) for digest in digests)
    return f"sha256:{total % 2**256:064x}"


def scene_arrays(scene: Scene) -> Iterator[tuple[str, NDArray[Any]]]:
    """A scene's arrays by name, in the types that a shard stores."""
    yield from _observation_arrays("", scene.observation)
    yield from _action_arrays("trunk", scene.trunk_action)
    yield "candidate_type", np.asarray(scene.candidate_type, "i1")
    yield "is_oracle", np.asarray(scene.is_oracle, "?")
    yield from _action_arrays("action", scene.action)
    yield from branch_arrays(scene.branches)


def branch_arrays(branches: Branches) -> Iterator[tuple[str, NDArray[Any]]]:
    yield "reward", np.asarray(branches.reward, "<f8")
    yield "score", np.asarray(branches.score, "<f8")
    if branches.success is not None:
        yield "success", np.asarray(branches.success, "?")
    yield "terminated", np.asarray(branches.terminated, "?")
    if branches.truncated is not None:
        yield "truncated", np.asarray(branches.truncated, "?")
        yield "diverged", np.asarray(branches.diverged, "?")
    yield from _observation_arrays("next_", branches.next_observation)
    if branches.next_expert is not None:
        yield from _action_arrays("next_expert", branches.next_expert)


def _observation_arrays(prefix: str, seen: Observations) -> Iterator[tuple[str, NDArray[Any]]]:
    yield f"{prefix}observation", np.asarray(seen.features, "<f4")
    yield f"{prefix}body_count", np.asarray(seen.mask.sum(axis=-1), "<i8")
    yield f"{prefix}bodies", np.asarray(seen.bodies[seen.mask], "<f4")


def _action_arrays(prefix: str, actions: Actions) -> Iterator[tuple[str, NDArray[Any]]]:
    yield f"{prefix}_kind", np.asarray(actions.kind, "<i8")
    yield f"{prefix}_duration", np.asarray(actions.duration, "<i8")
    yield f"{prefix}_coordinates", np.asarray(actions.coordinates, "<f4")
