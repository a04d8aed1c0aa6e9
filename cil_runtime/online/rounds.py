"""Stores each round as an ordinary dataset and run, and then adds it to the loop's record."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from threadpoolctl import threadpool_limits

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.loop import RoundResult
from cil_runtime.branching.start import start_simulator
from cil_runtime.datasets.manifest import GENERATOR_VERSION, DatasetIdentity
from cil_runtime.evaluation.baseline import compare, score_baseline
from cil_runtime.evaluation.scenes import play_episodes
from cil_runtime.evaluation.unchanged import playing_platform
from cil_runtime.formats.episodes import EpisodeLog
from cil_runtime.formats.loops import position_key, stage_folder
from cil_runtime.formats.provenance import PinnedDataset
from cil_runtime.formats.results import StoredEvaluation, StoredResult
from cil_runtime.loops.finished import confirm_rounds
from cil_runtime.loops.stored import Loop
from cil_runtime.model import Policy, save_policy
from cil_runtime.model.store import read_policy
from cil_runtime.online.plan import Plan
from cil_runtime.online.recording import Recorded, store_dataset
from cil_runtime.online.traits import Traits
from cil_runtime.ranks import Ranks
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.checkpoint import Checkpoint, Header
from cil_runtime.runs.curves import Point, write_curves
from cil_runtime.runs.record import RunRecord, Validation
from cil_runtime.runs.writer import RunWriter


class Finished(NamedTuple):
    """A round as it ended. Nothing in it is shared with the next one."""

    result: RoundResult
    standard_error: float
    recorded: Sequence[Recorded]
    policy: Policy
    updates: int
    position: bytes


def store_round(
    loop: Loop, plan: Plan, traits: Traits, done: Finished, point: Point, reporter: Reporter
) -> None:
    """A kill at any point leaves the round before as the latest, and this one is written again."""
    number, store = done.result.round, loop.store
    pin = _store_dataset(loop, plan, traits, done, reporter)
    run = store.child(stage_folder(number, "run"))
    writer, policy, step = RunWriter(run, keep=1), done.policy, done.updates
    writer.read()
    recipe = plan.training.model_copy(update={"model": policy.config.settings})
    record = RunRecord(cil_version=__version__, recipe=recipe, datasets=(pin,), total_steps=step)
    weights = dict(policy.network.state_dict())
    checkpoint = Checkpoint(Header(config=policy.config, step=step), weights, {}, {})
    record = writer.save(record, checkpoint, StoredResult(step=step))
    if score := done.result.validation:
        measured = score.model_dump(include=set(Validation.model_fields), by_alias=False)
        validation = Validation(step=step, frames=0, standard_error=done.standard_error, **measured)
        record = writer.validated(record, validation)
    policy.provenance = record.provenance
    save_policy(policy, run)
    result = StoredResult(step=step, exported_step=step, weights_digest=policy.weights_digest)
    writer.finish(record, result, None, None)
    reporter.count({"training_checkpoints": 1})

    store.write(position_key(number), done.position)
    keep = plan.keep_rounds and list(range(number - plan.keep_rounds + 1, number + 1))
    own = done.result.model_copy(update={"weights_digest": policy.weights_digest})
    write_curves(store, [point], "validation")
    loop.put(own, keep or None)
    if number > 1:
        store.delete(position_key(number - 1))


def _store_dataset(
    loop: Loop, plan: Plan, traits: Traits, done: Finished, reporter: Reporter
) -> PinnedDataset:
    _, frames, k = done.recorded[-1].score.shape
    played = {"k": k, "max_frames_per_scene": frames, "discount": done.policy.config.discount}
    identity = DatasetIdentity(
        recipe=plan.dataset.model_copy(update=played),
        generator_version=GENERATOR_VERSION,
        simulator_version=traits.version,
        observation_schema=traits.schema,
        action_spec=traits.action_spec,
    )
    store = loop.store.child(stage_folder(done.result.round, "dataset"))
    has_success = traits.has_success or any(each.outcomes.success.any() for each in done.recorded)
    manifest = store_dataset(store, identity, done.recorded, has_success)
    written = (
        manifest.scene_count,
        manifest.groups,
        manifest.records,
        len(manifest.shards),
        manifest.size,
    )
    names = ("scenes", "groups", "records", "shards", "bytes")
    reporter.count({f"writer_{name}": n for name, n in zip(names, written, strict=True)})
    return PinnedDataset(
        uri=store.uri,
        version=1,
        content_digest=manifest.content_digest,
        scenes=manifest.scene_count,
        simulator=identity.recipe.simulator,
        simulator_version=traits.version,
        tasks=tuple(identity.recipe.tasks),
    )


def require_same_simulator(loop: Loop, traits: Traits) -> None:
    run = loop.store.child(stage_folder(len(loop.history), "run"))
    policy = read_policy(run)
    policy.check(traits.schema, traits.action_spec)
    if (base := policy.config.base) and base.digest != (traits.base and traits.base.digest):
        message = f"{base.location.uri} has changed since {loop.store.uri} began to correct it"
        raise CilError(Reason.FINGERPRINT_MISMATCH, f"{message}. Put it back, or begin a new loop")
    if (before := policy.provenance.datasets[0].simulator_version) != traits.version:
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"{loop.store.uri} was played on simulator version {before}, and this is "
            f"{traits.version}. Use that version, or name this loop in the initFrom of a new one",
        )


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round alike on any machine of a kind, and the other cores are the workers'."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)


@one_thread()
def evaluate_best(loop: Loop, plan: Plan, reporter: Reporter) -> None:
    """Only the round that is the loop's result plays the evaluation scenes, with its baseline."""
    assert loop.record.best_round
    best = loop.history[loop.record.best_round - 1]
    if best.evaluation:
        confirm_rounds(loop)
    run = loop.store.child(stage_folder(best.round, "run"))
    writer = RunWriter(run, keep=1)
    record = writer.read()
    assert record
    rules = record.recipe.evaluation
    # The policy that it started from is known only by name, which may now stand for another.
    if (best.evaluation and not plan.teacher) or not rules.episodes_per_task:
        return
    simulators = dict.fromkeys(plan.dataset.tasks, start_simulator(plan.dataset))
    progress = partial(reporter.progress, "evaluating")
    policy = read_policy(run)
    ours = play_episodes(policy, simulators, rules, split="test", ranks=Ranks(), progress=progress)
    theirs = score_baseline(plan.teacher, simulators, rules, progress=progress)
    log = EpisodeLog(played_on=playing_platform(), episodes=tuple(ours.results("test", rules.seed)))
    result = record.result.model_copy(update={"evaluation": StoredEvaluation.of(ours.summary())})
    writer.finish(record, result, log, None)
    baseline = compare(ours, theirs, "initFrom" if plan.teacher else "expert") if theirs else None
    loop.stale.pop(best.round, None)
    loop.put(best.model_copy(update={"evaluation": ours.score()}), baseline=baseline)
