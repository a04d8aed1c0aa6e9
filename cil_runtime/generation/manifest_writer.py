"""Writes the manifest of a dataset that is being simulated.

Every change is a conditional write on top of the manifest last read, so generators that overlap
store each scene once. Shards are added or replaced by their equals, and never dropped.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets.digests import combine_digests
from cil_runtime.datasets.manifest import (
    CURRENT_KEY,
    SHARDS_FOLDER,
    VERSIONS_FOLDER,
    DatasetIdentity,
    DatasetManifest,
    Shard,
    version_key,
)
from cil_runtime.datasets.reader import parse_current, read_current
from cil_runtime.datasets.shards import first_scene_in, list_files
from cil_runtime.formats.fingerprints import differences, fingerprint_of
from cil_runtime.generation.plan import Coverage
from cil_runtime.storage import Conflict, Deleted, Store, Tagged

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    """A shard that is in the store, and the key of the damaged one that it stands in for."""

    shard: Shard
    replaces: str | None = None


def stored_tasks(store: Store, identity: DatasetIdentity) -> list[str]:
    """The tasks that have scenes in the store. Raises if those are another dataset's."""
    found = read_current(store)
    shards = _parse_same(store, found, identity).shards if found else ()
    return sorted({shard.task for shard in shards})


def keep_version(store: Store, version: int, data: bytes) -> None:
    """Copy a complete manifest to `manifests/`, unless it is there already."""
    kept = store.read_tagged(version_key(version))
    if kept is None or kept.data != data:
        store.write(version_key(version), data)


def _parse_same(store: Store, found: Tagged, identity: DatasetIdentity) -> DatasetManifest:
    stored = parse_current(store, found.data)
    if changed := differences(stored.identity, identity):
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"{store.uri} holds a different dataset: {'; '.join(changed)}. "
            "Use another storage.uri, or the same settings",
        )
    return stored


class ManifestWriter:
    """Opening one creates the dataset, or checks that the stored one is the same and resizes it."""

    def __init__(
        self,
        store: Store,
        identity: DatasetIdentity,
        scenes_per_task: int,
        policy_uri: str | None = None,
        teacher_uri: str | None = None,
    ) -> None:
        self._store = store
        self._identity = identity
        self._scenes_per_task = scenes_per_task
        self._tag: str | None = None
        self.manifest = DatasetManifest(
            version=1,
            complete=False,
            scenes_per_task=scenes_per_task,
            fingerprint=fingerprint_of(identity),
            content_digest=combine_digests([]),
            identity=identity,
            cil_version=__version__,
            policy_uri=policy_uri,
            teacher_uri=teacher_uri,
            shards=(),
        )
        self.coverage = Coverage()
        self._open()

    def check_writable(self) -> None:
        """Write the manifest over itself, so that a read-only credential fails before any work."""
        if not self._switch(self.manifest):
            self._refresh()

    def commit(self, offers: Sequence[Offer]) -> list[Shard]:
        """Add the shards, and return those left out because their scenes are stored already."""
        while True:
            merged = Coverage(self.manifest.shards)
            duplicates = [offer.shard for offer in offers if not _merge(merged, offer)]
            shards = tuple(merged.shards)
            if shards == self.manifest.shards or self._switch(self._successor(shards)):
                return duplicates
            self._refresh()

    def finish(self) -> None:
        """Check that every shard can be seen, and delete those that can no longer be committed."""
        listed = list_files(self._store, self.manifest.shards)
        for file in (file for shard in self.manifest.shards for file in shard.files):
            if (entry := listed.pop(file.key, None)) is None or entry.size != file.size:
                raise CilError(
                    Reason.STORAGE_UNAVAILABLE,
                    f"{self._store.url(file.key)} went missing or changed during generation; "
                    "running the dataset again rebuilds it",
                )
        if listed:
            try:
                self._sweep(set(listed))
            except CilError as error:
                log.warning("shards that aren't in the manifest were left in place: %s", error)

    @contextmanager
    def noticing_deletion(self) -> Iterator[None]:
        """If the work fails because the dataset was deleted, say so, and begin it again."""
        try:
            yield
        except (CilError, KeyboardInterrupt) as error:
            deleted = False
            with suppress(CilError):
                deleted = self._begin_again_if_deleted()
            if deleted and isinstance(error, CilError):
                raise Deleted(
                    Reason.STORAGE_UNAVAILABLE,
                    f"{self._store.uri} was deleted during generation; the next attempt makes the "
                    "missing scenes again",
                ) from error
            raise

    def _begin_again_if_deleted(self) -> bool:
        """Workers may have stored shards since, and without a manifest those look like damage."""
        if self._store.read_tagged(CURRENT_KEY):
            return False
        listed = {entry.key for entry in self._store.list(SHARDS_FOLDER)}
        left = tuple(shard for shard in self.manifest.shards if shard.key in listed)
        version = 1 + len(list(self._store.list(VERSIONS_FOLDER)))
        self._tag = None
        self._switch(self._successor(left).model_copy(update={"version": version}))
        return True

    def _sweep(self, keys: set[str]) -> None:
        # A later generator may have repaired a shard, or be growing the dataset, by now.
        latest = DatasetManifest.parse(self._store.read(CURRENT_KEY), self._store.url(CURRENT_KEY))
        for key in keys - {file.key for shard in latest.shards for file in shard.files}:
            first = first_scene_in(key)
            if first is not None and first < self._scenes_per_task:
                self._store.delete(key)

    def _open(self) -> None:
        while True:
            if not self._load():
                if self._switch(self.manifest):
                    return
            elif self.manifest.scenes_per_task == self._scenes_per_task:
                return
            else:
                self._refuse_shrinking()
                if self._switch(self._successor(self.manifest.shards)):
                    return

    def _refuse_shrinking(self) -> None:
        stored = max((shard.indices.stop for shard in self.manifest.shards), default=0)
        if stored > self._scenes_per_task:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.scenesPerTask is {self._scenes_per_task}, but {self._store.uri} already "
                f"has {stored} scenes of a task; ask for at least that, or use another storage.uri",
            )

    def _load(self) -> bool:
        found = read_current(self._store)
        if found is None:
            return False
        self._adopt(_parse_same(self._store, found, self._identity), found.data, found.tag)
        return True

    def _refresh(self) -> None:
        if not self._load():
            raise Deleted(Reason.STORAGE_UNAVAILABLE, f"{self._store.uri} has been deleted")
        if self.manifest.scenes_per_task != self._scenes_per_task:
            raise CilError(
                Reason.CONCURRENT_WRITER,
                f"another generator has taken over {self._store.uri}, with scenesPerTask "
                f"{self.manifest.scenes_per_task}",
            )

    def _successor(self, shards: tuple[Shard, ...]) -> DatasetManifest:
        scenes = sum(len(shard.frames) for shard in shards)
        return self.manifest.model_copy(
            update={
                "version": self.manifest.version + int(self.manifest.complete),
                "complete": scenes == self._scenes_per_task * len(self._identity.recipe.tasks),
                "scenes_per_task": self._scenes_per_task,
                "content_digest": combine_digests(shard.content_digest for shard in shards),
                "shards": shards,
            }
        )

    def _switch(self, manifest: DatasetManifest) -> bool:
        data = manifest.to_bytes()
        try:
            tag = self._store.write_if(CURRENT_KEY, data, self._tag)
        except Deleted:
            raise
        except Conflict:
            return False
        self._adopt(manifest, data, tag)
        return True

    def _adopt(self, manifest: DatasetManifest, data: bytes, tag: str) -> None:
        self.manifest, self._tag = manifest, tag
        self.coverage.shards = list(manifest.shards)
        # The writer of a complete version may have died before it made the copy.
        if manifest.complete:
            keep_version(self._store, manifest.version, data)


def _merge(coverage: Coverage, offer: Offer) -> bool:
    rivals = coverage.overlapping(offer.shard.task, offer.shard.indices)
    if [rival.key for rival in rivals] == [offer.replaces]:
        if [file.key for file in offer.shard.files] == [file.key for file in rivals[0].files]:
            return True
        coverage.shards.remove(rivals[0])
    elif rivals:
        return False
    coverage.add(offer.shard)
    return True
