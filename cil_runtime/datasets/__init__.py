"""Stored datasets: the manifest, the Parquet shards and their reader."""

from cil_runtime.datasets.manifest import Identity, Manifest, Shard
from cil_runtime.datasets.reader import Dataset, SceneEntry, is_dataset, open_dataset
from cil_runtime.datasets.scene import Actions, Branches, CandidateType, Observations, Scene

__all__ = [
    "Actions",
    "Branches",
    "CandidateType",
    "Dataset",
    "Identity",
    "Manifest",
    "Observations",
    "Scene",
    "SceneEntry",
    "Shard",
    "is_dataset",
    "open_dataset",
]
