"""A worker: one live simulator that plays scenes and writes them as shards. It knows no Ray."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.branching.lanes import LanePlayer
from cil_runtime.branching.photographer import with_pictures
from cil_runtime.branching.player import ScenePlayer
from cil_runtime.branching.start import start_player
from cil_runtime.branching.unchanged import require_unchanged
from cil_runtime.datasets import Dataset, open_dataset
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetIdentity
from cil_runtime.datasets.scene import Scene
from cil_runtime.datasets.shards import SHARD_BYTES, build_shard, scene_bytes
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.generation.origin import Origin
from cil_runtime.generation.plan import Unit
from cil_runtime.generation.source import StoredScenes
from cil_runtime.generation.uploads import Uploaded, Uploader
from cil_runtime.storage import open_store

# Added to the scene timeout for starting a simulator and for an upload, which take their own time.
SLACK_SECONDS = 120


@dataclass(frozen=True)
class WorkerSettings:
    """What every worker of one attempt is told."""

    recipe: DatasetRecipe
    storage: Location
    policy: Location | None = None
    origin: Origin | None = None
    begun: DatasetIdentity | None = None
    """The identity of the dataset that is already stored, if any."""
    teacher: Location | None = None
    source: Location | None = None
    source_version: int | None = None


class Answer(NamedTuple):
    """All that goes back to the driver."""

    uploaded: Uploaded
    seconds_per_scene: float | None = None


def hung(activity: str, seconds: float) -> CilError:
    return CilError(
        Reason.SIMULATOR_FAILED,
        f"the simulator hung {activity}: no answer in {seconds:.0f} s. If it is only slow, raise "
        "sceneTimeoutSeconds",
    )


def replaying(task: str) -> str:
    return f"while replaying stored scenes of task {task!r}"


class Worker:
    """Call `start` once. Then for each unit, `play` its scenes in order, and `write` them.

    A unit whose scenes are large is stored as several shards, the first ones while it is played.
    """

    def start(self, settings: WorkerSettings) -> DatasetIdentity:
        if settings.origin:
            settings.origin.enter()
        self._location = settings.storage
        self._store = open_store(settings.storage)
        self._store.check_access()
        self._uploader = Uploader(self._store)
        self._player: ScenePlayer | LanePlayer | StoredScenes
        if settings.source:
            source = open_dataset(settings.source, settings.source_version)
            self._player = StoredScenes(source, settings.recipe)
            identity = self._player.identity
        else:
            self._player, identity = start_player(
                settings.recipe, settings.policy, settings.begun, settings.teacher
            )
        self._recipe, self._draw_seconds = settings.recipe, 0.0
        self._lanes = identity.lanes or 1
        self._with_policy = identity.has_policy
        self._scenes: list[Scene] = []
        self._held_bytes = 0
        self._played: list[tuple[str, int]] = []
        self._stored: Dataset | None = None
        self._sees_dataset = self._unfinished = False
        return identity

    def check_stored(self, task: str) -> None:
        """Raise if the simulator no longer gives the stored scenes of a task."""
        if isinstance(self._player, StoredScenes):
            return
        if self._stored is None:
            self._check_same_store()
            self._stored = open_dataset(self._location, unfinished=True)
        require_unchanged(self._stored, self._player, task)

    def play(self, unit: Unit, indices: range) -> Answer:
        pace = self._play(unit, indices)
        return Answer(self._uploader.collect(), pace)

    def write(self, unit: Unit) -> Answer:
        """Begin the upload of the scenes played. A later answer says when they are stored."""
        played, self._played = self._played, []
        # This call may have been queued behind one that failed.
        if played != [(unit.task, index) for index in unit.indices]:
            raise RuntimeError(f"the scenes played are not those of {unit}")
        earlier = self._uploader.collect()
        self._upload_held_scenes(unit)
        return Answer(earlier)

    def play_and_write(self, unit: Unit) -> Answer:
        """For a unit so short that a second call would add much to its cost."""
        pace = self._play(unit, unit.indices)
        return Answer(self.write(unit).uploaded, pace)

    def flush(self) -> Answer:
        """Wait for the uploads under way. One that fails is begun again, and needs another call."""
        return Answer(self._uploader.collect(wait=True))

    def _play(self, unit: Unit, indices: range) -> float:
        self._stored = None
        if not self._sees_dataset:
            self._check_same_store()
        # A call may be queued behind one that fails, after which the simulator can't be trusted.
        if self._unfinished:
            raise RuntimeError("this worker's simulator has failed before")
        began, self._unfinished = time.monotonic(), True
        for start in range(0, len(indices), self._lanes):
            self._upload_if_full(unit)
            self._hold(unit, self._player.play_many(unit.task, indices[start:][: self._lanes]))
        self._unfinished = False
        return (time.monotonic() - began) / len(indices)

    def _hold(self, unit: Unit, scenes: list[Scene]) -> None:
        for scene in scenes:
            self._upload_if_full(unit)
            if self._recipe.cameras:
                began = time.monotonic()
                scene = with_pictures(scene, self._player.simulator, self._recipe)
                self._draw_seconds += time.monotonic() - began
            self._scenes.append(scene)
            self._held_bytes += scene_bytes(scene)
            self._played.append((unit.task, scene.index))

    def _upload_if_full(self, unit: Unit) -> None:
        # A repair must give the one shard that it replaces.
        if self._held_bytes >= SHARD_BYTES and not unit.repairs:
            self._uploader.drain()
            self._upload_held_scenes(unit)

    def _upload_held_scenes(self, unit: Unit) -> None:
        encoded = build_shard(self._scenes, with_policy=self._with_policy)
        if isinstance(self._player, StoredScenes):
            platform = {"platform": self._player.platform_of(encoded.shard)}
            encoded = encoded._replace(shard=encoded.shard.model_copy(update=platform))
        encoded = encoded._replace(draw_seconds=self._draw_seconds)
        self._scenes, self._held_bytes, self._draw_seconds = [], 0, 0.0
        if unit.repairs and unit.repairs.content_digest != encoded.shard.content_digest:
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"{self._store.url(unit.repairs.key)} is damaged, and its scenes come out "
                f"differently here, so it was not replaced. It was made on "
                f"{unit.repairs.platform}; this is {encoded.shard.platform}",
            )
        self._uploader.begin(unit._replace(indices=encoded.shard.indices), encoded)

    def _check_same_store(self) -> None:
        if self._store.read_tagged(CURRENT_KEY) is None:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"a worker doesn't see the dataset that the driver began at {self._store.uri}; "
                "use S3, or a folder that every Ray node mounts at the same path",
            )
        self._sees_dataset = True
