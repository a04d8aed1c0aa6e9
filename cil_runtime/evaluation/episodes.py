"""The outcomes of an evaluation's episodes, and their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.results import Evaluation, Score
from cil_runtime.evaluation.intervals import wilson_interval
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.seeds import Split, scene_seed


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

    def without_silent_tasks(self, simulators: Mapping[str, Simulator]) -> Self:
        """No success rate where there is no signal. An environment may mention only a success."""
        seen = ((self.success == 1) | (self.expert_success == 1)).any(1)
        silent = (~seen & [simulators[task].success_reward is None for task in self.tasks])[:, None]
        return replace(
            self,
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
        return Score(
            episodes=self.returns[tasks].size,
            mean_return=self.returns[tasks].mean(),
            success_rate=success.mean() if success.size else None,
            success_interval=wilson_interval(int(success.sum()), success.size),
            mean_steps_to_success=steps.mean() if steps.size else None,
            expert_success_rate=expert.mean() if expert.size else None,
            expert_success_interval=wilson_interval(int(expert.sum()), expert.size),
        )


def _flag(value: Any) -> bool | None:
    return None if math.isnan(value) else bool(value)


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]
