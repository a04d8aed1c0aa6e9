"""Writes episodes as a LeRobot dataset of version 3.0, without LeRobot."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cil_runtime.datasets.pictures import decode_picture
from cil_runtime.exports.statistics import Statistics

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_PER_CHUNK = 1000
_FILE_MEGABYTES = 100
_ROWS_PER_GROUP = 1000
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
# Decoding every picture would take longer than all else.
_PICTURES_MEASURED_EVERY = 8


@dataclass(frozen=True)
class Episode:
    sentence: str
    columns: Mapping[str, NDArray[Any]]
    """`[T]` or `[T, width]`, by LeRobot's key."""
    pictures: Mapping[str, Sequence[bytes]]
    """`T` PNG files, by LeRobot's key."""


class FolderWriter(ExitStack):
    """Add the episodes within a `with` block, and write the metadata after it.

    `names` are those of the columns of each key that has a width.
    """

    def __init__(self, folder: Path, fps: int, names: Mapping[str, Sequence[str]]) -> None:
        super().__init__()
        self._folder, self._fps, self._names = folder, fps, names
        self._features: dict[str, dict[str, Any]] = {}
        self._statistics: dict[str, Statistics] = {}
        self._sentences: dict[str, int] = {}
        self._rows: list[dict[str, Any]] = []
        self._tables: list[Any] = []
        self._file: Any = None
        self._episodes, self._frames, self._file_number, self._file_bytes = 0, 0, -1, 0

    def add(self, episode: Episode) -> None:
        length, number = len(episode.columns["action"]), self._episodes
        task = self._sentences.setdefault(episode.sentence, len(self._sentences))
        steps = np.arange(length)
        columns = {
            **episode.columns,
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(length, number),
            "index": self._frames + steps,
            "task_index": np.full(length, task),
        }
        shown = {
            key: np.stack([decode_picture(file) for file in files[::_PICTURES_MEASURED_EVERY]])
            for key, files in episode.pictures.items()
        }
        statistics = {
            f"stats/{key}/{name}": value
            for key, values in (columns | shown).items()
            for name, value in self._measure(key, values, key in shown).result(length).items()
        }
        table = pa.table(
            {key: _numbers(values) for key, values in columns.items()}
            | {
                key: pa.array([{"bytes": file} for file in files], _PICTURE)
                for key, files in episode.pictures.items()
            }
        )
        chunk, file = divmod(self._write(table), _FILES_PER_CHUNK)
        row = {
            "episode_index": number,
            "tasks": [episode.sentence],
            "length": length,
            "data/chunk_index": chunk,
            "data/file_index": file,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        self._rows.append(row | statistics)
        if len(self._rows) == _ROWS_PER_GROUP:
            self._pack_rows()
        self._episodes, self._frames = number + 1, self._frames + length

    def _measure(self, key: str, values: NDArray[Any], pictures: bool) -> Statistics:
        """The episode's statistics, from which LeRobot works out those of an edited dataset."""
        feature: dict[str, Any]
        if pictures:
            axes = ["height", "width", "channels"]
            feature = {"dtype": "image", "shape": values.shape[1:], "names": axes}
            shape, values = [3, 1, 1], values / 255
        else:
            shape = [values[0].size]
            feature = {"dtype": values.dtype.name, "shape": shape, "names": self._names.get(key)}
        if key not in self._features:
            self._features[key], self._statistics[key] = feature, Statistics(*shape)
        for each in (self._statistics[key], own := Statistics(*shape)):
            each.add(values)
        return own

    def _pack_rows(self) -> None:
        """As Python's objects, the episodes' statistics take four times the memory."""
        self._tables += [pa.Table.from_pylist(self._rows)] if self._rows else []
        self._rows = []

    def _write(self, table: Any) -> int:
        """Add the rows to the current file or to the next, and return its number."""
        if self._file is None or self._file_bytes > _FILE_MEGABYTES * 2**20:
            self.close()
            self._file_number, self._file_bytes = self._file_number + 1, 0
            chunk, file = divmod(self._file_number, _FILES_PER_CHUNK)
            path = self._path(_DATA_PATH.format(chunk_index=chunk, file_index=file))
            self._file = self.enter_context(pq.ParquetWriter(path, table.schema))
        self._file.write_table(table)
        self._file_bytes += table.nbytes
        return self._file_number

    def write_metadata(self) -> None:
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "fps": self._fps,
            "total_episodes": self._episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._sentences),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": _FILE_MEGABYTES,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": _DATA_PATH,
            "video_path": None,
            "features": self._features,
        }
        statistics = {key: each.result(self._frames) for key, each in self._statistics.items()}
        self._path("meta/info.json").write_text(json.dumps(info, indent=2))
        self._path("meta/stats.json").write_text(json.dumps(statistics, indent=2))
        self._pack_rows()
        episodes = pa.concat_tables(self._tables)
        pq.write_table(episodes, self._path("meta/episodes/chunk-000/file-000.parquet"))
        pq.write_table(_task_table(self._sentences), self._path("meta/tasks.parquet"))

    def _path(self, key: str) -> Path:
        path = self._folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _numbers(values: NDArray[Any]) -> Any:
    flat, width = pa.array(values.ravel()), values[0].size
    # LeRobot stores a width of 1 as a scalar.
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _task_table(sentences: Mapping[str, int]) -> Any:
    """LeRobot reads it with pandas, and looks for the sentence in the index."""
    kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": ours,
            "numpy_type": theirs,
            "metadata": None,
        }
        for name, (ours, theirs) in kinds.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table(
        {"task_index": list(sentences.values()), "task": list(sentences)},
        metadata={"pandas": json.dumps(pandas)},
    )
