"""Rank 0's first act: create the run, or check that the stored one is the run that is asked for."""

import functools
import itertools
import logging
import math
from collections.abc import Iterator, Sequence

import numpy as np

from cil_runtime import __version__
from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.datasets import Dataset, Scene, is_dataset, open_dataset
from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.groups import algorithm_of, groups_of, recipe_of
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.provenance import PinnedDataset
from cil_runtime.formats.recipes import ModelRecipe, TrainingRecipe
from cil_runtime.formats.results import StoredResult
from cil_runtime.messages.job import TrainingJob
from cil_runtime.model import ModelConfig, Policy, build_network, load_policy, warm_start
from cil_runtime.model.plugins import load_network
from cil_runtime.model.senses.network import Perceiving
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.checkpoint import Checkpoint, Header
from cil_runtime.runs.record import RunIdentity, RunRecord
from cil_runtime.runs.writer import RunWriter
from cil_runtime.storage import Store
from cil_runtime.training.default_network import memoryless, needs_memory
from cil_runtime.training.inputs import resolve_inputs
from cil_runtime.training.learner import seed_generators
from cil_runtime.training.probe import probe_network

log = logging.getLogger(__name__)

# Enough for two scenes of each task at the limit of 256 tasks.
_NORMALISATION_SCENES = 512
_MEMORY_FRAMES = 20_000
_GPU_LANES, _GPU_CAMERA_LANES, _FEWEST_STEPS = 512, 64, 5000


def create_run(job: TrainingJob, store: Store, writer: RunWriter, reporter: Reporter) -> RunRecord:
    """Pin the inputs and store step 0, so that every rank of every attempt starts by resuming."""
    spec = recipe_of(job.spec)
    if is_dataset(store):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.storage.uri: {store.uri} holds a dataset; give the run a place of its own",
        )
    datasets = open_pinned(job.datasets, pins=())
    earlier = load_policy(job.init_from) if job.init_from else None
    if earlier:
        spec = _with_model_of(spec, earlier.config.settings)
    corpus, pins = Corpus(datasets, spec.validation.fraction), tuple(map(_pin, datasets))
    if job.spec.workers.gpus_per_pod and not job.spec.sampler.lanes:
        spec = _with_lanes(spec, _gpu_lanes(spec, corpus))
    pictured = Corpus(datasets, 0, spec.inputs.cameras)
    inputs = resolve_inputs(spec, pictured.cameras, pins, earlier)
    discount = corpus.discount if corpus.discount and _trains_critic(spec, datasets) else None
    sample = _sample(corpus, reporter, _NORMALISATION_SCENES)
    config = ModelConfig(
        settings=spec.model,
        observation_schema=corpus.schema,
        action_spec=corpus.action_spec,
        tasks=corpus.tasks,
        normalisation=fit_normalisation(sample, spec, discount),
        discount=discount,
        inputs=inputs,
        added_critic=_lacks_critic(spec.model, discount, earlier),
    )
    if not earlier and (plain := memoryless(spec, corpus)):
        seed_generators("memory", spec.seed)
        sample = _sample(corpus, reporter, math.ceil(_MEMORY_FRAMES / corpus.frames.mean()))
        # What a recording's pictures show is missing from its features, and would look forgotten.
        if (corpus.recorded and pictured.cameras) or not needs_memory(sample, config):
            spec = spec.model_copy(update={"model": plain})
            config = config.model_copy(update={"settings": plain})
        log.info("the network is %s", spec.model.name or "gru, since the task needs memory")
    seed_generators("weights", spec.seed)
    config, network = warm_start(config, earlier) if earlier else (config, build_network(config))
    if isinstance(network, Perceiving) and not earlier:
        network.load_pretrained()
    weights = network.state_dict()
    if not spec.model.is_built_in or spec.model.encoder:
        probe_network(config, weights, spec, pictured.first_scene())
    record = RunRecord(
        cil_version=__version__,
        recipe=spec,
        datasets=pins,
        init_from=earlier.weights_digest if earlier else None,
        total_steps=spec.steps or spec.epochs * corpus.steps_per_epoch(spec),
    )
    state = network.initial_state(spec.sampler.lanes)
    checkpoint = Checkpoint(Header(config=config, step=0), weights, {}, state)
    return writer.save(record, checkpoint, StoredResult(step=0, epoch=0))


def require_same_run(job: TrainingJob, store: Store, record: RunRecord) -> None:
    """Refuse a prefix that holds another run, naming what differs."""
    # An unfinished run keeps the versions that it pinned. A finished one would pass its policy off
    # as trained on the grown dataset, unless this is only a retry of the attempt that finished it.
    retried = job.owner is not None and job.owner == record.finished_by
    pins = record.datasets if not record.finished or retried else ()
    recipe, datasets, model = (
        recipe_of(job.spec),
        open_pinned(job.datasets, pins),
        record.recipe.model,
    )
    if record.init_from or model == memoryless(recipe, Corpus(datasets, 0)):
        recipe = _with_model_of(recipe, model)
    recipe = _with_lanes(recipe, job.spec.sampler.lanes or record.recipe.sampler.lanes)
    wanted = RunIdentity(
        **dict(recipe),
        datasets=tuple(each.manifest.content_digest for each in datasets),
        init_from=_initial_digest(job, record),
    )
    if changes := differences(record.identity, wanted):
        grown = " (a dataset's digest also changes when it grows)"
        longer = ". To train it for longer, name it in spec.initFrom of a new run"
        resized = (wanted.epochs, wanted.steps) != (record.recipe.epochs, record.recipe.steps)
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"{store.uri} holds another run: {'; '.join(changes)}"
            f"{grown if record.identity.datasets != wanted.datasets else ''}. "
            "Choose another spec.storage.uri, or restore the settings"
            f"{longer if record.finished and resized else ''}",
        )
    if not record.finished and record.cil_version != __version__:
        log.warning(
            "cil %s began this run and this is %s, so its result may not repeat exactly",
            record.cil_version,
            __version__,
        )


def _gpu_lanes(recipe: TrainingRecipe, corpus: Corpus) -> int:
    """As many as leave enough steps to learn in, and four scenes to a lane, to pad little."""
    lanes, most = recipe.sampler.lanes, _GPU_CAMERA_LANES if recipe.inputs.cameras else _GPU_LANES
    if not recipe.steps:
        most = min(most, lanes * recipe.epochs * corpus.steps_per_epoch(recipe) // _FEWEST_STEPS)
    return max(lanes, min(most, int((~corpus.held_back).sum()) // 4))


def _with_lanes(recipe: TrainingRecipe, lanes: int) -> TrainingRecipe:
    sampler = recipe.sampler.model_copy(update={"lanes": lanes})
    return recipe.model_copy(update={"sampler": sampler})


def _with_model_of(recipe: TrainingRecipe, earlier: ModelRecipe) -> TrainingRecipe:
    """An API server fills in defaults, so the default model is the one that wasn't given."""
    unnamed = recipe.model in (ModelRecipe(), ModelRecipe(encoder=earlier.encoder))
    return recipe.model_copy(update={"model": earlier}) if unnamed else recipe


def _initial_digest(job: TrainingJob, record: RunRecord) -> str | None:
    """The run's own checkpoints hold those weights now, so their source may have been removed."""
    try:
        return load_policy(job.init_from).weights_digest if job.init_from else None
    except CilError as error:
        if error.reason is Reason.NOT_FOUND and record.init_from:
            return record.init_from
        raise


def open_pinned(locations: Sequence[Location], pins: Sequence[PinnedDataset]) -> list[Dataset]:
    """The version of each dataset that has the pinned content, or failing that, its latest."""
    # A dataset that is listed several times, for weight, needs only one manifest and S3 client.
    opened = functools.cache(open_dataset)
    places = [place for place in locations for _ in opened(place).parts]
    datasets = [part for place in locations for part in opened(place).parts]
    for number, pin in enumerate(pins[: len(datasets)]):
        # The latest comes first, since a copy or a repair has the content under another number.
        latest = datasets[number].manifest
        if latest.content_digest != pin.content_digest and latest.version > pin.version:
            pinned = open_dataset(places[number], pin.version)
            if pinned.manifest.content_digest == pin.content_digest:
                datasets[number] = pinned
    return datasets


def _sample(corpus: Corpus, reporter: Reporter, most: int) -> Iterator[Scene]:
    training = np.flatnonzero(~corpus.held_back)
    count = min(len(training), most)
    numbers = training[np.arange(count) * len(training) // count].tolist()
    # They come in stored order, so the cache need only span the shards that are being fetched.
    cache = SceneCache(corpus, 32 << 20, lambda scene: scene)
    for done, scenes in enumerate(cache.stream([[number] for number in numbers]), start=1):
        reporter.progress("preparing", done, count)
        yield from scenes.values()


def _trains_critic(recipe: TrainingRecipe, datasets: Sequence[Dataset]) -> bool:
    """Whether the algorithm gives returns for a scene of some dataset."""
    algorithm = algorithm_of(recipe)
    scenes = (scene for each in datasets for scene in itertools.islice(each.scenes(), 1))
    return any(checked_targets(algorithm, groups_of(each)).returns is not None for each in scenes)


def _lacks_critic(model: ModelRecipe, discount: float | None, earlier: Policy | None) -> bool:
    if earlier and earlier.config.added_critic:
        return True
    return bool(discount and model.name and not hasattr(load_network(model.name), "values"))


def _pin(dataset: Dataset) -> PinnedDataset:
    manifest = dataset.manifest
    return PinnedDataset(
        uri=dataset.store.uri,
        version=manifest.version,
        content_digest=manifest.content_digest,
        scenes=manifest.scene_count,
        simulator=manifest.identity.recipe.simulator,
        simulator_version=manifest.identity.simulator_version,
        tasks=tuple(manifest.identity.recipe.tasks),
    )
