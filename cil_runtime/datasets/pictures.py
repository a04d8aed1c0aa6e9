"""Pictures as PNG files, and the Parquet file that holds those of one shard."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from cil_runtime.datasets.scene import Pictures, Scene

_PREFIX = "image_"


def encode_picture(pixels: NDArray[np.uint8]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    return file.getvalue()


def decode_picture(data: bytes) -> NDArray[np.uint8]:
    """RGB `[H, W, 3]`."""
    return np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))


def encode_pictures(scenes: Sequence[Scene]) -> bytes:
    """One row for each frame, followed by one for each of its pictured outcomes."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        pa.concat_tables(_table(s, s.pictures) for s in scenes if s.pictures),
        sink,
        compression="none",
        use_dictionary=["task"],
        write_statistics=["task", "scene", "frame"],
    )
    return bytes(sink.getvalue())


def _table(scene: Scene, pictures: Pictures) -> Any:
    views = 1 + len(pictures.candidates)
    columns = {
        "task": pa.array([scene.task] * (scene.frames * views)),
        "scene": np.full(scene.frames * views, scene.index, np.int32),
        "frame": np.arange(scene.frames, dtype=np.int32).repeat(views),
        "candidate": pa.array([None, *pictures.candidates] * scene.frames, pa.int32()),
    }
    for camera, files in pictures.files.items():
        columns[_PREFIX + camera] = pa.array(files.ravel(), pa.binary())
    return pa.table(columns)


def decode_pictures(data: bytes, cameras: Sequence[str]) -> list[Pictures]:
    """Each scene's pictures from these cameras, still compressed."""
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    _, starts = np.unique(table["scene"].to_numpy(), return_index=True)
    scenes = []
    for start, stop in zip(starts, [*starts[1:], table.num_rows], strict=True):
        rows = table.slice(start, stop - start)
        views = int(np.count_nonzero(rows["frame"].to_numpy() == 0))
        files = {name: rows[_PREFIX + name].to_numpy().reshape(-1, views) for name in cameras}
        scenes.append(Pictures(tuple(rows["candidate"][1:views].to_pylist()), files))
    return scenes
