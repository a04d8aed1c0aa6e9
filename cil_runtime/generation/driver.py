"""Brings a stored dataset up to its spec: resumes, grows and repairs it, or finds nothing to do."""

import dataclasses
import itertools
import logging
import os
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import suppress

from cil_runtime.api.dataset import check_size, shard_size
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
from cil_runtime.executor import Call, Executor, Step
from cil_runtime.executor.capacity import Capacity, capacity_for
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.generation.manifest_writer import ManifestWriter, Offer, stored_tasks
from cil_runtime.generation.plan import Unit, plan_units
from cil_runtime.generation.source import filled_from, require_same_scenes
from cil_runtime.generation.totals import report_committed
from cil_runtime.generation.worker import SLACK_SECONDS, Progress, Worker, WorkerSettings, Written
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.simulators.registry import canonical_options, resolve_tasks
from cil_runtime.storage import Store, open_store

log = logging.getLogger(__name__)

# A commit rewrites the whole manifest. Spacing commits by their own duration keeps them near 2%
# of the time however large it grows.
_COMMIT_SPACING = 50
_SHORTEST_COMMIT_GAP_SECONDS = 0.5
_LONGEST_COMMIT_GAP_SECONDS = 60
_PROGRESS_SECONDS = 0.25
# A worker that is let go frees its pod for Ray's autoscaler.
_IDLE_SECONDS = 10


def generate(job: DatasetJob, reporter: Reporter, ray_address: str | None = None) -> DatasetResult:
    """Return only once every scene of the spec is committed and intact.

    The workers run on the Ray cluster at `ray_address`, or else on this machine.
    """
    spec = job.spec
    if spec.demonstrations and not spec.demonstrations.branch:
        from cil_runtime.generation.importing import import_demonstrations

        return import_demonstrations(job, spec.demonstrations, reporter)
    source = open_dataset(job.source) if job.source else None
    if source:
        spec = filled_from(spec, source)
    settings = worker_settings(job.model_copy(update={"spec": spec}))
    assert spec.scenes_per_task is not None
    uris = [place.uri if place else None for place in (settings.policy, settings.teacher)]
    if source:
        require_same_scenes(settings.recipe, source)
        settings = dataclasses.replace(settings, source_version=source.manifest.version)
        uris = [source.manifest.policy_uri, source.manifest.teacher_uri]
    check_size(spec, len(settings.recipe.tasks))
    store = open_store(settings.storage)
    store.check_access()
    if found := read_current(store):
        settings = dataclasses.replace(settings, begun=parse_current(store, found.data).identity)
    capacity = capacity_for(spec.workers, on_cluster=job.on_cluster)
    with _executor(settings, capacity, ray_address, reporter) as executor:
        identity = _identify(executor, settings, store, reporter)
        writer = ManifestWriter(store, identity, spec.scenes_per_task, *uris)
        damaged = _find_damaged(store, writer.manifest, reporter)
        committer = _Committer(store, writer, reporter, damaged)
        repairs = [Unit(shard.task, shard.indices, shard) for shard in damaged]
        sizes = spec.scenes_per_task, shard_size(spec, len(identity.recipe.tasks), capacity.workers)
        with writer.noticing_deletion():
            # A shard that partly overlaps another generator's is left out, and takes another pass.
            while repairs or not writer.manifest.complete:
                writer.check_writable()
                missing = plan_units(writer.coverage, identity.recipe.tasks, *sizes)
                units = itertools.chain(repairs, missing)
                calls = (executor.submit(Worker.make, unit, identity) for unit in units)
                _commit_results(calls, 2 * capacity.workers, committer)
                repairs = []
    with writer.noticing_deletion():
        writer.finish()
    return committer.publish()


def worker_settings(job: DatasetJob) -> WorkerSettings:
    recipe, starts = DatasetRecipe.of(job.spec.model_copy(update={"demonstrations": None})), None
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
    if job.spec.demonstrations:
        from cil_runtime.demonstrations.trajectories import read_starts

        starts = read_starts(job.spec)
        meant["starts"] = starts.digest
    return WorkerSettings(
        recipe=recipe.model_copy(update=meant),
        storage=_absolute(job.spec.storage.plain()),
        scene_timeout=job.spec.scene_timeout_seconds,
        policy=job.policy and _absolute(job.policy),
        teacher=job.teacher and _absolute(job.teacher),
        source=job.source and _absolute(job.source),
        starts=starts,
    )


def _absolute(location: Location) -> Location:
    """Workers have their own working directories."""
    if location.path is None:
        return location
    return location.model_copy(update={"uri": os.path.abspath(location.path)})


def _executor(
    settings: WorkerSettings, capacity: Capacity, ray_address: str | None, reporter: Reporter
) -> Executor[Worker]:
    return Executor(
        Worker,
        settings,
        workers=capacity.workers,
        timeout=settings.scene_timeout + SLACK_SECONDS,
        ray_address=ray_address,
        gpus_each=capacity.gpus_each,
        preload=[Worker.__module__, *(["torch"] if settings.policy or settings.teacher else [])],
        idle_seconds=_IDLE_SECONDS,
        # A hang is reported only at its second timeout, so the first resets the stall deadline.
        on_loss=reporter.hold_off_stall,
    )


def _identify(
    executor: Executor[Worker], settings: WorkerSettings, store: Store, reporter: Reporter
) -> DatasetIdentity:
    """What the workers would make, once they have shown that they still make what is stored."""
    seconds = settings.scene_timeout + SLACK_SECONDS

    def replay(worker: Worker, task: str) -> Iterator[Step]:
        yield Step(f"while replaying stored scenes of task {task!r}", seconds)
        worker.check_stored(task)

    identity: DatasetIdentity = executor.submit(Worker.identity).result()
    for _ in executor.map(replay, stored_tasks(store, identity)):
        reporter.hold_off_stall()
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


def _commit_results(calls: Iterator[Call[Progress]], ahead: int, committer: "_Committer") -> None:
    """Keep `ahead` calls under way until there are no more."""
    under_way = set(itertools.islice(calls, ahead))
    try:
        while under_way:
            futures.wait(under_way, _PROGRESS_SECONDS, futures.FIRST_COMPLETED)
            for call in [each for each in under_way if each.done()]:
                written = call.result().written
                under_way.remove(call)
                committer.record(written, losses=call.losses.total())
                under_way.update(itertools.islice(calls, 1))
            committer.commit_if_due()
            committer.show_progress(sum(_progress(call).scenes_played for call in under_way))
    except BaseException:
        # Keep the shards that are written, without hiding the failure behind another.
        with suppress(CilError):
            for call in under_way:
                committer.record(_progress(call).written, losses=call.losses.total())
            committer.commit()
        raise
    committer.commit()


def _progress(call: Call[Progress]) -> Progress:
    if call.done() and not call.exception():
        return call.result()
    return call.step.progress or Progress()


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

    def record(self, written: Iterable[Written], losses: int) -> None:
        self._reporter.count({"writer_retries": losses})
        for shard, replaces, upload_seconds, draw_seconds, retries in written:
            self._offers.append(Offer(shard, replaces))
            if replaces:
                self._damaged_scenes -= len(shard.frames)
            else:
                self._done += len(shard.frames)
            self._reporter.count(
                {
                    "writer_scenes": len(shard.frames),
                    "writer_groups": sum(shard.frames),
                    "writer_records": sum(shard.frames) * self._writer.manifest.identity.recipe.k,
                    "writer_shards": 1,
                    "writer_retries": retries,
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

    def commit_if_due(self) -> None:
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
