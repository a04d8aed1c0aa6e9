"""A bounded sample of a dataset's groups, the same at every call, and its statistics.

Arrays carry their shape in their names: `G` groups of `K` candidates.
"""

import itertools
from dataclasses import dataclass, fields
from functools import cached_property
from types import EllipsisType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cil_runtime.datasets import Dataset, DatasetManifest
from cil_runtime.datasets.decoding import decode_records
from cil_runtime.datasets.scene import CandidateType
from cil_runtime.visual.tables import Facts

TYPE_NAMES = [kind.name.lower() for kind in CandidateType]
# Histograms have long since settled at these sizes, and reading them takes seconds.
MAX_RECORDS = 500_000
MAX_BYTES = 256 * 2**20
MAX_SHARDS = 200

_COLUMNS = ("scene", "frame", "candidate_type", "is_oracle", "score", "success")


@dataclass(frozen=True)
class Sample:
    """Groups, by their place in the manifest, and what their candidates scored."""

    task_G: NDArray[np.str_]
    shard_G: NDArray[np.int64]
    scene_G: NDArray[np.int64]
    frame_G: NDArray[np.int64]
    type_GK: NDArray[np.int64]
    oracle_GK: NDArray[np.bool_]
    score_GK: NDArray[np.float64]
    success_GK: NDArray[np.float64]
    """1 or 0, or NaN without a success signal."""

    @cached_property
    def regret_GK(self) -> NDArray[np.float64]:
        return np.asarray(self.score_GK.max(axis=1, keepdims=True) - self.score_GK)

    def types(self) -> dict[str, NDArray[np.bool_]]:
        """Which candidates are of each type that occurs."""
        return {TYPE_NAMES[code]: self.type_GK == code for code in np.unique(self.type_GK)}

    def of_candidates(self, chosen_GK: NDArray[np.bool_]) -> Facts:
        """`bestShare` is the share of them that no other candidate of their group outscored."""
        return {
            "share": _mean(chosen_GK),
            "meanScore": _mean(self.score_GK[chosen_GK]),
            "meanRegret": _mean(self.regret_GK[chosen_GK]),
            "bestShare": _mean(self.regret_GK[chosen_GK] == 0),
            "successRate": _mean(self.success_GK[chosen_GK]),
        }

    def of_groups(self, chosen_G: NDArray[np.bool_] | EllipsisType) -> Facts:
        """A group is tied if its candidates all scored alike."""
        regret, success = self.regret_GK[chosen_G], self.success_GK[chosen_G]
        oracle = self.oracle_GK[chosen_G]
        return {
            "meanScore": _mean(self.score_GK[chosen_G]),
            "meanRegret": _mean(regret),
            "oracleBeatenShare": _mean(regret[oracle] > 0),
            "tiedShare": _mean(regret.max(axis=1) == 0),
            "oracleSuccessRate": _mean(success[oracle]),
            "successRate": _mean(success),
        }


def read_sample(dataset: Dataset) -> Sample:
    """All of a small dataset, or else equally many shards of each task. One is held at a time."""
    manifest = dataset.manifest
    tasks = len({shard.task for shard in manifest.shards})
    most = max(MAX_RECORDS // (manifest.identity.recipe.k * tasks), 1)
    parts = [_read_shard(dataset, position, most) for position in _choose_shards(manifest)]
    return Sample(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Sample)))


def _choose_shards(manifest: DatasetManifest) -> list[int]:
    """Positions in the manifest: rounds of one shard from each task, until a limit is reached."""
    by_task: dict[str, list[int]] = {}
    for position in np.random.default_rng(0).permutation(len(manifest.shards)).tolist():
        by_task.setdefault(manifest.shards[position].task, []).append(position)
    chosen: list[int] = []
    for one_round in itertools.zip_longest(*by_task.values()):
        chosen += [position for position in one_round if position is not None]
        shards = [manifest.shards[position] for position in chosen]
        records = manifest.identity.recipe.k * sum(sum(shard.frames) for shard in shards)
        size = sum(shard.size for shard in shards)
        if records >= MAX_RECORDS or size >= MAX_BYTES or len(shards) >= MAX_SHARDS:
            break
    return sorted(chosen)


def _read_shard(dataset: Dataset, position: int, most: int) -> Sample:
    k, shard = dataset.manifest.identity.recipe.k, dataset.manifest.shards[position]
    table = decode_records(dataset.fetch_shard(shard), _COLUMNS)
    kept = np.sort(np.random.default_rng(position).permutation(table.num_rows // k)[:most])

    def grouped(column: Any) -> NDArray[Any]:
        return np.asarray(column.to_numpy().reshape(-1, k)[kept])

    return Sample(
        task_G=np.full(len(kept), shard.task),
        shard_G=np.full(len(kept), position),
        scene_G=grouped(table["scene"])[:, 0],
        frame_G=grouped(table["frame"])[:, 0],
        type_GK=grouped(pc.index_in(table["candidate_type"], pa.array(TYPE_NAMES))),
        oracle_GK=grouped(table["is_oracle"]),
        score_GK=grouped(table["score"]),
        success_GK=grouped(table["success"].cast("float64")),
    )


def _mean(values: NDArray[Any]) -> float | None:
    """None for a signal that doesn't exist."""
    return None if np.isnan(mean := values.mean()) else float(mean)
