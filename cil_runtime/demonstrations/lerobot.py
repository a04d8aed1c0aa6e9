"""Reads a LeRobot folder of version 2 or 3, without LeRobot."""

import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.demonstrations.recording import Contents, Episode, Place, as_rows, is_raster
from cil_runtime.demonstrations.video import frames_at
from cil_runtime.storage import Store

INFO_KEY = "meta/info.json"
_BATCH_ROWS = 64

Row = dict[str, Any]


class _Feature(BaseModel):
    dtype: str
    shape: list[int]
    names: Any = None
    info: dict[str, Any] | None = None

    @property
    def is_camera(self) -> bool:
        depth = any(value for key, value in (self.info or {}).items() if "depth_map" in key)
        return self.dtype in ("image", "video") and 3 in self.shape and not depth

    @property
    def column_names(self) -> list[str]:
        """Given as a list, or as lists under headings such as `motors`."""
        names = self.names
        if isinstance(names, dict) and all(isinstance(each, list) for each in names.values()):
            names = list(itertools.chain(*names.values()))
        complete = isinstance(names, list) and len(set(map(str, names))) == math.prod(self.shape)
        return list(map(str, names)) if complete else []


class _Info(BaseModel):
    codebase_version: str
    fps: PositiveFloat
    total_episodes: int
    features: dict[str, _Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000


class LeRobot:
    """Version 2 has files for each episode. In version 3, episodes follow each other in a file."""

    def __init__(self, store: Store, info: bytes) -> None:
        self._store = store
        try:
            self._info = _Info.model_validate_json(info.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            message = f"{store.url(INFO_KEY)} is damaged: {describe(error.errors()[0])}"
            raise CilError(Reason.DAMAGED_DATA, message) from None
        if not re.match(r"v[23]\.", version := self._info.codebase_version):
            message = f"{store.uri} has LeRobot's format {version}; cil reads v2.0, v2.1 and v3"
            raise CilError(Reason.UNSUPPORTED_FORMAT, message)
        self._shared_files = version.startswith("v3")
        features = self._info.features
        numeric = {k: f for k, f in features.items() if re.match("bool|u?int|float", f.dtype)}
        self._cameras = {_short(key): key for key, each in features.items() if each.is_camera}
        seen = [k for k in features if re.match("observation|state", k)]
        states = [k for k in seen if k in numeric and not is_raster(k, features[k].shape)]
        self.contents = Contents(
            first=self._place(self._data_key(row := next(self._listed())), row),
            episodes=self._info.total_episodes,
            widths={key: math.prod(each.shape) for key, each in numeric.items()},
            observations={key: _short(key) for key in states},
            cameras=list(self._cameras),
            action_key="actions" if "actions" in numeric and "action" not in numeric else "action",
            reward_key="next.reward",
            success_key="next.success",
            names={key: each.column_names for key, each in numeric.items() if each.column_names},
            frames_per_second=self._info.fps,
            whole_numbers={key for key, each in numeric.items() if "float" not in each.dtype},
            left_out=[key for key in seen if key not in states and not features[key].is_camera],
        )

    def episodes(self, keys: Sequence[str], cameras: Sequence[str]) -> Iterator[Episode]:
        shown = {name: self._cameras[name] for name in cameras}
        stills = [key for key in shown.values() if self._info.features[key].dtype == "image"]
        columns = list(dict.fromkeys([*keys, *stills, "episode_index", "frame_index", "timestamp"]))
        with ExitStack() as stack:
            data = _Cursor(stack.enter_context(_OpenFile(self._store)), columns)
            videos = {key: stack.enter_context(_OpenFile(self._store)) for key in shown.values()}
            for row in self._listed():
                place, frames = self._place(self._data_key(row), row), row["length"]
                table = data.episode(self._data_key(row), row["episode_index"], place)
                if table.num_rows != frames or table["frame_index"].to_pylist() != [*range(frames)]:
                    raise place.fault(
                        f"its {table.num_rows} rows aren't the frames 0 to {frames - 1} that meta/ "
                        "lists, so its end is unclear"
                    )
                widths = self.contents.widths
                yield Episode(
                    place,
                    next(iter(row.get("tasks") or ()), None),
                    {k: as_rows(_values(table[k]), k, (frames, widths[k]), place) for k in keys},
                    {
                        name: self._stills(table[key], key, place)
                        if key in stills
                        else self._film(videos[key], key, row, table["timestamp"].to_numpy())
                        for name, key in shown.items()
                    },
                )

    def _listed(self) -> Iterator[Row]:
        """What meta/ says of each episode."""
        listing = "meta/episodes" if self._shared_files else "meta/episodes.jsonl"
        count, url = 0, self._store.url(listing)
        try:
            for row in self._tabled(listing) if self._shared_files else self._lines(listing):
                count += 1
                yield row | {name: int(row[name]) for name in ("episode_index", "length")}
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise CilError(Reason.DAMAGED_DATA, f"{url} is damaged: {error!r}") from error
        if not count or count != self._info.total_episodes:
            raise CilError(
                Reason.DAMAGED_DATA,
                f"{url} lists {count} episodes, and {INFO_KEY} {self._info.total_episodes}; a "
                "download may be unfinished, or the writer's finalize() wasn't called",
            )

    def _lines(self, key: str) -> Iterator[Row]:
        return (json.loads(line) for line in self._store.read(key).splitlines() if line.strip())

    def _tabled(self, folder: str) -> Iterator[Row]:
        for key in [entry.key for entry in self._store.list(folder)]:
            if key.endswith(".parquet"):
                with self._store.local_copy(key) as path, pq.ParquetFile(path) as file:
                    names = [name for name in file.schema_arrow.names if "stats/" not in name]
                    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
                        yield from batch.to_pylist()

    def _place(self, key: str, row: Row) -> Place:
        return Place(self._store.url(key), str(row["episode_index"]))

    def _data_key(self, row: Row) -> str:
        return self._key(self._info.data_path, row, "data")

    def _key(self, template: str | None, row: Row, folder: str, video_key: str = "") -> str:
        number = row["episode_index"]
        values = {"episode_index": number, "episode_chunk": number // self._info.chunks_size}
        values |= {name: row.get(f"{folder}/{name}") for name in ("chunk_index", "file_index")}
        try:
            return str(template).format(**values, video_key=video_key)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            problem = f"meta/ doesn't say where its {folder} is: {error!r}"
            raise self._place(INFO_KEY, row).fault(problem) from error

    def _stills(self, column: Any, key: str, place: Place) -> Iterator[Image.Image]:
        for frame, cell in enumerate(column):
            try:
                with Image.open(io.BytesIO(cell["bytes"].as_py())) as picture:
                    yield picture.convert("RGB")
            except (OSError, SyntaxError, TypeError, ValueError) as error:
                raise place.fault(f"{key} has no whole picture in frame {frame}") from error

    def _film(self, file: "_OpenFile", key: str, row: Row, times: Any) -> Iterator[Image.Image]:
        name = self._key(self._info.video_path, row, f"videos/{key}", key)
        place, start = self._place(name, row), row.get(f"videos/{key}/from_timestamp") or 0.0
        wanted = (start + times.astype(np.float64)).tolist()
        return frames_at(file.path(name, place), wanted, 0.5 / self._info.fps, place)


def _short(key: str) -> str:
    return re.sub(r"^observations?\.(images?\.|state\.)?", "", key)


def _values(column: Any) -> Any:
    """One array for each frame. A null becomes NaN, or fails to become a number."""
    rows = column.to_numpy()
    return column.to_pylist() if rows.dtype == np.asarray(rows[0]).dtype == object else list(rows)


class _OpenFile(ExitStack):
    """Keeps one file of a store on the local disk, until another is asked for."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store, self._path = store, Path()
        self.key: str | None = None

    def path(self, key: str, place: Place) -> Path:
        if key != self.key:
            self.close()
            path = self.enter_context(self._store.local_copy(key))
            if path is None:
                raise place.fault("the file is missing")
            self.key, self._path = key, path
        return self._path


class _Cursor:
    """Reads episodes out of Parquet files, a few rows at a time."""

    def __init__(self, file: _OpenFile, columns: list[str]) -> None:
        self._file, self._columns = file, columns
        self._runs: Iterator[tuple[int, Iterator[Any]]] = iter(())

    def episode(self, key: str, number: int, place: Place) -> Any:
        """An episode's rows. The file is read again from its start only if they were passed."""
        try:
            for afresh in (key != self._file.key, True):
                if afresh:
                    pieces = self._pieces(self._file.path(key, place), place)
                    self._runs = itertools.groupby(pieces, lambda p: p["episode_index"][0].as_py())
                for found, run in self._runs:
                    if found == number:
                        return pa.Table.from_batches(run)
        except (pa.ArrowException, OSError) as error:
            raise place.fault(f"the file is truncated or damaged: {error}") from error
        raise place.fault("the file has no rows of it")

    def _pieces(self, path: Path, place: Place) -> Iterator[Any]:
        """Batches of rows, each of one episode."""
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            if missing := [key for key in self._columns if key not in file.schema_arrow.names]:
                raise place.fault(f"the key {missing[0]} is missing")
            for batch in file.iter_batches(_BATCH_ROWS, columns=self._columns, use_threads=False):
                cuts = np.flatnonzero(np.diff(batch["episode_index"].to_numpy())) + 1
                for start, stop in itertools.pairwise([0, *cuts, len(batch)]):
                    yield batch.slice(start, stop - start)
