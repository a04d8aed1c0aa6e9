"""Brings a stored dataset up to its spec: resumes, grows and repairs it, or finds nothing to do."""

import dataclasses
import itertools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from cil_runtime.api.dataset import DatasetSpec, check_size
from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.api.results import DatasetResult
from cil_runtime.datasets.manifest import (
    DatasetIdentity,
    DatasetManifest,
    Shard,
)
from cil_runtime.datasets.reader import open_dataset, parse_current, read_current
from cil_runtime.datasets.shards import check_shards
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.generation.cluster import capacity_for, cluster_address, connect
from cil_runtime.generation.forks import ForkedPool
from cil_runtime.generation.manifest_writer import ManifestWriter, Offer, stored_tasks
from cil_runtime.generation.plan import Unit, plan_units
from cil_runtime.generation.source import filled_from, require_same_scenes
from cil_runtime.generation.spawned import SpawnedWorker
from cil_runtime.generation.totals import report_committed
from cil_runtime.generation.uploads import Written
from cil_runtime.generation.worker import WorkerSettings
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.simulators.registry import canonical_options, resolve_tasks
from cil_runtime.storage import Store, open_store

if TYPE_CHECKING:
    from cil_runtime.generation.pool import WorkerPool

log = logging.getLogger(__name__)

# A commit rewrites the whole manifest. Spacing commits by their own duration keeps them near 2%
# of the time however large it grows.
_COMMIT_SPACING = 50
_SHORTEST_COMMIT_GAP_SECONDS = 0.5
_LONGEST_COMMIT_GAP_SECONDS = 60


def generate(job: DatasetJob, reporter: Reporter, forks: ForkedPool | None = None) -> DatasetResult:
    """Return only once every scene of the spec is committed and intact.

    `forks` take the place of Ray's workers.
    """
    spec = job.spec
    if spec.demonstrations:
        from cil_runtime.generation.importing import import_demonstrations

        return import_demonstrations(job, spec.demonstrations, reporter)
    source = open_dataset(job.source) if job.source else None
    if source:
        spec = filled_from(spec, source)
    assert spec.scenes_per_task is not None
    settings = worker_settings(job.model_copy(update={"spec": spec}))
    uris = [place.uri if place else None for place in (settings.policy, settings.teacher)]
    if source:
        require_same_scenes(settings.recipe, source)
        settings = dataclasses.replace(settings, source_version=source.manifest.version)
        uris = [source.manifest.policy_uri, source.manifest.teacher_uri]
    check_size(spec, len(settings.recipe.tasks))
    store = open_store(settings.storage)
    store.check_access()
    if (any(uris) or settings.recipe.discount) and (found := read_current(store)):
        settings = dataclasses.replace(settings, begun=parse_current(store, found.data).identity)
    with ExitStack() as stack:
        pool: WorkerPool | ForkedPool | None = None
        if forks:
            pool = forks.start(settings, spec.scene_timeout_seconds)
        elif cluster_address():
            pool = stack.enter_context(_workers(job, settings, reporter))
        # On a cluster, ask the real workers. Locally, one process answers without starting Ray.
        timeout = spec.scene_timeout_seconds
        with nullcontext(pool) if pool else closing(SpawnedWorker(settings, timeout)) as worker:
            identity = _identify(worker, store, reporter)
        writer = ManifestWriter(store, identity, spec.scenes_per_task, *uris)
        damaged = _find_damaged(store, writer.manifest, reporter)
        committer = _Committer(store, writer, reporter, damaged)
        stack.enter_context(writer.noticing_deletion())
        if damaged or not writer.manifest.complete:
            writer.check_writable()
            pool = pool or stack.enter_context(_workers(job, settings, reporter))
            pool.identity = identity
            _fill(pool, writer, committer, spec, damaged)
    with writer.noticing_deletion():
        writer.finish()
    return committer.publish()


def worker_settings(job: DatasetJob) -> WorkerSettings:
    recipe = DatasetRecipe.of(job.spec)
    simulator = recipe.simulator
    tasks = resolve_tasks(simulator.name, simulator.options, recipe.tasks)
    options = canonical_options(simulator.name, simulator.options)
    meant: dict[str, object] = {
        "tasks": sorted(tasks),
        "simulator": simulator.model_copy(update={"options": options}),
    }
    if recipe.k == 1:
        # With one candidate no scores are compared, so its continuation isn't simulated.
        meant["continuation"] = 0
    if recipe.cameras:
        meant["cameras"] = sorted(recipe.cameras, key=lambda camera: camera.name)
    return WorkerSettings(
        recipe=recipe.model_copy(update=meant),
        storage=_absolute(job.spec.storage.plain()),
        policy=job.policy and _absolute(job.policy),
        teacher=job.teacher and _absolute(job.teacher),
        source=job.source and _absolute(job.source),
    )


def _absolute(location: Location) -> Location:
    """Workers have their own working directories."""
    if location.path is None:
        return location
    return location.model_copy(update={"uri": os.path.abspath(location.path)})


@contextmanager
def _workers(
    job: DatasetJob, settings: WorkerSettings, reporter: Reporter
) -> Iterator["WorkerPool"]:
    capacity = capacity_for(job)
    with connect(capacity.workers) as origin:
        # Imported late, because Ray reads part of its configuration when it is imported.
        from cil_runtime.generation.pool import WorkerPool

        settings = dataclasses.replace(settings, origin=origin)
        timeout = job.spec.scene_timeout_seconds
        # A hang is reported only at its second timeout, so the first resets the stall deadline.
        with closing(WorkerPool(settings, capacity, timeout, reporter.hold_off_stall)) as pool:
            yield pool


def _identify(
    worker: "WorkerPool | ForkedPool | SpawnedWorker", store: Store, reporter: Reporter
) -> DatasetIdentity:
    """What the workers would make, once they have shown that they still make what is stored."""
    identity = worker.describe()
    for task in stored_tasks(store, identity):
        reporter.hold_off_stall()
        worker.check_stored(task)
    return identity


def _find_damaged(store: Store, manifest: DatasetManifest, reporter: Reporter) -> list[Shard]:
    damaged = []
    for checked, (shard, intact) in enumerate(check_shards(store, manifest.shards), 1):
        reporter.progress("checking", checked, len(manifest.shards))
        if not intact:
            files = " or ".join(store.url(file.key) for file in shard.files)
            log.warning("%s is missing or damaged, and will be rebuilt", files)
            damaged.append(shard)
    return damaged


def _fill(
    pool: "WorkerPool | ForkedPool",
    writer: ManifestWriter,
    committer: "_Committer",
    spec: DatasetSpec,
    damaged: list[Shard],
) -> None:
    tasks, scenes = writer.manifest.identity.recipe.tasks, writer.manifest.scenes_per_task
    repairs = [Unit(shard.task, shard.indices, shard) for shard in damaged]
    try:
        # A shard that partly overlaps another generator's is left out, which takes another pass.
        while repairs or not writer.manifest.complete:
            missing = plan_units(writer.coverage, tasks, scenes, spec.storage.scenes_per_shard)
            for update in pool.run(itertools.chain(repairs, missing)):
                committer.record(update.written, update.retries)
                committer.show_progress(update.scenes_in_hand)
            committer.commit()
            repairs = []
    except BaseException:
        # Keep the shards that are written, without hiding the failure behind another.
        with suppress(CilError):
            update = pool.salvage()
            committer.record(update.written, update.retries)
            committer.commit()
        raise


class _Committer:
    """Commits written shards in batches, and keeps the report in step with the manifest."""

    def __init__(
        self, store: Store, writer: ManifestWriter, reporter: Reporter, damaged: list[Shard]
    ) -> None:
        self._store = store
        self._writer = writer
        self._reporter = reporter
        self._offers: list[Offer] = []
        self._next_commit = 0.0
        self._counted_retries = 0
        manifest = writer.manifest
        self._total = manifest.scenes_per_task * len(manifest.identity.recipe.tasks)
        self._done = manifest.scene_count
        self._damaged_scenes = sum(len(shard.frames) for shard in damaged)
        reporter.count({"writer_skipped_scenes": self._done - self._damaged_scenes})
        self.publish()

    def record(self, written: list[Written], retries: int) -> None:
        self._reporter.count({"writer_retries": retries})
        for unit, shard, upload_seconds, draw_seconds in written:
            self._offers.append(Offer(shard, unit.repairs.key if unit.repairs else None))
            if unit.repairs:
                self._damaged_scenes -= len(shard.frames)
            else:
                self._done += len(shard.frames)
            self._reporter.count(
                {
                    "writer_scenes": len(shard.frames),
                    "writer_groups": sum(shard.frames),
                    "writer_records": sum(shard.frames) * self._writer.manifest.identity.recipe.k,
                    "writer_shards": 1,
                    "writer_bytes": shard.size,
                    "writer_upload_seconds": upload_seconds,
                    "writer_simulator_steps": shard.simulator_steps,
                }
            )
            if shard.pictures:
                self._reporter.count(
                    {
                        "writer_pictures": shard.pictures.count,
                        "writer_picture_bytes": shard.pictures.size,
                        "writer_draw_seconds": draw_seconds,
                    }
                )
        if time.monotonic() >= self._next_commit:
            self.commit()

    def commit(self) -> None:
        if not self._offers:
            return
        began = time.monotonic()
        duplicates = self._writer.commit(self._offers)
        self._offers = []
        self._done = self._writer.manifest.scene_count
        self._reporter.count({"writer_duplicate_scenes": sum(len(s.frames) for s in duplicates)})
        self.publish()
        gap = min(_COMMIT_SPACING * (time.monotonic() - began), _LONGEST_COMMIT_GAP_SECONDS)
        self._next_commit = time.monotonic() + max(gap, _SHORTEST_COMMIT_GAP_SECONDS)

    def show_progress(self, scenes_in_hand: int) -> None:
        done = self._done - self._damaged_scenes + scenes_in_hand
        self._reporter.progress("generating", min(done, self._total), self._total)

    def publish(self) -> DatasetResult:
        result = report_committed(self._store, self._writer.manifest, self._reporter)
        self._reporter.count({"writer_retries": self._store.retries - self._counted_retries})
        self._counted_retries = self._store.retries
        self.show_progress(0)
        return result
