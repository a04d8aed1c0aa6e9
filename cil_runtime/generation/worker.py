"""A worker: one live simulator that plays scenes and writes them as shards."""

import logging
import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.photographer import with_pictures
from cil_runtime.branching.player import Player
from cil_runtime.branching.start import start_player
from cil_runtime.branching.unchanged import require_unchanged
from cil_runtime.datasets import Dataset, open_dataset
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetIdentity, Shard
from cil_runtime.datasets.scene import Scene
from cil_runtime.datasets.shards import SHARD_BYTES, EncodedShard, build_shard, scene_bytes
from cil_runtime.demonstrations.takes import Starts
from cil_runtime.executor import Step
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.source import StoredScenes
from cil_runtime.simulators.seeds import scenes_named
from cil_runtime.storage import open_store

log = logging.getLogger(__name__)

# Added to the scene timeout for starting a simulator and for an upload, which take their own time.
SLACK_SECONDS = 120
# Scenes that take this many times longer than the last ones are played again by another worker.
_LATE_FACTOR = 60
_MOST_UPLOAD_TRIES = 5


@dataclass(frozen=True)
class WorkerSettings:
    """What every worker of one attempt is told."""

    recipe: DatasetRecipe
    storage: Location
    scene_timeout: float
    policy: Location | None = None
    begun: DatasetIdentity | None = None
    """The identity of the dataset that is already stored, if any."""
    teacher: Location | None = None
    source: Location | None = None
    source_version: int | None = None
    starts: Starts | None = None


class Written(NamedTuple):
    """A shard that is durable in the store, and the key of the damaged one that it replaces."""

    shard: Shard
    replaces: str | None
    upload_seconds: float
    draw_seconds: float
    retries: int


class Progress(NamedTuple):
    """How far a unit has got."""

    written: tuple[Written, ...] = ()
    scenes_played: int = 0


class Worker:
    """The object that each of an executor's processes holds."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._location = settings.storage
        self._store = open_store(settings.storage)
        self._store.check_access()
        self._player: Player | StoredScenes
        if settings.source:
            source = open_dataset(settings.source, settings.source_version)
            self._player = StoredScenes(source, settings.recipe)
            identity = self._player.identity
        else:
            self._player, identity = start_player(
                settings.recipe, settings.policy, settings.begun, settings.teacher
            )
            if settings.starts:
                settings.starts.install(self._player.batch)
        self._identity = identity
        self._recipe, self._scene_timeout = settings.recipe, settings.scene_timeout
        self._batch_seconds: dict[str, float] = {}
        self._stored: Dataset | None = None
        self._checked = False

    def identity(self) -> DatasetIdentity:
        return self._identity

    def check_stored(self, task: str) -> None:
        """Raise if the simulator no longer gives the stored scenes of a task."""
        if isinstance(self._player, StoredScenes):
            return
        if self._stored is None:
            self._check_same_store()
            self._stored = open_dataset(self._location, unfinished=True)
        require_unchanged(self._stored, self._player, task)

    def make(self, unit: Unit, identity: DatasetIdentity) -> Generator[Step, bool, Progress]:
        """Play and store a unit, as several shards if its scenes are large."""
        self._stored = None
        if not self._checked:
            self._check_same_store()
            self._check_identity(identity)
            self._checked = True
        written: tuple[Written, ...] = ()
        held: list[Scene] = []
        held_bytes, draw_seconds, played = 0, 0.0, 0
        while played < len(unit.indices):
            progress = Progress(written, played)
            for scene in (yield from self._play_batch(unit.task, unit.indices[played:], progress)):
                if self._recipe.cameras:
                    where = _where(unit.task, range(scene.index, scene.index + 1))
                    yield Step(f"in {where}", self._scene_timeout, Progress(written, played))
                    began = time.monotonic()
                    scene = with_pictures(scene, self._player.simulator, self._recipe)
                    draw_seconds += time.monotonic() - began
                held.append(scene)
                held_bytes, played = held_bytes + scene_bytes(scene), played + 1
                # A repair must give the one shard that it replaces.
                if played == len(unit.indices) or (held_bytes >= SHARD_BYTES and not unit.repairs):
                    activity = f"while writing {_where(unit.task, unit.indices)}"
                    seconds = self._scene_timeout + SLACK_SECONDS
                    yield Step(activity, seconds, Progress(written, played))
                    written += (self._write(unit, held, draw_seconds),)
                    held, held_bytes, draw_seconds = [], 0, 0.0
        return Progress(written, played)

    def _play_batch(
        self, task: str, left: range, progress: Progress
    ) -> Generator[Step, bool, list[Scene]]:
        """As many of the scenes that are left as the player takes at once."""
        indices = left[: self._identity.lanes or 1]
        seconds = self._scene_timeout * len(indices)
        if task in self._batch_seconds:
            seconds = min(seconds, _LATE_FACTOR * max(self._batch_seconds[task], 1))
        if (yield Step(f"in {_where(task, indices)}", seconds, progress)):
            # The unit was on a lost worker. One scene at a time shows which is to blame.
            yield Step(f"in {_where(task, left[:1])}", self._scene_timeout, progress)
            return self._player.play_many(task, left[:1])
        began = time.monotonic()
        scenes = self._player.play_many(task, indices)
        self._batch_seconds[task] = time.monotonic() - began
        return scenes

    def _write(self, unit: Unit, scenes: list[Scene], draw_seconds: float) -> Written:
        encoded = build_shard(scenes, with_policy=self._identity.has_policy)
        if isinstance(self._player, StoredScenes):
            platform = {"platform": self._player.platform_of(encoded.shard)}
            encoded = encoded._replace(shard=encoded.shard.model_copy(update=platform))
        if unit.repairs and unit.repairs.content_digest != encoded.shard.content_digest:
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"{self._store.url(unit.repairs.key)} is damaged, and its scenes come out "
                f"differently here, so it was not replaced. It was made on "
                f"{unit.repairs.platform}; this is {encoded.shard.platform}. Repair it there, with "
                "the release of cil that made it, or use another storage.uri",
            )
        began, repeated_before = time.monotonic(), self._store.retries
        retries = self._upload(encoded) + self._store.retries - repeated_before
        replaces = unit.repairs.key if unit.repairs else None
        return Written(encoded.shard, replaces, time.monotonic() - began, draw_seconds, retries)

    def _upload(self, encoded: EncodedShard) -> int:
        """Returns how many tries failed."""
        failures = 0
        while True:
            try:
                self._store.write(encoded.shard.key, encoded.data)
                if encoded.shard.pictures:
                    self._store.write(encoded.shard.pictures.key, encoded.pictures)
                return failures
            except CilError as error:
                failures += 1
                if not error.reason.retryable or failures == _MOST_UPLOAD_TRIES:
                    raise
                log.warning("%s; trying again", error)

    def _check_identity(self, identity: DatasetIdentity) -> None:
        if changed := differences(self._identity, identity):
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                f"a worker would make different scenes than the rest: {'; '.join(changed)}",
            )

    def _check_same_store(self) -> None:
        if self._store.read_tagged(CURRENT_KEY) is None:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"a worker doesn't see the dataset that the driver began at {self._store.uri}; "
                "use S3, or a folder that every Ray node mounts at the same path",
            )


def _where(task: str, indices: range) -> str:
    return f"task {task!r}, {scenes_named(indices)}"
