"""Makes a dataset of demonstrations. Nothing is stored until every episode has been read."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from cil_runtime import __version__
from cil_runtime.api.demonstrations import Demonstrations
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import DatasetResult
from cil_runtime.datasets.digests import combine_digests
from cil_runtime.datasets.manifest import (
    CURRENT_KEY,
    DatasetIdentity,
    DatasetManifest,
    Shard,
)
from cil_runtime.datasets.reader import parse_current, read_current
from cil_runtime.datasets.scene import Scene
from cil_runtime.datasets.shards import SHARD_BYTES, build_shard, check_shards, scene_bytes
from cil_runtime.demonstrations.plan import plan_import
from cil_runtime.demonstrations.scenes import read_scenes
from cil_runtime.demonstrations.sources import open_recording
from cil_runtime.formats.fingerprints import differences, fingerprint_of
from cil_runtime.generation.manifest_writer import keep_version
from cil_runtime.generation.totals import report_committed, totals_of
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import Store, open_store

log = logging.getLogger(__name__)

# A shard's episodes are all in memory, and nothing is gained by reading more at once.
_EPISODES_PER_SHARD = 10
_BRANCHING_ONLY = ("k", "seed", "max_frames_per_scene", "trunk_noise", "continuation", "candidates")


def import_demonstrations(
    job: DatasetJob, settings: Demonstrations, reporter: Reporter
) -> DatasetResult:
    """Episodes that were added since the last time make a new version, and damage is repaired."""
    spec = job.spec
    for name in _BRANCHING_ONLY:
        if getattr(spec, name) != (field := type(spec).model_fields[name]).default:
            log.warning(
                "spec.%s is for branching, and doesn't apply to demonstrations", field.alias
            )
    store = open_store(spec.storage.plain())
    store.check_access()
    found = read_current(store)
    stored = found and parse_current(store, found.data)
    with tempfile.TemporaryDirectory(prefix="cil-") as folder:
        with open_recording(settings.plain(), settings.subset) as recording:
            plan = plan_import(spec, settings, recording)
            if stored and (changed := differences(stored.identity, plan.identity)):
                raise _another_dataset(store, "; ".join(changed))
            scenes = read_scenes(recording, plan, spec.scenes_per_task)
            counted = _counted(scenes, recording.contents.episodes, reporter)
            groups = _grouped(counted, spec.storage.scenes_per_shard or _EPISODES_PER_SHARD, stored)
            shards = [_spool(group, Path(folder)) for group in groups]
        shards, to_write = _merge_with_stored(store, stored, shards)
        rate = recording.contents.frames_per_second
        manifest = _manifest(
            plan.identity, shards, stored, rate and rate / plan.frames_per_decision
        )
        # Shards without a manifest would look like a damaged dataset.
        tag = found.tag if found else store.write_if(CURRENT_KEY, _begun(manifest), None)
        for done, shard in enumerate(to_write, 1):
            for file in shard.files:
                store.write_file(file.key, Path(folder, file.key))
            reporter.progress("uploading", done, len(to_write))
    if manifest != stored:
        store.write_if(CURRENT_KEY, manifest.to_bytes(), tag)
    keep_version(store, manifest.version, manifest.to_bytes())
    return _publish(store, manifest, to_write, reporter)


def _counted(scenes: Iterable[Scene], total: int, reporter: Reporter) -> Iterator[Scene]:
    for done, scene in enumerate(scenes, 1):
        reporter.progress("importing", done, total)
        yield scene


def _grouped(
    scenes: Iterable[Scene], most: int, stored: DatasetManifest | None
) -> Iterator[list[Scene]]:
    """The scenes of each shard. Scenes that are stored already keep their shard boundaries."""
    shards = stored.shards if stored else ()
    ends = {(shard.task, shard.indices[-1]) for shard in shards}
    known = {shard.task: shard.indices.stop for shard in shards}
    group: list[Scene] = []
    for scene in scenes:
        if group and group[-1].task != scene.task:
            yield group
            group = []
        group.append(scene)
        if scene.index < known.get(scene.task, 0):
            full = (scene.task, scene.index) in ends
        else:
            full = len(group) == most or sum(map(scene_bytes, group)) >= SHARD_BYTES
        if full:
            yield group
            group = []
    if group:
        yield group


def _spool(scenes: list[Scene], folder: Path) -> Shard:
    encoded = build_shard(scenes)
    for file, data in zip(encoded.shard.files, (encoded.data, encoded.pictures), strict=False):
        (folder / file.key).parent.mkdir(exist_ok=True)
        (folder / file.key).write_bytes(data)
    return encoded.shard


def _merge_with_stored(
    store: Store, stored: DatasetManifest | None, read: list[Shard]
) -> tuple[list[Shard], list[Shard]]:
    """The shards of the next manifest, and those of them that have to be written."""
    new = {(shard.task, shard.first_scene): shard for shard in read}
    kept = []
    for shard, intact in check_shards(store, stored.shards if stored else ()):
        again = new.get((shard.task, shard.first_scene))
        if again is None or again.content_digest != shard.content_digest:
            raise _another_dataset(
                store,
                f"episodes that became {store.url(shard.key)} have since changed or gone",
            )
        # No digest covers pictures, and those of the recording as it reads now are the right ones.
        if intact and again.pictures == shard.pictures:
            kept.append(shard)
            del new[shard.task, shard.first_scene]
    shards = sorted([*kept, *new.values()], key=lambda shard: (shard.task, shard.first_scene))
    return shards, list(new.values())


def _manifest(
    identity: DatasetIdentity,
    shards: list[Shard],
    stored: DatasetManifest | None,
    rate: float | None,
) -> DatasetManifest:
    counts = Counter({shard.task: shard.indices.stop for shard in shards})
    if absent := [task for task in identity.recipe.tasks if not counts[task]]:
        message = f"spec.tasks: the demonstrations have no episode of {absent[0]}"
        raise CilError(Reason.INVALID_SETTINGS, message)
    if stored and stored.complete and (stored.shards, stored.fps) == (tuple(shards), rate):
        return stored
    digest = combine_digests(shard.content_digest for shard in shards)
    grown = stored is not None and stored.complete and stored.content_digest != digest
    return DatasetManifest(
        version=stored.version + grown if stored else 1,
        complete=True,
        scenes_per_task=max(counts.values()),
        fingerprint=fingerprint_of(identity),
        content_digest=digest,
        identity=identity,
        cil_version=stored.cil_version if stored else __version__,
        fps=rate,
        shards=tuple(shards),
    )


def _begun(manifest: DatasetManifest) -> bytes:
    empty = {"complete": False, "shards": (), "content_digest": combine_digests([])}
    return manifest.model_copy(update=empty).to_bytes()


def _another_dataset(store: Store, why: str) -> CilError:
    return CilError(
        Reason.FINGERPRINT_MISMATCH,
        f"{store.uri} holds a different dataset: {why}. Use another storage.uri",
    )


def _publish(
    store: Store, manifest: DatasetManifest, written: list[Shard], reporter: Reporter
) -> DatasetResult:
    added = totals_of(manifest.model_copy(update={"shards": tuple(written)}))
    reporter.count({f"writer_{name}": n for name, n in added.items()})
    reporter.progress("importing", manifest.scene_count, manifest.scene_count)
    return report_committed(store, manifest, reporter)
