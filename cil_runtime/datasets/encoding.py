"""Scenes to a Parquet shard: one row for each record, in order of scene, frame and candidate."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cil_runtime.datasets.manifest import FORMAT_VERSION
from cil_runtime.datasets.scene import CandidateType, Scene
from cil_runtime.spaces import Actions, Observations

_VECTOR = pa.list_(pa.float32())
_TYPE_NAMES = [kind.name.lower() for kind in CandidateType]

SCHEMA = pa.schema(
    [
        ("task", pa.string()),
        ("scene", pa.int32()),
        ("scene_seed", pa.int64()),
        ("scene_steps", pa.int64()),
        ("trunk_noise", pa.float64()),
        ("frame", pa.int32()),
        ("group_id", pa.string()),
        ("state_hash", pa.string()),
        ("state", pa.binary()),
        ("observation", _VECTOR),
        ("bodies", pa.list_(_VECTOR)),
        ("trunk_kind", pa.int32()),
        ("trunk_duration", pa.int32()),
        ("trunk_coordinates", _VECTOR),
        ("candidate", pa.int32()),
        ("candidate_type", pa.string()),
        ("is_oracle", pa.bool_()),
        ("action_kind", pa.int32()),
        ("action_duration", pa.int32()),
        ("action_coordinates", _VECTOR),
        ("reward", pa.float64()),
        ("score", pa.float64()),
        ("rank", pa.int32()),
        ("regret", pa.float64()),
        ("success", pa.bool_()),
        ("terminated", pa.bool_()),
        ("truncated", pa.bool_()),
        ("diverged", pa.bool_()),
        ("next_observation", _VECTOR),
        ("next_bodies", pa.list_(_VECTOR)),
        ("next_expert_kind", pa.int32()),
        ("next_expert_duration", pa.int32()),
        ("next_expert_coordinates", _VECTOR),
    ],
    metadata={"cil.formatVersion": str(FORMAT_VERSION)},
)
# Keeps a row group's pages, and so a query engine's memory, small when shards are large.
_GROUPS_PER_ROW_GROUP = 8192
_STATE_BYTES_PER_ROW_GROUP = 32 * 2**20


def state_hash(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()


def encode_shard(scenes: Sequence[Scene]) -> bytes:
    """The same scenes give the same bytes, with one release of pyarrow."""
    rows = _Rows(scenes)
    columns = _identifiers(rows) | _trunk(rows) | _candidates(rows) | _outcomes(rows)
    largest_state = max(len(state) for scene in scenes for state in scene.states)
    groups = min(_GROUPS_PER_ROW_GROUP, 1 + _STATE_BYTES_PER_ROW_GROUP // (1 + largest_state))
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns, schema=SCHEMA),
        sink,
        row_group_size=groups * rows.k,
        compression="zstd",
        use_dictionary=["task", "group_id", "state_hash", "candidate_type"],
        write_statistics=["task", "scene", "frame", "score"],
    )
    return bytes(sink.getvalue())


class _Rows:
    """Spreads the values of scenes `[S]`, groups `[T]` and records `[T, K]` over the rows."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes = scenes
        self.k = scenes[0].is_oracle.shape[1]
        self.sizes = [scene.frames * self.k for scene in scenes]
        self.count = sum(self.sizes)

    def of_scenes(self, values: Sequence[Any]) -> NDArray[Any]:
        return np.repeat(values, self.sizes)

    def of_groups(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.repeat(np.concatenate(arrays), self.k, axis=0)

    def of_records(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        joined = np.concatenate(arrays)
        return joined.reshape(len(joined) * self.k, *joined.shape[2:])


_Spread = Callable[[Sequence[NDArray[Any]]], NDArray[Any]]


def _identifiers(rows: _Rows) -> dict[str, Any]:
    scenes = rows.scenes
    states = [state for scene in scenes for state in scene.states]
    ids = [f"{s.task}/{s.index}/{frame}" for s in scenes for frame in range(s.frames)]
    group, candidate = np.divmod(np.arange(rows.count), rows.k)
    # A snapshot is by far the largest value, so only its group's first row has it.
    snapshots: list[bytes | None] = [None] * rows.count
    snapshots[:: rows.k] = states
    return {
        "task": pa.array([s.task for s in scenes]).take(rows.of_scenes(range(len(scenes)))),
        "scene": rows.of_scenes([s.index for s in scenes]),
        "scene_seed": rows.of_scenes([s.seed for s in scenes]),
        "scene_steps": rows.of_scenes([s.simulator_steps for s in scenes]),
        "frame": rows.of_groups([np.arange(s.frames) for s in scenes]),
        "group_id": pa.array(ids).take(group),
        "state_hash": pa.array(list(map(state_hash, states))).take(group),
        "state": pa.array(snapshots, pa.binary()),
        "candidate": candidate,
    }


def _trunk(rows: _Rows) -> dict[str, Any]:
    scenes = rows.scenes
    return {
        "trunk_noise": rows.of_scenes([float(s.trunk_noise) for s in scenes]),
        **_observations("", [s.observation for s in scenes], rows.of_groups),
        **_actions("trunk", [s.trunk_action for s in scenes], rows.of_groups),
    }


def _candidates(rows: _Rows) -> dict[str, Any]:
    scenes = rows.scenes
    types = rows.of_records([s.candidate_type for s in scenes])
    return {
        "candidate_type": pa.array(_TYPE_NAMES).take(types),
        "is_oracle": rows.of_records([s.is_oracle for s in scenes]),
        **_actions("action", [s.action for s in scenes], rows.of_records),
    }


def _outcomes(rows: _Rows) -> dict[str, Any]:
    branches = [scene.branches for scene in rows.scenes]
    columns: dict[str, Any] = {
        name: rows.of_records([getattr(b, name) for b in branches])
        for name in ("reward", "score", "rank", "regret", "terminated")
    }
    columns |= _observations("next_", [b.next_observation for b in branches], rows.of_records)

    # A simulator may lack a signal in some scenes only, so each scene has its own nulls.
    for name in ("success", "truncated", "diverged"):
        flags = [getattr(b, name) for b in branches]
        known = [each for each in flags if each is not None]
        found = {name: rows.of_records(known)} if known else {}
        columns |= _with_nulls(rows, [name], found, [each is not None for each in flags])
    experts = [b.next_expert for b in branches if b.next_expert is not None]
    actions = _actions("next_expert", experts, rows.of_records) if experts else {}
    names = [name for name in SCHEMA.names if name.startswith("next_expert_")]
    return columns | _with_nulls(
        rows, names, actions, [b.next_expert is not None for b in branches]
    )


def _with_nulls(
    rows: _Rows, names: list[str], known: dict[str, Any], present: list[bool]
) -> dict[str, Any]:
    """Columns for all the rows, from those of the scenes where a signal is `present`."""
    if all(present):
        return known
    if not known:
        return {name: pa.nulls(rows.count, SCHEMA.field(name).type) for name in names}
    mask = rows.of_scenes(present)
    positions = pa.array(np.cumsum(mask) - 1, mask=~mask)
    return {name: pa.array(known[name]).take(positions) for name in names}


def _observations(prefix: str, seen: Sequence[Observations], spread: _Spread) -> dict[str, Any]:
    mask = spread([each.mask for each in seen])
    bodies = spread([each.bodies for each in seen])[mask]
    offsets = np.concatenate([[0], np.cumsum(mask.sum(axis=1))]).astype(np.int32)
    return {
        f"{prefix}observation": _vectors(spread([each.features for each in seen])),
        f"{prefix}bodies": pa.ListArray.from_arrays(offsets, _vectors(bodies)),
    }


def _actions(prefix: str, actions: Sequence[Actions], spread: _Spread) -> dict[str, Any]:
    return {
        f"{prefix}_kind": spread([each.kind for each in actions]),
        f"{prefix}_duration": spread([each.duration for each in actions]),
        f"{prefix}_coordinates": _vectors(spread([each.coordinates for each in actions])),
    }


def _vectors(matrix: NDArray[Any]) -> Any:
    offsets = np.arange(len(matrix) + 1) * matrix.shape[1]
    values = matrix.astype(np.float32, copy=False).ravel()
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
