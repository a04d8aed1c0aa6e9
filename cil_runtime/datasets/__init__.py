"""Stored datasets: the manifest, the Parquet shards and their reader."""

from cil_runtime.datasets.manifest import Identity, Manifest, Shard
from cil_runtime.datasets.reader import Dataset, SceneEntry, is_dataset, open_dataset
from cil_runtime.datasets.scene import Scene

__all__ = [
    "Dataset",
    "Identity",
    "Manifest",
    "Scene",
    "SceneEntry",
    "Shard",
    "is_dataset",
    "open_dataset",
]
