"""Plays and examines single episodes, in this process or on a worker. A seed decides each."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.diagnosis.detours import fixed
from cil_runtime.diagnosis.headroom import best_of_samples
from cil_runtime.diagnosis.search import Path, Search
from cil_runtime.evaluation.baseline import Episode, Tally
from cil_runtime.formats.recipes import EvaluationRecipe, SimulatorRecipe
from cil_runtime.outside import OutsidePolicy, Source
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.registry import create_simulator

log = logging.getLogger(__name__)

_OBSERVATIONS_KEPT = 64


@dataclass(frozen=True)
class Subject:
    """What is diagnosed. `provided` has what a worker couldn't import."""

    source: Source
    simulator: SimulatorRecipe
    task: str
    rules: EvaluationRecipe
    provided: Mapping[str, Any]


class Played(NamedTuple):
    tally: Tally
    steps: int
    score: float
    features: NDArray[np.float32]
    """Of steps spread over the episode, from its first to its last."""


class Finding(NamedTuple):
    fields: dict[str, Any]
    """For the episode's row."""
    failure: list[Any]
    rescued: list[Any] | None
    """Like `failure`, all the actions of an episode."""
    steps: int


class Examiner:
    def __init__(self, subject: Subject) -> None:
        PROVIDED.update(subject.provided)
        self._task, self._rules, recipe = subject.task, subject.rules, subject.simulator
        self.simulator = create_simulator(recipe.name, recipe.options, [subject.task])
        self.policy = OutsidePolicy(subject.source, self.simulator, subject.task)

    def play(self, seed: int) -> Played:
        episode, environment = self._begin(seed), self.policy.environment
        features = [environment.observation.features]
        while not episode.tally.over:
            episode.step()
            features.append(environment.observation.features)
        kept = np.linspace(0, len(features) - 1, _OBSERVATIONS_KEPT).astype(int)
        return Played(episode.tally, len(features) - 1, episode.score(), np.array(features)[kept])

    def headroom(self, seed: int, samples: int) -> tuple[bool, float]:
        return best_of_samples(self._begin(seed), samples)

    def examine(self, seed: int, has_success: bool) -> Finding:
        search = Search(self._begin(seed), has_success)
        found = search.rescue()
        fields: dict[str, Any] = {"detours": search.curve(found.start if found else None)}
        if found and self._replays(seed, found, has_success):
            rescue = found.actions[found.start : found.until]
            fields |= {"lostAt": found.start, "rescue": rescue, "rescuedReturn": found.score}
            return Finding(fields, search.failure.actions, found.actions, search.steps)
        return Finding(fields, search.failure.actions, None, search.steps)

    def _replays(self, seed: int, found: Path, has_success: bool) -> bool:
        """As a user would check it: from a reset, with nothing restored."""
        episode = self._begin(seed)
        for step, action in enumerate(found.actions[: found.until]):
            if not episode.tally.over:
                episode.step(fixed(action) if step >= found.start else None)
        episode.finish()
        if failed := episode.tally.has_failed(has_success):
            log.warning(
                "seed %d: a rescue is left out, since it fails when replayed from the reset. The "
                "policy or the simulator has state that a snapshot misses",
                seed,
            )
        return not failed

    def _begin(self, seed: int) -> Episode:
        return Episode(self.policy, self._rules, self._task, seed)
