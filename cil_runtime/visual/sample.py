"""A bounded sample of a dataset's groups, the same at every call, and its statistics.

Arrays carry their shape in their names: `G` groups of `K` candidates.
"""

import itertools
import random
from dataclasses import dataclass, fields
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cil_runtime.api.base import Struct
from cil_runtime.datasets import Dataset, DatasetManifest
from cil_runtime.datasets.decoding import decode_records
from cil_runtime.datasets.scene import CandidateType

TYPE_NAMES = [kind.name.lower() for kind in CandidateType]
# Histograms have long since settled at these sizes, and reading them takes seconds.
MAX_RECORDS = 500_000
MAX_BYTES = 256 * 2**20
MAX_SHARDS = 200

_COLUMNS = ("scene", "frame", "candidate_type", "is_oracle", "score", "success")


class Summary(Struct):
    """Statistics of some candidates. `success_rate` is None without a success signal."""

    share: float
    """Of the sample's candidates."""
    mean_score: float
    mean_regret: float
    best_share: float
    """The share that no other candidate of their group outscored."""
    success_rate: float | None


@dataclass(frozen=True)
class Sample:
    """Groups, by their place in the manifest, and what their candidates scored."""

    shard_G: NDArray[np.int64]
    scene_G: NDArray[np.int64]
    frame_G: NDArray[np.int64]
    type_GK: NDArray[np.int64]
    oracle_GK: NDArray[np.bool_]
    score_GK: NDArray[np.float64]
    success_GK: NDArray[np.float64]
    """1 or 0, or NaN without a success signal."""

    @property
    def regret_GK(self) -> NDArray[np.float64]:
        return np.asarray(self.score_GK.max(axis=1, keepdims=True) - self.score_GK)

    @property
    def spread_G(self) -> NDArray[np.float64]:
        return np.asarray(np.ptp(self.score_GK, axis=1))

    @property
    def tied(self) -> float:
        """The share of groups whose candidates all scored alike."""
        return float((self.spread_G == 0).mean())

    @property
    def oracle_beaten(self) -> float:
        """The share of groups in which another candidate outscored the oracle."""
        return float((self.regret_GK[self.oracle_GK] > 0).mean())

    def types(self) -> dict[str, NDArray[np.bool_]]:
        """Which candidates are of each type that occurs."""
        return {TYPE_NAMES[code]: self.type_GK == code for code in np.unique(self.type_GK)}

    def of_shards(self, shards: list[int]) -> "Sample":
        return self.take(np.isin(self.shard_G, shards))

    def take(self, groups: NDArray[Any]) -> "Sample":
        return Sample(*(getattr(self, field.name)[groups] for field in fields(self)))

    def summarise(self, chosen_GK: NDArray[np.bool_] | EllipsisType = ...) -> Summary:
        regret, success = self.regret_GK[chosen_GK], float(self.success_GK[chosen_GK].mean())
        return Summary(
            share=regret.size / self.score_GK.size,
            mean_score=float(self.score_GK[chosen_GK].mean()),
            mean_regret=float(regret.mean()),
            best_share=float((regret == 0).mean()),
            success_rate=None if np.isnan(success) else success,
        )


class TaskPart(NamedTuple):
    """One task's exact counts, and its part of the sample."""

    scenes: int
    groups: int
    sample: Sample


def split_by_task(manifest: DatasetManifest, sample: Sample) -> dict[str, TaskPart]:
    parts = {}
    for task, positions in shards_by_task(manifest).items():
        lengths = [length for each in positions for length in manifest.shards[each].frames]
        parts[task] = TaskPart(len(lengths), sum(lengths), sample.of_shards(positions))
    return parts


def shards_by_task(manifest: DatasetManifest) -> dict[str, list[int]]:
    """The positions in the manifest of each task's shards."""
    positions: dict[str, list[int]] = {}
    for position, shard in enumerate(manifest.shards):
        positions.setdefault(shard.task, []).append(position)
    return positions


def read_sample(dataset: Dataset) -> Sample:
    """All of a small dataset, or else equally many shards of each task. One is held at a time."""
    manifest = dataset.manifest
    by_task = shards_by_task(manifest)
    most = max(MAX_RECORDS // (manifest.identity.recipe.k * len(by_task)), 1)
    parts = [_read_shard(dataset, position, most) for position in _choose_shards(manifest, by_task)]
    return Sample(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Sample)))


def _choose_shards(manifest: DatasetManifest, by_task: dict[str, list[int]]) -> list[int]:
    """Rounds of one shard from each task, until a limit is reached."""
    rng = random.Random(0)
    shuffled = [rng.sample(positions, len(positions)) for positions in by_task.values()]
    chosen: list[int] = []
    for one_round in itertools.zip_longest(*shuffled):
        chosen += [position for position in one_round if position is not None]
        shards = [manifest.shards[position] for position in chosen]
        records = manifest.identity.recipe.k * sum(sum(shard.frames) for shard in shards)
        size = sum(shard.size for shard in shards)
        if records >= MAX_RECORDS or size >= MAX_BYTES or len(shards) >= MAX_SHARDS:
            break
    return sorted(chosen)


def _read_shard(dataset: Dataset, position: int, most: int) -> Sample:
    k = dataset.manifest.identity.recipe.k
    table = decode_records(dataset.fetch_shard(dataset.manifest.shards[position]), _COLUMNS)

    def grouped(column: Any) -> NDArray[Any]:
        return np.asarray(column.to_numpy().reshape(-1, k))

    groups = table.num_rows // k
    whole = Sample(
        shard_G=np.full(groups, position),
        scene_G=grouped(table["scene"])[:, 0],
        frame_G=grouped(table["frame"])[:, 0],
        type_GK=grouped(pc.index_in(table["candidate_type"], pa.array(TYPE_NAMES))),
        oracle_GK=grouped(table["is_oracle"]),
        score_GK=grouped(table["score"]),
        success_GK=grouped(table["success"].cast("float64")),
    )
    return whole.take(np.sort(np.random.default_rng(position).permutation(groups)[:most]))
