"""Stored datasets: the manifest, the Parquet shards and their reader."""

from cil_runtime.datasets.manifest import DatasetIdentity, DatasetManifest, Shard
from cil_runtime.datasets.reader import Dataset, SceneEntry, is_dataset, open_dataset
from cil_runtime.datasets.scene import Branches, CandidateType, Scene
from cil_runtime.spaces import Actions, Observations

__all__ = [
    "Actions",
    "Branches",
    "CandidateType",
    "Dataset",
    "DatasetIdentity",
    "DatasetManifest",
    "Observations",
    "Scene",
    "SceneEntry",
    "Shard",
    "is_dataset",
    "open_dataset",
]
