"""The stored form of a training run, and a reader for it that doesn't need torch."""

import math
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.formats import episodes
from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.formats.provenance import PinnedDataset, Provenance
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.formats.results import StoredResult
from cil_runtime.runs.curves import read_curves
from cil_runtime.storage import Store, open_store

FORMAT_VERSION = 3
RECORD_KEY = "run.json"

# The one-sided 95% point of the normal distribution.
_CLEARLY_WORSE = 1.645


class RunIdentity(TrainingRecipe):
    """All that decides a run's result, named as in its spec. Inputs are given by their digests."""

    datasets: tuple[str, ...]
    init_from: str | None


class StoredCheckpoint(Struct):
    """A whole checkpoint file."""

    step: int
    key: str
    size: int
    checksum: str


class Validation(Struct):
    """How the checkpoint of one step did on scenes that are neither trained on nor reported."""

    step: int
    frames: int
    loss: float | None = None
    episodes: int = 0
    success_rate: float | None = None
    mean_return: float | None = None
    standard_error: float = 0.0
    """Of `score`, where that comes from episodes."""

    @property
    def score(self) -> float:
        """The most direct measure there is; higher is better."""
        measures = (self.success_rate, self.mean_return)
        return next((each for each in measures if each is not None), -(self.loss or 0.0))


class RunRecord(Document):
    """`run.json`: the only file that changes, and so the pointer to all the others."""

    cil_version: str
    """The release that began the run."""
    recipe: TrainingRecipe
    datasets: tuple[PinnedDataset, ...] = Field(min_length=1)
    init_from: str | None = None
    """The weights digest of the policy that the run started from."""
    total_steps: int
    checkpoints: tuple[StoredCheckpoint, ...] = ()
    """Oldest first."""
    validations: tuple[Validation, ...] = ()
    result: StoredResult = StoredResult()
    """As of the latest checkpoint."""
    finished: bool = False
    finished_by: str | None = None
    """The owner of the attempt that finished it."""

    @property
    def identity(self) -> RunIdentity:
        digests = tuple(dataset.content_digest for dataset in self.datasets)
        return RunIdentity(**dict(self.recipe), datasets=digests, init_from=self.init_from)

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.identity)

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            datasets=self.datasets,
            evaluation=self.recipe.evaluation,
            step=self.chosen_step,
            cil_version=self.cil_version,
        )

    @property
    def chosen_checkpoint(self) -> StoredCheckpoint:
        step = self.chosen_step
        return next(each for each in self.checkpoints if each.step == step)

    @property
    def chosen_step(self) -> int:
        """The latest validated step that isn't clearly worse than the best.

        Taking the best outright would often swap the final weights for a lucky early draw.
        """
        if self.result.exported_step is not None:
            return self.result.exported_step
        stored = {checkpoint.step for checkpoint in self.checkpoints}
        candidates = [each for each in self.validations if each.step in stored]
        if not candidates:
            return self.checkpoints[-1].step
        best = max(candidates, key=lambda each: each.score)
        return max(
            each.step
            for each in candidates
            if best.score - each.score
            <= _CLEARLY_WORSE * math.hypot(best.standard_error, each.standard_error)
        )


@dataclass(frozen=True)
class Run:
    """A stored run, finished or not, as it stood when it was opened."""

    store: Store
    record: RunRecord

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """The `(step, value)` points of each TensorBoard tag."""
        return read_curves(self.store)

    def episode_log(self) -> episodes.EpisodeLog | None:
        """The evaluation's episodes. None without an evaluation, or for a run of release 0.1."""
        evaluation = self.record.result.evaluation
        stored = self.store.read_tagged(episodes.EPISODES_KEY) if evaluation else None
        if evaluation is None or stored is None:
            return None
        url = self.store.url(episodes.EPISODES_KEY)
        log = parse_document(episodes.EpisodeLog, stored.data, url, newest=episodes.FORMAT_VERSION)
        scenes = [(task, n) for task, s in evaluation.tasks.items() for n in range(s.episodes)]
        returns = [each.total_return for each in log.episodes]
        successes = sum(each.success is True for each in log.episodes)
        if (
            [(each.task, each.index) for each in log.episodes] != scenes
            or successes != round((evaluation.success_rate or 0) * len(scenes))
            or abs(math.fsum(returns) - evaluation.mean_return * len(scenes))
            > 1e-9 * math.fsum(map(abs, returns))
        ):
            message = f"{url} is damaged: it doesn't add up to the evaluation in {RECORD_KEY}"
            raise CilError(Reason.DAMAGED_DATA, f"{message}; the run works without it")
        return log

    def damage(self) -> list[str]:
        """One message for each checkpoint, event file or list of episodes that is damaged."""
        problems = []
        for checkpoint in self.record.checkpoints:
            try:
                with self.store.open_checked(checkpoint.key, checkpoint.checksum):
                    pass
            except CilError as error:
                problems.append(_damage_of(error))
        for read in (self.curves, self.episode_log):
            try:
                read()
            except CilError as error:
                problems.append(_damage_of(error))
        return problems


def _damage_of(error: CilError) -> str:
    if error.reason is not Reason.DAMAGED_DATA:
        raise error
    return error.message


def parse_record(store: Store, data: bytes) -> RunRecord:
    return parse_document(RunRecord, data, store.url(RECORD_KEY), newest=FORMAT_VERSION)


def is_run(store: Store) -> bool:
    return store.read_tagged(RECORD_KEY) is not None


def open_run(location: Location | str | Path) -> Run:
    """Open the run stored at a `spec.storage`."""
    store = open_store(location)
    stored = store.read_tagged(RECORD_KEY)
    if stored is None:
        raise CilError(Reason.NOT_FOUND, f"no training run at {store.uri}: it has no {RECORD_KEY}")
    return Run(store, parse_record(store, stored.data))
