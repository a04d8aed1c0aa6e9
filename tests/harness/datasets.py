"""Real datasets for tests, made in this process by the product's own code."""

from dataclasses import replace
from pathlib import Path

from cil_runtime.api.dataset import DatasetSpec, shard_size
from cil_runtime.api.location import Location
from cil_runtime.datasets import Dataset, open_dataset
from cil_runtime.generation.driver import generate, parse_current, read_current, worker_settings
from cil_runtime.generation.manifest_writer import ManifestWriter, Offer
from cil_runtime.generation.plan import Unit, plan_units
from cil_runtime.generation.worker import Worker
from cil_runtime.messages.job import DatasetJob, ReportTarget
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import open_store


def dataset_job(
    where: Path | Location,
    *,
    scenes_per_shard: int | None = 2,
    policy: Location | None = None,
    teacher: Location | None = None,
    report: Path | None = None,
    **spec,
) -> DatasetJob:
    """A small job on `toy`. `spec` overrides fields of the spec, in snake_case."""
    location = where if isinstance(where, Location) else Location(uri=str(where))
    defaults = {"simulator": {"name": "toy"}, "tasks": ["sort-objects"], "scenes_per_task": 4}
    storage = {**location.to_json(), "scenesPerShard": scenes_per_shard}
    if policy:
        defaults["policy"] = {"uri": policy.uri}
    if teacher:
        defaults["teacher"] = {"uri": teacher.uri}
    return DatasetJob(
        name="test",
        spec=DatasetSpec(**defaults | spec, storage=storage),
        policy=policy,
        teacher=teacher,
        report=ReportTarget(folder=report and str(report)),
    )


class Generator:
    """One worker and a manifest writer, to be stepped by hand."""

    def __init__(self, job: DatasetJob) -> None:
        self.spec = job.spec
        store = open_store(job.spec.storage)
        begun = (found := read_current(store)) and parse_current(store, found.data).identity
        self.worker = Worker(replace(worker_settings(job), begun=begun))
        identity = self.worker.identity()
        self.manifest_writer = ManifestWriter(
            store, identity, self.spec.scenes_per_task, job.policy and job.policy.uri
        )

    def missing(self) -> list[Unit]:
        tasks = self.manifest_writer.manifest.identity.recipe.tasks
        sizes = (self.spec.scenes_per_task, shard_size(self.spec, len(tasks), workers=1))
        return list(plan_units(self.manifest_writer.coverage, tasks, *sizes))

    def write(self, unit: Unit) -> Offer:
        steps = self.worker.make(unit, self.worker.identity())
        try:
            while True:
                next(steps)
        except StopIteration as end:
            (written,) = end.value.written
        return Offer(written.shard, written.replaces)

    def finish(self) -> None:
        self.manifest_writer.commit([self.write(unit) for unit in self.missing()])
        self.manifest_writer.finish()


def make_dataset(where: Path | Location, **settings) -> Dataset:
    """Create or grow a dataset. `settings` are those of `dataset_job`."""
    job = dataset_job(where, **settings)
    Generator(job).finish()
    return open_dataset(job.spec.storage)


def generate_here(job: DatasetJob) -> None:
    """The whole driver, with its workers in other processes."""
    generate(job, Reporter())


def files_in(folder: Path) -> dict[str, bytes]:
    """Every file's bytes, to show that nothing changed."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def flip_a_byte(path: Path) -> None:
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def scene_frames(dataset):
    """The length of each scene by its task and index, as the manifest lists them."""
    return {
        (shard.task, index): frames
        for shard in dataset.manifest.shards
        for index, frames in zip(shard.indices, shard.frames, strict=True)
    }


def frames_of(folder, held_back):
    """With a fraction of 0.25, every fourth scene of a task is held back."""
    entries = scene_frames(open_dataset(folder)).items()
    return [frames for (_, index), frames in entries if (index % 4 == 3) == held_back]
