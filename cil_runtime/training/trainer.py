"""The course of a run: steps between checkpoints, validation, then export and evaluation."""

import itertools
import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from threading import Event

from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import Evaluation, Score, TrainingResult
from cil_runtime.evaluation.scenes import play_episodes, start_simulators
from cil_runtime.evaluation.unchanged import playing_platform
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.prefetch import decoding_threads, prefetched
from cil_runtime.feed.windows import Feed
from cil_runtime.formats.episodes import EpisodeLog
from cil_runtime.formats.results import StoredResult
from cil_runtime.loops.finished import confirm_result
from cil_runtime.messages.job import TrainingJob
from cil_runtime.model import ModelConfig, Policy, save_policy
from cil_runtime.model.store import FOLDER as POLICY_FOLDER
from cil_runtime.ranks import Ranks
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.checkpoint import Checkpoint, chosen_policy
from cil_runtime.runs.record import Run, RunRecord
from cil_runtime.runs.writer import RunWriter
from cil_runtime.simulators.cameras import require_cameras
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import RECORDED
from cil_runtime.storage import Store, open_store
from cil_runtime.tracking.live import TrackedRun, require_trackers, tracking
from cil_runtime.training.learner import Learner
from cil_runtime.training.meter import Meter
from cil_runtime.training.start import create_run, open_pinned, require_same_run

log = logging.getLogger(__name__)

_SCORE = ("episodes", "success_rate", "mean_return")


def train(job: TrainingJob, reporter: Reporter, ranks: Ranks, stop: Event) -> TrainingResult:
    """Bring the run at `spec.storage` to its end, from wherever it stands. All ranks call this.

    When `stop` is set on any rank, the step in hand is checkpointed and `Interrupted` is raised.
    """
    require_trackers(job.spec.tracking)
    store = open_store(job.spec.storage)
    writer = RunWriter(store, job.spec.checkpoints.keep)
    stale = None

    def open_or_create() -> RunRecord:
        nonlocal stale
        record = writer.read()
        if record is None:
            return create_run(job, store, writer, reporter)
        require_same_run(job, store, record)
        if not record.finished:
            return writer.recover(record)
        stale = confirm_result(Run(store, record), partial(reporter.progress, "checking"))
        return record

    record = _lead(ranks, open_or_create)
    reporter.gauge({"training_committed_steps": record.checkpoints[-1].step})
    if not record.finished:
        tracked = _tracked(job, store, record) if ranks.rank == 0 else None
        with writer.noticing_deletion(clear=ranks.rank == 0), tracking(tracked) as writer.track:
            with ranks.together():
                attempt = _Attempt(job, store, writer, record, reporter, ranks, stop)
            record = attempt.run()
    if evaluation := record.result.evaluation:
        rates = {
            "training_success_ratio": evaluation.success_rate,
            "training_expert_success_ratio": evaluation.expert_success_rate,
        }
        reporter.gauge({name: rate for name, rate in rates.items() if rate is not None})
    # The run may have been moved since it finished.
    return TrainingResult(
        **record.result.model_dump(exclude={"evaluation"}),
        evaluation=evaluation and Evaluation(**evaluation.model_dump(), stale=stale),
        validation=_validation_score(record),
        policy_uri=store.url(POLICY_FOLDER),
    )


def _tracked(job: TrainingJob, store: Store, record: RunRecord) -> TrackedRun | None:
    if job.spec.tracking is None:
        return None
    identity = record.identity.to_json()
    return TrackedRun(
        settings=job.spec.tracking,
        key=digest_of([job.spec.storage.canonical(), identity])[-16:],
        name=job.name,
        uri=store.uri,
        parameters=identity,
    )


def _validation_score(record: RunRecord) -> Score | None:
    for each in record.validations:
        if each.step == record.chosen_step and each.mean_return is not None:
            return Score(**{name: getattr(each, name) for name in _SCORE})
    return None


def _lead(ranks: Ranks, change: Callable[[], RunRecord]) -> RunRecord:
    """Only rank 0 writes, and every rank learns what it wrote."""
    return RunRecord.model_validate_json(ranks.lead(lambda: change().model_dump_json()))


def _check_cameras(config: ModelConfig, corpus: Corpus, simulators: dict[str, Simulator]) -> None:
    """No digest covers pictures, and a run that can't draw should fail before it trains."""
    if corpus.cameras != config.cameras:
        raise CilError(
            Reason.FINGERPRINT_MISMATCH,
            f"the run began with the cameras {[each.to_json() for each in config.cameras]}, and "
            f"its datasets now have {[each.to_json() for each in corpus.cameras]}",
        )
    for task in list(simulators)[:1] if config.cameras else ():
        simulators[task].reset(task, 0)
        require_cameras(simulators[task], config.cameras, "spec.inputs.cameras")


class _Attempt:
    """One rank's part in carrying a run on from its latest checkpoint."""

    def __init__(
        self,
        job: TrainingJob,
        store: Store,
        writer: RunWriter,
        record: RunRecord,
        reporter: Reporter,
        ranks: Ranks,
        stop: Event,
    ) -> None:
        spec = self._spec = job.spec
        self._owner = job.owner
        self._store, self._writer, self._record = store, writer, record
        self._reporter, self._ranks, self._stop = reporter, ranks, stop
        self._meter = Meter(reporter, writer.track)
        datasets = open_pinned(job.datasets, record.datasets)
        checkpoint = Checkpoint.read(store, record.checkpoints[-1])
        config, recipe = checkpoint.header.config, record.recipe
        corpus = Corpus(datasets, spec.validation.fraction, recipe.inputs.cameras)
        # Started now, so that a wrong simulator doesn't come to light after hours of training.
        tasks = corpus.tasks if spec.evaluation.episodes_per_task else ()
        playable = [each for each in record.datasets if each.simulator.name != RECORDED]
        self._simulators = start_simulators(playable, only=tasks)
        for simulator in self._simulators.values():
            config.require_spaces(simulator.schema, simulator.action_spec)
        _check_cameras(config, corpus, self._simulators)
        self._learner = Learner(checkpoint, recipe, record.total_steps, ranks)
        lanes, cache = ranks.share_of(recipe.sampler.lanes), spec.workers.cache_megabytes * 10**6
        threads = decoding_threads(ranks.device)
        self._feed = Feed(corpus, config, recipe, self._learner.network, lanes, cache, threads)

    def run(self) -> RunRecord:
        learner, total = self._learner, self._record.total_steps
        where = f"{self._ranks.size} {self._ranks.device.type.upper()} rank(s)"
        self._log("training from step %d of %d on %s", learner.step, total, where)
        self._reporter.gauge({"training_checkpoint_timestamp_seconds": time.time()})
        self._reporter.result(self._result())
        self._reporter.gauge({"sampler_imbalance_ratio": self._feed.imbalance})
        learner.distribute(compiled=bool(self._spec.workers.compile))
        checks = self._spec.validation.checks
        evenly_spaced = {-(-total * check // checks) for check in range(1, checks + 1)}
        for step in sorted(evenly_spaced - {each.step for each in self._record.validations}):
            self._train_until(step)
            self._validate()
        learner.drop_moments()
        return self._finish()

    def _train_until(self, last: int) -> None:
        learner, reporter, feed = self._learner, self._reporter, self._feed
        reporter.progress("training", learner.step, self._record.total_steps)
        with closing(prefetched(feed.training(learner.step, last), self._ranks.device)) as ahead:
            counted = time.perf_counter()
            for step in range(learner.step, last):
                asked = time.perf_counter()
                windows = list(itertools.islice(ahead, feed.windows_of(step)))
                arrived = time.perf_counter()
                seconds = {"wait_seconds": arrived - asked, "step_seconds": arrived - counted}
                totals = learner.update(windows, seconds | {"stop": self._stop.is_set()})
                self._meter.add(learner.step, totals)
                stopping = totals["stop"] > 0
                due = learner.step % self._spec.checkpoints.every_steps == 0
                if stopping or due or learner.step == last:
                    self._save()
                reporter.progress("training", learner.step, self._record.total_steps)
                reporter.result(self._result())
                if stopping:
                    raise self._interruption()
                counted = arrived

    def _save(self) -> None:
        step = self._learner.step
        checkpoint = self._learner.checkpoint(self._meter.take_points(step))
        result = StoredResult.of(self._result())
        self._commit(lambda: self._writer.save(self._record, checkpoint, result))
        self._reporter.count({"training_checkpoints": 1})
        self._reporter.gauge(
            {"training_committed_steps": step, "training_checkpoint_timestamp_seconds": time.time()}
        )

    def _validate(self) -> None:
        spec, learner = self._record.recipe, self._learner
        progress = partial(self._progress, "validating")
        with closing(prefetched(self._feed.validation(), self._ranks.device)) as windows:
            total = self._feed.validation_windows
            validation = learner.measure(windows, lambda done: progress(done, total))
        count = min(spec.validation.episodes_per_task, spec.evaluation.episodes_per_task)
        if count and self._simulators:
            episodes = play_episodes(
                Policy(learner.config, learner.network.state_dict(), self._record.provenance),
                self._simulators,
                spec.evaluation.model_copy(update={"episodes_per_task": count}),
                split="validation",
                ranks=self._ranks,
                progress=progress,
            )
            score = {name: getattr(episodes.summary(), name) for name in _SCORE}
            score["standard_error"] = episodes.standard_error()
            validation = validation.model_copy(update=score)
        self._commit(lambda: self._writer.validated(self._record, validation))

    def _finish(self) -> RunRecord:
        self._commit(lambda: self._writer.choose(self._record))
        record, settings = self._record, self._record.recipe.evaluation
        with self._ranks.together():
            policy = chosen_policy(self._store, record)
            if self._ranks.rank == 0:
                save_policy(policy, self._store)
        self._log("exported the checkpoint of step %s", record.chosen_step)
        found: dict[str, object] = {
            "exported_step": record.chosen_step,
            "weights_digest": policy.weights_digest,
        }
        played = None
        if self._simulators:
            episodes = play_episodes(
                policy,
                self._simulators,
                settings,
                split="test",
                ranks=self._ranks,
                progress=partial(self._progress, "evaluating"),
            )
            found["evaluation"] = episodes.summary()
            results = tuple(episodes.results("test", settings.seed))
            played = EpisodeLog(played_on=playing_platform(), episodes=results)
        result = StoredResult.of(self._result().model_copy(update=found))
        self._commit(lambda: self._writer.finish(record, result, played, self._owner))
        self._reporter.progress("finished", record.total_steps, record.total_steps)
        return self._record

    def _result(self) -> TrainingResult:
        step, loss = self._learner.step, self._meter.loss
        return TrainingResult(
            step=step,
            epoch=step // self._feed.steps_per_epoch,
            loss=self._record.result.loss if loss is None else loss,
        )

    def _commit(self, change: Callable[[], RunRecord]) -> None:
        self._record = _lead(self._ranks, change)

    def _progress(self, stage: str, done: int, total: int) -> None:
        """For the stages that follow a checkpoint, and so can stop at once."""
        if self._stop.is_set():
            raise self._interruption()
        self._reporter.progress(stage, done, total)

    def _interruption(self) -> CilError:
        return CilError(
            Reason.INTERRUPTED, f"stopped by a signal; step {self._learner.step} is checkpointed"
        )

    def _log(self, message: str, *arguments: object) -> None:
        if self._ranks.rank == 0:
            log.info(message, *arguments)
