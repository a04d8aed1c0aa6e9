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
from typing import NamedTuple

from cil_runtime.datasets.digests import combine_digests, scene_digest
from cil_runtime.datasets.encoding import encode_shard
from cil_runtime.datasets.manifest import SHARDS_FOLDER, Shard
from cil_runtime.datasets.scene import Scene
from cil_runtime.storage import Store, checksum

SHARD_BYTES = 128 * 2**20
"""A shard takes no further scene once `scene_bytes` of those in it add up to this."""


class EncodedShard(NamedTuple):
    """A shard's entry in the manifest, and the bytes that belong at its key."""

    shard: Shard
    data: bytes


def scene_bytes(scene: Scene) -> int:
    """Roughly what a scene takes before compression. Each record has two observations."""
    seen = scene.branches.next_observation
    return sum(map(len, scene.states)) + 2 * (seen.features.nbytes + seen.bodies.nbytes)


def build_shard(scenes: Sequence[Scene], *, with_policy: bool = False) -> EncodedShard:
    """Encode consecutive scenes of one task."""
    data = encode_shard(scenes)
    file_checksum = checksum(data)
    first = scenes[0]
    # Named by content: two writers either agree on the bytes or never touch each other's file.
    readable = re.sub(r"[^A-Za-z0-9-]", "_", first.task)
    name = f"{readable}-{first.index:06d}-{file_checksum.removeprefix('sha256:')[:16]}"
    shard = Shard(
        key=f"{SHARDS_FOLDER}/{name}.parquet",
        task=first.task,
        first_scene=first.index,
        frames=tuple(scene.frames for scene in scenes),
        size=len(data),
        checksum=file_checksum,
        md5=hashlib.md5(data, usedforsecurity=False).hexdigest(),
        content_digest=combine_digests(map(scene_digest, scenes)),
        simulator_steps=sum(scene.simulator_steps for scene in scenes),
        platform=current_platform(with_policy=with_policy),
    )
    return EncodedShard(shard, data)


@functools.cache
def current_platform(*, with_policy: bool) -> str:
    """The CPU and the numerical libraries, which together decide how floats are rounded."""
    cpu = platform.processor()
    if sys.platform == "linux":
        facts = Path("/proc/cpuinfo").read_text()
        named = re.search(r"^(?:model name|CPU part)\s*: (.*)", facts, re.MULTILINE)
        cpu = named[1].strip() if named else cpu
    libraries = ["numpy", "torch"] if with_policy else ["numpy"]
    machine = f"{sys.platform} {platform.machine()} {cpu}".strip()
    return ", ".join([machine, *(f"{name} {version(name)}" for name in libraries)])


def check_shards(store: Store, shards: Sequence[Shard]) -> Iterator[tuple[Shard, bool]]:
    """Each shard, and whether it is intact. Only those a listing can't vouch for are read."""
    listed = {entry.key: entry for entry in store.list(SHARDS_FOLDER)}

    def is_intact(shard: Shard) -> bool:
        entry = listed.get(shard.key)
        if entry is None or entry.size != shard.size:
            return False
        if entry.etag == shard.md5:
            return True
        found = store.read_tagged(shard.key)
        return found is not None and checksum(found.data) == shard.checksum

    with ThreadPoolExecutor(4) as pool:
        yield from zip(shards, pool.map(is_intact, shards), strict=True)


def first_scene_in(key: str) -> int | None:
    """The index that a shard's key starts at, or None for a file that cil didn't name."""
    named = re.fullmatch(rf"{SHARDS_FOLDER}/[\w-]+-(\d{{6,}})-[0-9a-f]{{16}}\.parquet", key)
    return int(named[1]) if named else None
