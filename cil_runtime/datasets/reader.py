"""Reading one version of a dataset, as scenes or as flat records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.api.location import Location
from cil_runtime.datasets.decoding import decode_records, decode_scenes
from cil_runtime.datasets.digests import combine_digests
from cil_runtime.datasets.encoding import SCHEMA
from cil_runtime.datasets.manifest import (
    CURRENT_KEY,
    SHARDS_FOLDER,
    VERSIONS_FOLDER,
    DatasetManifest,
    Shard,
    version_key,
)
from cil_runtime.datasets.pictures import decode_pictures
from cil_runtime.datasets.scene import Scene
from cil_runtime.formats.loops import LOOP_KEY, LoopRecord, stage_folder
from cil_runtime.storage import Store, Tagged, open_store


@dataclass(frozen=True)
class Dataset:
    """The scenes of one manifest. Later growth doesn't change what it reads."""

    store: Store
    manifest: DatasetManifest

    @property
    def parts(self) -> Sequence["Dataset"]:
        """The datasets that it consists of, each made with one recipe."""
        return [self]

    def scenes(self, *, states: bool = True, pictures: bool = False) -> Iterator[Scene]:
        """Every scene, by task and then index, holding one shard in memory at a time."""
        for shard in self.manifest.shards:
            yield from self.read_shard(shard, states=states, pictures=pictures)

    def records(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """One table for each shard, with one row for each candidate."""
        for name in columns or ():
            if name not in SCHEMA.names:
                hint = suggestion(name, SCHEMA.names)
                raise CilError(Reason.INVALID_SETTINGS, f"a dataset has no column {name!r}{hint}")
        return (decode_records(self.fetch_shard(shard), columns) for shard in self.manifest.shards)

    def read_shard(
        self, shard: Shard, *, states: bool = True, pictures: bool = False
    ) -> list[Scene]:
        """A shard's scenes. Without `states`, each snapshot is left empty."""
        cameras = self.manifest.identity.recipe.cameras if pictures and shard.pictures else None
        names = [camera.name for camera in cameras or ()]
        files = self.fetch_shard(shard), self.fetch_shard(shard, pictures=True) if names else b""
        return self.decode_shard(*files, names, states=states)

    def decode_shard(
        self,
        data: bytes,
        pictures: bytes = b"",
        cameras: Sequence[str] = (),
        *,
        states: bool = True,
    ) -> list[Scene]:
        """The scenes in a shard's file, with the `pictures` of `cameras`."""
        scenes = decode_scenes(data, self.manifest.identity, states=states)
        if not cameras:
            return scenes
        shown = zip(scenes, decode_pictures(pictures, cameras), strict=True)
        return [replace(scene, pictures=own) for scene, own in shown]

    def fetch_shard(self, shard: Shard, *, pictures: bool = False) -> bytes:
        """The Parquet bytes of a shard or of its pictures, checked against the manifest."""
        file = shard.files[pictures]
        try:
            return self.store.read_checked(file.key, file.checksum)
        except CilError as error:
            if error.reason is not Reason.DAMAGED_DATA:
                raise
            # A repair with another release of pyarrow, or another GL driver, gives a new key.
            for later in _current_manifest(self.store).shards:
                other = later.files[pictures]
                if later.content_digest == shard.content_digest and other.key != file.key:
                    return self.store.read_checked(other.key, other.checksum)
            message = f"{error}; to rebuild it, run the dataset again"
            raise CilError(Reason.DAMAGED_DATA, message) from error


@dataclass(frozen=True)
class LoopScenes(Dataset):
    """The scenes of the rounds that a loop has kept. The identity is the latest round's."""

    rounds: Sequence[Dataset]

    @property
    def parts(self) -> Sequence[Dataset]:
        return self.rounds

    def read_shard(self, shard: Shard, **options: bool) -> list[Scene]:
        return self._round_of(shard).read_shard(shard, **options)

    def fetch_shard(self, shard: Shard, *, pictures: bool = False) -> bytes:
        return self._round_of(shard).fetch_shard(shard, pictures=pictures)

    def _round_of(self, shard: Shard) -> Dataset:
        return next(each for each in self.rounds if shard in each.manifest.shards)


def _loop_scenes(store: Store, loop: LoopRecord) -> LoopScenes:
    kept = [stage_folder(each.round, "dataset") for each in loop.history if not each.pruned]
    if not (rounds := [_open(store.child(folder), None, unfinished=False) for folder in kept]):
        raise CilError(Reason.NOT_FOUND, f"the loop at {store.uri} has finished no round yet")
    shards = tuple(shard for each in rounds for shard in each.manifest.shards)
    whole = {"shards": shards, "content_digest": combine_digests(s.content_digest for s in shards)}
    return LoopScenes(store, rounds[-1].manifest.model_copy(update=whole), rounds)


def read_current(store: Store) -> Tagged | None:
    """The current manifest's bytes, or None if no dataset has been begun here."""
    if found := store.read_tagged(CURRENT_KEY):
        return found
    if not any(any(store.list(folder)) for folder in (VERSIONS_FOLDER, SHARDS_FOLDER)):
        return None
    # A generator may have started since the first read, and it writes the manifest before all else.
    if found := store.read_tagged(CURRENT_KEY):
        return found
    raise CilError(
        Reason.DAMAGED_DATA,
        f"{store.url(CURRENT_KEY)} is missing, but other files of a dataset are there; "
        f"{_way_back(store)}",
    )


def parse_current(store: Store, data: bytes) -> DatasetManifest:
    try:
        return DatasetManifest.parse(data, store.url(CURRENT_KEY))
    except CilError as error:
        if error.reason is not Reason.DAMAGED_DATA:
            raise
        raise CilError(error.reason, f"{error}; {_way_back(store)}") from error


def _way_back(store: Store) -> str:
    if kept := max((entry.key for entry in store.list(VERSIONS_FOLDER)), default=None):
        return f"copy {kept} in its place and run the dataset again"
    return (
        "no finished version is kept there, so use an empty prefix, or if this was a dataset, "
        f"delete {CURRENT_KEY} and {SHARDS_FOLDER}/ and run it again"
    )


def is_dataset(store: Store) -> bool:
    return read_current(store) is not None


def open_dataset(
    location: Location | str | Path, version: int | None = None, *, unfinished: bool = False
) -> Dataset:
    """Open `version`, or else the latest complete one. Of a loop, open its rounds' scenes.

    With `unfinished`, the latest version is opened even while it is being generated.
    """
    store = open_store(location)
    if loop := store.read_tagged(LOOP_KEY):
        return _loop_scenes(store, LoopRecord.parse(loop.data, store.url(LOOP_KEY)))
    return _open(store, version, unfinished=unfinished)


def _open(store: Store, version: int | None, *, unfinished: bool) -> Dataset:
    current = _current_manifest(store)
    if version is None:
        version = current.version if current.complete or unfinished else current.version - 1
    if version == current.version and (current.complete or unfinished):
        return Dataset(store, current)
    if version == 0:
        wanted = current.scenes_per_task * len(current.identity.recipe.tasks)
        raise CilError(
            Reason.NOT_FOUND,
            f"the dataset at {store.uri} is unfinished, with {current.scene_count} of {wanted} "
            "scenes; wait for it, or run it again",
        )
    key = version_key(version)
    return Dataset(store, DatasetManifest.parse(store.read(key), store.url(key)))


def _current_manifest(store: Store) -> DatasetManifest:
    found = read_current(store)
    if found is None:
        raise CilError(Reason.NOT_FOUND, f"no dataset at {store.uri}: it has no {CURRENT_KEY}")
    return parse_current(store, found.data)
