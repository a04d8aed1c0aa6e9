"""A Parquet shard to scenes, a column at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cil_runtime.datasets.encoding import SCHEMA
from cil_runtime.datasets.manifest import DatasetIdentity
from cil_runtime.datasets.scene import Branches, CandidateType, Scene
from cil_runtime.spaces import Actions, Observations

_DERIVED = {"group_id", "state_hash", "candidate", "rank", "regret"}
_OF_SCENES = ["task", "scene", "scene_seed", "scene_steps", "trunk_noise"]
# Each signal that a scene may lack, by the column that is then null.
_SIGNALS = {name: name for name in ("success", "truncated", "diverged")}
_SIGNALS["next_expert_kind"] = "next_expert"


def decode_records(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return _read(pq.ParquetFile(pa.BufferReader(data)), columns or SCHEMA.names)


def _read(file: pq.ParquetFile, columns: Sequence[str]) -> pa.Table:
    """Columns that came with a later format are null."""
    later = set(SCHEMA.names) - set(file.schema_arrow.names)
    table = file.read([name for name in columns if name not in later], use_threads=False)
    for place, name in enumerate(columns):
        if name in later:
            nulls = pa.nulls(file.metadata.num_rows, SCHEMA.field(name).type)
            table = table.add_column(place, name, nulls)
    return table


def decode_scenes(data: bytes, identity: DatasetIdentity, *, states: bool) -> list[Scene]:
    """Each scene owns its arrays, so keeping one doesn't keep the whole shard in memory."""
    skipped = _DERIVED if states else {*_DERIVED, "state"}
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=["task", "candidate_type"])
    table = _read(file, [name for name in SCHEMA.names if name not in skipped])
    columns, recipe = _Columns(table, identity), identity.recipe
    seen, trunk = columns.observations("")[:, 0], columns.actions("trunk")[:, 0]
    types, is_oracle = columns.candidate_types(), columns.scalars("is_oracle")
    action = columns.actions("action")
    flat = ("reward", "score", "success", "terminated", "truncated", "diverged")
    branches = Branches(
        **{name: columns.scalars(name) for name in flat},
        next_observation=columns.observations("next_"),
        next_expert=columns.actions("next_expert"),
    )
    snapshots = table["state"].drop_null().to_pylist() if states else [b""] * len(types)
    starts = np.flatnonzero(columns.scalars("frame")[:, 0] == 0)
    firsts = table.select([*_OF_SCENES, *_SIGNALS]).take(starts * recipe.k).to_pylist()
    return [
        Scene(
            task=first["task"],
            index=first["scene"],
            seed=first["scene_seed"],
            trunk_noise=first["trunk_noise"],
            simulator_steps=first["scene_steps"],
            states=tuple(snapshots[own[0] : own[-1] + 1]),
            observation=seen[own],
            trunk_action=trunk[own],
            candidate_type=types[own],
            is_oracle=is_oracle[own],
            action=action[own],
            branches=replace(branches, **_lacking(first))[own],
            discount=recipe.discount,
            recorded=recipe.demonstrations is not None,
        )
        for first, own in zip(firsts, np.split(np.arange(len(types)), starts[1:]), strict=True)
    ]


def _lacking(row: dict[str, Any]) -> dict[str, Any]:
    return {signal: None for column, signal in _SIGNALS.items() if row[column] is None}


class _Columns:
    """A shard's values as arrays over its records `[G, K, ...]`, with zeros for nulls."""

    def __init__(self, table: pa.Table, identity: DatasetIdentity) -> None:
        self._table, self._identity = table, identity
        self._shape = table.num_rows // identity.recipe.k, identity.recipe.k

    def scalars(self, name: str) -> NDArray[Any]:
        column = self._table[name]
        filled = column.fill_null(pa.scalar(0).cast(column.type)) if column.null_count else column
        return np.asarray(filled.to_numpy()).reshape(self._shape)

    def candidate_types(self) -> NDArray[np.int8]:
        types = self._table["candidate_type"].combine_chunks()
        codes = [CandidateType[name.upper()] for name in types.dictionary.to_pylist()]
        return np.array(codes, np.int8).take(np.asarray(types.indices)).reshape(self._shape)

    def observations(self, prefix: str) -> Observations:
        schema = self._identity.observation_schema
        lists = self._table[f"{prefix}bodies"].combine_chunks()
        mask = np.arange(schema.max_bodies) < np.diff(lists.offsets).reshape(*self._shape, 1)
        features = self._vectors(f"{prefix}observation", len(schema.features))
        return Observations(features, _spread(lists.values, mask, len(schema.body_features)), mask)

    def actions(self, prefix: str) -> Actions:
        kind, duration = (self.scalars(f"{prefix}_{each}") for each in ("kind", "duration"))
        width = self._identity.action_spec.max_coordinates
        coordinates = self._vectors(f"{prefix}_coordinates", width)
        return Actions(kind.astype(np.int64), duration.astype(np.int64), coordinates)

    def _vectors(self, name: str, width: int) -> NDArray[np.float32]:
        present = self._table[name].is_valid().to_numpy().reshape(self._shape)
        return _spread(self._table[name].combine_chunks(), present, width)


def _spread(vectors: pa.Array, present: NDArray[np.bool_], width: int) -> NDArray[np.float32]:
    """The vectors that aren't null, at the places that are `present`."""
    values: NDArray[np.float32] = vectors.values.to_numpy()
    if present.all():
        return values.reshape(*present.shape, width)
    spread = np.zeros((*present.shape, width), np.float32)
    spread[present] = values.reshape(present.sum(), width)
    return spread
