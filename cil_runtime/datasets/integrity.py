"""The thorough check of a stored dataset: every byte read, and every scene hashed again."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.digests import combine_digests, scene_digest
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetManifest, Shard, version_key
from cil_runtime.datasets.reader import Dataset


def find_damage(dataset: Dataset) -> Iterator[str]:
    """One message for each damaged file. A store that can't be read raises instead."""
    yield from _check_manifests(dataset)
    with ThreadPoolExecutor(4) as pool:
        yield from filter(
            None, pool.map(lambda s: _check_shard(dataset, s), dataset.manifest.shards)
        )


def _check_manifests(dataset: Dataset) -> Iterator[str]:
    current, store = dataset.manifest, dataset.store
    if not _adds_up(current):
        yield f"{store.url(CURRENT_KEY)} is damaged: its shards don't add up to its contentDigest"
    for version in range(1, current.version + int(current.complete)):
        key = version_key(version)
        try:
            kept = DatasetManifest.parse(store.read(key), store.url(key))
        except CilError as error:
            if error.reason not in {Reason.DAMAGED_DATA, Reason.NOT_FOUND}:
                raise
            yield error.message
            continue
        if not _adds_up(kept) or (version == current.version and kept != current):
            yield f"{store.url(key)} disagrees with {CURRENT_KEY} or with itself"


def _adds_up(manifest: DatasetManifest) -> bool:
    return combine_digests(s.content_digest for s in manifest.shards) == manifest.content_digest


def _check_shard(dataset: Dataset, shard: Shard) -> str | None:
    try:
        scenes = dataset.read_shard(shard, pictures=True)
    except CilError as error:
        if error.reason is not Reason.DAMAGED_DATA:
            raise
        return error.message
    listed = [(shard.task, *pair) for pair in zip(shard.indices, shard.frames, strict=True)]
    found = [(scene.task, scene.index, scene.frames) for scene in scenes]
    if found != listed or combine_digests(map(scene_digest, scenes)) != shard.content_digest:
        return f"{dataset.store.url(shard.key)} doesn't hold the scenes that {CURRENT_KEY} lists"
    if shard.pictures and shard.pictures.count != sum(
        s.pictures.count for s in scenes if s.pictures
    ):
        url = dataset.store.url(shard.pictures.key)
        return f"{url} doesn't hold the pictures that {CURRENT_KEY} lists"
    return None
