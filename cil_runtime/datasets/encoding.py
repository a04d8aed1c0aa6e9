"""Scenes to a Parquet shard: one row for each record, in order of scene, frame and candidate."""

import hashlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cil_runtime.datasets.digests import scene_arrays
from cil_runtime.datasets.manifest import FORMAT_VERSION
from cil_runtime.datasets.scene import CandidateType, Scene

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
    # A simulator may lack a signal in some scenes only, so each run of like scenes has its nulls.
    runs = itertools.groupby(map(_arrays, scenes), key=list)
    table = pa.concat_tables(_table(list(run)) for _, run in runs)
    largest_state = max(len(state) for scene in scenes for state in scene.states)
    groups = min(_GROUPS_PER_ROW_GROUP, 1 + _STATE_BYTES_PER_ROW_GROUP // (1 + largest_state))
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=groups * scenes[0].is_oracle.shape[1],
        compression="zstd",
        use_dictionary=["task", "group_id", "state_hash", "candidate_type"],
        write_statistics=["task", "scene", "frame", "score"],
    )
    return bytes(sink.getvalue())


def _arrays(scene: Scene) -> dict[str, NDArray[Any]]:
    """The values of each column that the scene has: for its groups `[T]` or records `[T, K]`."""
    frames, k = scene.is_oracle.shape
    # A snapshot is by far the largest value, so only its group's first row has it.
    states = np.empty((frames, k), object)
    states[:, 0] = np.array(scene.states, object)
    return dict(scene_arrays(scene)) | {
        "task": np.full(frames, scene.task, object),
        "scene": np.full(frames, scene.index),
        "scene_seed": np.full(frames, scene.seed),
        "scene_steps": np.full(frames, scene.simulator_steps),
        "trunk_noise": np.full(frames, scene.trunk_noise, float),
        "frame": np.arange(frames),
        "group_id": np.array([f"{scene.task}/{scene.index}/{n}" for n in range(frames)], object),
        "state_hash": np.array(list(map(state_hash, scene.states)), object),
        "state": states,
        "candidate": np.tile(np.arange(k), (frames, 1)),
        "rank": scene.branches.rank,
        "regret": scene.branches.regret,
    }


def _table(scenes: Sequence[dict[str, NDArray[Any]]]) -> pa.Table:
    arrays = {name: np.concatenate([scene[name] for scene in scenes]) for name in scenes[0]}
    groups, k = arrays["candidate"].shape
    group = pa.array(np.arange(groups).repeat(k))

    def column(name: str, kind: pa.DataType) -> pa.Array:
        if name not in arrays:
            return pa.nulls(len(group), kind)
        if name == "candidate_type":
            return pa.array(_TYPE_NAMES).take(arrays[name].ravel())
        if name.endswith("bodies"):
            counts = arrays[name.replace("bodies", "body_count")]
            own = _lists(counts.ravel(), _vectors(arrays[name]))
        else:
            own = (
                _vectors(arrays[name]) if kind == _VECTOR else pa.array(arrays[name].ravel(), kind)
            )
        return own if len(own) == len(group) else own.take(group)

    return pa.table([column(field.name, field.type) for field in SCHEMA], schema=SCHEMA)


def _vectors(array: NDArray[Any]) -> pa.Array:
    return _lists(np.full(math.prod(array.shape[:-1]), array.shape[-1]), array.ravel())


def _lists(lengths: NDArray[np.int64], values: Any) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(np.append(0, lengths.cumsum()), pa.int32()), values)
