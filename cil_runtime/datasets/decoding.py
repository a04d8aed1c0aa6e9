"""A Parquet shard to scenes, a column at a time."""

import itertools
from collections.abc import Sequence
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
    columns = _Columns(table, identity)
    starts = np.flatnonzero(columns.arrays["frame"] == 0).tolist()
    return [columns.scene(slice(*span)) for span in itertools.pairwise([*starts, columns.groups])]


class _Columns:
    """A shard's values as arrays over its groups `[G, ...]` or its records `[G, K, ...]`."""

    def __init__(self, table: pa.Table, identity: DatasetIdentity) -> None:
        self._table = table
        self._k, self._discount = identity.recipe.k, identity.recipe.discount
        self._recorded = identity.recipe.demonstrations is not None
        self._schema = identity.observation_schema
        self._coordinates = identity.action_spec.max_coordinates
        self.groups = table.num_rows // self._k

        of_groups = self._scalars("scene", "scene_seed", "scene_steps", "trunk_noise", "frame")
        of_groups |= self._observations("") | self._actions("trunk")
        self.arrays = {name: array[:, 0] for name, array in of_groups.items()}
        self.arrays |= self._scalars("is_oracle", "reward", "score", "success")
        self.arrays |= self._scalars("terminated", "truncated", "diverged")
        self.arrays |= self._observations("next_")
        self.arrays |= self._actions("action") | self._actions("next_expert")
        types = self._column("candidate_type")
        codes = [CandidateType[name.upper()] for name in types.dictionary.to_pylist()]
        self.arrays["candidate_type"] = self._grouped(
            np.array(codes, np.int8)[types.indices.to_numpy()]
        )
        self._states = (
            # Chunk by chunk, since one Arrow array holds at most 2 GiB.
            [state for state in table["state"].to_pylist() if state is not None]
            if "state" in table.column_names
            else [b""] * self.groups
        )

    def scene(self, groups: slice) -> Scene:
        own = {name: array[groups].copy() for name, array in self.arrays.items()}

        def has(column: str) -> bool:
            return bool(self._table[column][groups.start * self._k].is_valid)

        def observations(prefix: str) -> Observations:
            return Observations(*(own[prefix + part] for part in ("observation", "bodies", "mask")))

        def actions(prefix: str) -> Actions:
            return Actions(*(own[f"{prefix}_{p}"] for p in ("kind", "duration", "coordinates")))

        return Scene(
            task=self._table["task"][groups.start * self._k].as_py(),
            index=int(own["scene"][0]),
            seed=int(own["scene_seed"][0]),
            trunk_noise=float(own["trunk_noise"][0]),
            simulator_steps=int(own["scene_steps"][0]),
            states=tuple(self._states[groups]),
            observation=observations(""),
            trunk_action=actions("trunk"),
            candidate_type=own["candidate_type"],
            is_oracle=own["is_oracle"],
            action=actions("action"),
            branches=Branches(
                reward=own["reward"],
                score=own["score"],
                success=own["success"] if has("success") else None,
                terminated=own["terminated"],
                next_observation=observations("next_"),
                next_expert=actions("next_expert") if has("next_expert_kind") else None,
                truncated=own["truncated"] if has("truncated") else None,
                diverged=own["diverged"] if has("diverged") else None,
            ),
            discount=self._discount,
            recorded=self._recorded,
        )

    def _column(self, name: str) -> Any:
        column = self._table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def _grouped(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self.groups, self._k, *array.shape[1:])

    def _scalars(self, *names: str) -> dict[str, NDArray[Any]]:
        arrays = {}
        for name in names:
            column = self._column(name)
            if column.null_count:
                column = column.fill_null(pa.scalar(0).cast(column.type))
            arrays[name] = self._grouped(column.to_numpy(zero_copy_only=False))
        return arrays

    def _vectors(self, name: str, width: int) -> NDArray[np.float32]:
        column = self._column(name)
        values = column.values.to_numpy().reshape(len(column) - column.null_count, width)
        if column.null_count:
            padded = np.zeros((len(column), width), np.float32)
            padded[column.is_valid().to_numpy(zero_copy_only=False)] = values
            values = padded
        return self._grouped(values)

    def _observations(self, prefix: str) -> dict[str, NDArray[Any]]:
        column = self._column(f"{prefix}bodies")
        width = len(self._schema.body_features)
        mask = np.arange(self._schema.max_bodies) < np.diff(column.offsets.to_numpy())[:, None]
        bodies = np.zeros((*mask.shape, width), np.float32)
        bodies[mask] = column.values.values.to_numpy().reshape(len(column.values), width)
        features = self._vectors(f"{prefix}observation", len(self._schema.features))
        return {
            f"{prefix}observation": features,
            f"{prefix}bodies": self._grouped(bodies),
            f"{prefix}mask": self._grouped(mask),
        }

    def _actions(self, prefix: str) -> dict[str, NDArray[Any]]:
        indices = self._scalars(f"{prefix}_kind", f"{prefix}_duration")
        arrays: dict[str, NDArray[Any]] = {n: a.astype(np.int64) for n, a in indices.items()}
        name = f"{prefix}_coordinates"
        return arrays | {name: self._vectors(name, self._coordinates)}
