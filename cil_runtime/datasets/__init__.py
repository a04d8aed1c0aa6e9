"""Stored datasets: the manifest, the Parquet shards and their reader."""

# ruff: noqa: E402
from cil_runtime.api.extras import check_pyarrow

check_pyarrow()

from cil_runtime.datasets.manifest import DatasetIdentity, DatasetManifest, Shard
from cil_runtime.datasets.pictures import decode_picture
from cil_runtime.datasets.reader import Dataset, is_dataset, open_dataset
from cil_runtime.datasets.scene import Branches, CandidateType, Pictures, Scene
from cil_runtime.spaces import Actions, Observations

__all__ = [
    "Actions",
    "Branches",
    "CandidateType",
    "Dataset",
    "DatasetIdentity",
    "DatasetManifest",
    "Observations",
    "Pictures",
    "Scene",
    "Shard",
    "decode_picture",
    "is_dataset",
    "open_dataset",
]
