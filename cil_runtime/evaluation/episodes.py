"""The outcomes of an evaluation's episodes, and their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.results import Evaluation, Score
from cil_runtime.evaluation.intervals import wilson_interval
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.seeds import Split, scene_seed

_STARTS = 16


@dataclass(frozen=True)
class Episodes:
    """Outcomes `[tasks, episodes]`. NaN stands for a signal or an expert that doesn't exist."""

    tasks: tuple[str, ...]
    returns: NDArray[np.float64]
    steps: NDArray[np.float64]
    success: NDArray[np.float64]
    steps_to_success: NDArray[np.float64]
    expert_success: NDArray[np.float64]
    expert_steps: NDArray[np.float64]
    one_start: frozenset[str] = frozenset()
    """The tasks whose episodes were all the same episode."""

    def results(self, split: Split, seed: int) -> list[EpisodeResult]:
        """One for each episode, given the split and the seed that its scenes came from."""
        results = []
        for at in np.ndindex(self.returns.shape):
            task, success = self.tasks[at[0]], _flag(self.success[at])
            expert = _flag(self.expert_success[at])
            fields = {
                "task": task,
                "index": at[1],
                "seed": scene_seed(split, seed, task, at[1]),
                "steps": self.steps[at],
                "return": self.returns[at],
                "success": success,
                "stepsToSuccess": self.steps_to_success[at] if success else None,
                "expertSteps": None if expert is None else self.expert_steps[at],
                "expertSuccess": expert,
            }
            results.append(EpisodeResult.model_validate(fields))
        return results

    def summary(self) -> Evaluation:
        by_task = {task: self.score(slice(n, n + 1)) for n, task in enumerate(self.tasks)}
        return Evaluation(**dict(self.score()), tasks=by_task)

    def as_reported(self, simulators: Mapping[str, Simulator]) -> Self:
        """With the tasks that have one start, and no success rate where there is no signal.

        An environment may mention only a success.
        """
        level = np.isclose(self.returns, self.returns[:, :1], 1e-4).sum(1) >= max(
            self.returns.shape[1], 2
        )
        alike = (t for t in compress(self.tasks, level) if _has_one_start(simulators[t], t))
        seen = ((self.success == 1) | (self.expert_success == 1)).any(1)
        silent = (~seen & [simulators[task].success_reward is None for task in self.tasks])[:, None]
        return replace(
            self,
            one_start=frozenset(alike),
            success=np.where(silent, np.nan, self.success),
            expert_success=np.where(silent, np.nan, self.expert_success),
        )

    def standard_error(self) -> float:
        """Of the success rate, or where there is none, of the mean return."""
        values = _known(self.success) if _known(self.success).size else self.returns
        return float(values.std() / math.sqrt(max(values.size - 1, 1)))

    def score(self, tasks: slice = slice(None)) -> Score:
        """Over all tasks, or some."""
        success, expert = _known(self.success[tasks]), _known(self.expert_success[tasks])
        steps = self.steps_to_success[tasks][self.success[tasks] == 1]
        one_start = self.one_start.issuperset(self.tasks[tasks])
        # Repeats of one episode are no further evidence.
        won, taught = (
            each[:: self.returns.shape[1] if one_start else 1] for each in (success, expert)
        )
        return Score(
            one_start=one_start or None,
            episodes=self.returns[tasks].size,
            mean_return=self.returns[tasks].mean(),
            success_rate=success.mean() if success.size else None,
            success_interval=wilson_interval(int(won.sum()), won.size),
            mean_steps_to_success=steps.mean() if steps.size else None,
            expert_success_rate=expert.mean() if expert.size else None,
            expert_success_interval=wilson_interval(int(taught.sum()), taught.size),
        )


def _has_one_start(simulator: Simulator, task: str) -> bool:
    seen = (simulator.reset(task, scene_seed("test", 0, task, n)) for n in range(_STARTS))
    starts = (each.features.tobytes() + each.bodies.tobytes() for each in seen)
    first = next(starts)
    return all(each == first for each in starts) and not getattr(simulator, "stochastic", False)


def _flag(value: Any) -> bool | None:
    return None if math.isnan(value) else bool(value)


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]
