"""Writing a shard, and finding stored shards that are no longer what was written."""

import functools
import hashlib
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from cil_runtime.datasets.digests import combine_digests, scene_digest
from cil_runtime.datasets.encoding import encode_shard
from cil_runtime.datasets.manifest import (
    GENERATOR_VERSION,
    PICTURES_FOLDER,
    SHARDS_FOLDER,
    PictureFile,
    Shard,
)
from cil_runtime.datasets.pictures import encode_pictures
from cil_runtime.datasets.scene import Scene
from cil_runtime.storage import Entry, Store, checksum

SHARD_BYTES = 128 * 2**20
"""A shard takes no further scene once `scene_bytes` of those in it add up to this."""


class EncodedShard(NamedTuple):
    """A shard's entry in the manifest, and the bytes that belong at its key."""

    shard: Shard
    data: bytes
    pictures: bytes = b""
    draw_seconds: float = 0.0


def scene_bytes(scene: Scene) -> int:
    """Roughly what a scene takes before compression. Each record has two observations."""
    seen = scene.branches.next_observation
    pictures = scene.pictures.size if scene.pictures else 0
    return sum(map(len, scene.states)) + 2 * (seen.features.nbytes + seen.bodies.nbytes) + pictures


def build_shard(scenes: Sequence[Scene], *, with_policy: bool = False) -> EncodedShard:
    """Encode consecutive scenes of one task."""
    data = encode_shard(scenes)
    first, pictures, sidecar = scenes[0], b"", None
    if count := sum(scene.pictures.count for scene in scenes if scene.pictures):
        pictures = encode_pictures(scenes)
        sidecar = PictureFile(**_file_fields(PICTURES_FOLDER, first, pictures), count=count)
    shard = Shard(
        **_file_fields(SHARDS_FOLDER, first, data),
        task=first.task,
        first_scene=first.index,
        frames=tuple(scene.frames for scene in scenes),
        content_digest=combine_digests(map(scene_digest, scenes)),
        simulator_steps=sum(scene.simulator_steps for scene in scenes),
        platform=current_platform(with_policy=with_policy),
        pictures=sidecar,
        search=first.is_search,
        can_fail=first.is_search and any(scene.has_failure for scene in scenes),
    )
    return EncodedShard(shard, data, pictures)


def _file_fields(folder: str, first: Scene, data: bytes) -> dict[str, Any]:
    # Named by content: two writers either agree on the bytes or never touch each other's file.
    readable, file_checksum = re.sub(r"[^A-Za-z0-9-]", "_", first.task), checksum(data)
    name = f"{readable}-{first.index:06d}-{file_checksum.removeprefix('sha256:')[:16]}"
    return {
        "key": f"{folder}/{name}.parquet",
        "size": len(data),
        "checksum": file_checksum,
        "md5": hashlib.md5(data, usedforsecurity=False).hexdigest(),
    }


@functools.cache
def current_platform(*, with_policy: bool) -> str:
    """The CPU, the numerical libraries and the generator, which together decide a scene's bits."""
    cpu = platform.processor()
    if sys.platform == "linux":
        facts = Path("/proc/cpuinfo").read_text()
        named = re.search(r"^(?:model name|CPU part)\s*: (.*)", facts, re.MULTILINE)
        cpu = named[1].strip() if named else cpu
        # Clouds give several generations one name, and torch rounds differently on them.
        if kind := re.search(r"^cpu family\s*: (\d+)\nmodel\s*: (\d+)", facts, re.MULTILINE):
            cpu += f" (family {kind[1]}, model {kind[2]})"
    libraries = ["numpy", "torch"] if with_policy else ["numpy"]
    machine = f"{sys.platform} {platform.machine()} {cpu}".strip()
    versions = [f"{name} {version(name)}" for name in libraries]
    return ", ".join([machine, *versions, f"generator {GENERATOR_VERSION}"])


def list_files(store: Store, shards: Sequence[Shard]) -> dict[str, Entry]:
    """All that is stored in the folders that these shards' files belong in."""
    folders = [SHARDS_FOLDER, *[PICTURES_FOLDER] * any(shard.pictures for shard in shards)]
    return {entry.key: entry for folder in folders for entry in store.list(folder)}


def check_shards(store: Store, shards: Sequence[Shard]) -> Iterator[tuple[Shard, bool]]:
    """Each shard, and whether it is intact. S3 keeps the ETag of a file that decays, so read it."""

    def is_intact(file: Shard | PictureFile) -> bool:
        found = store.read_tagged(file.key)
        return found is not None and checksum(found.data) == file.checksum

    with ThreadPoolExecutor(4) as pool:
        intact = pool.map(lambda shard: all(map(is_intact, shard.files)), shards)
        yield from zip(shards, intact, strict=True)


def first_scene_in(key: str) -> int | None:
    """The index that a shard's key starts at, or None for a file that cil didn't name."""
    folder = f"(?:{SHARDS_FOLDER}|{PICTURES_FOLDER})"
    named = re.fullmatch(rf"{folder}/[\w-]+-(\d{{6,}})-[0-9a-f]{{16}}\.parquet", key)
    return int(named[1]) if named else None
