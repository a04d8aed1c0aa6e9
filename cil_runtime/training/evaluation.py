"""Plays a policy, and the expert beside it, on scenes that no dataset holds."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.recipes import EvaluationSettings, SimulatorSettings
from cil_runtime.api.results import Evaluation, Score
from cil_runtime.model import Policy
from cil_runtime.simulators.protocol import Action, Observation, Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.simulators.seeds import Split, scene_seed
from cil_runtime.training.ranks import Ranks

# The two-sided 95% point of the normal distribution.
_Z = 1.959964


def start_simulators(
    sources: Iterable[tuple[SimulatorSettings, Sequence[str]]], only: Sequence[str]
) -> dict[str, Simulator]:
    """A simulator for each task in `only`: that of the first source that lists the task."""
    simulators: dict[str, Simulator] = {}
    for settings, tasks in sources:
        if new := [task for task in tasks if task in only and task not in simulators]:
            simulators |= dict.fromkeys(
                new, create_simulator(settings.name, settings.options, tasks)
            )
    return simulators


@dataclass(frozen=True)
class Episodes:
    """Outcomes `[tasks, episodes]`. NaN stands for a signal or an expert that doesn't exist."""

    tasks: tuple[str, ...]
    returns: NDArray[np.float64]
    steps: NDArray[np.float64]
    success: NDArray[np.float64]
    expert_success: NDArray[np.float64]

    def summary(self) -> Evaluation:
        by_task = {task: self._score(slice(n, n + 1)) for n, task in enumerate(self.tasks)}
        return Evaluation(**dict(self._score(slice(None))), tasks=by_task)

    def standard_error(self) -> float:
        """Of the success rate, or where there is none, of the mean return."""
        values = _known(self.success) if _known(self.success).size else self.returns
        return float(values.std() / math.sqrt(max(values.size - 1, 1)))

    def _score(self, tasks: slice) -> Score:
        success, expert = _known(self.success[tasks]), _known(self.expert_success[tasks])
        steps = self.steps[tasks][self.success[tasks] == 1]
        return Score(
            episodes=self.returns[tasks].size,
            mean_return=self.returns[tasks].mean(),
            success_rate=success.mean() if success.size else None,
            success_interval=wilson_interval(int(success.sum()), success.size),
            mean_steps_to_success=steps.mean() if steps.size else None,
            expert_success_rate=expert.mean() if expert.size else None,
            expert_success_interval=wilson_interval(int(expert.sum()), expert.size),
        )


def _known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values)]


def wilson_interval(successes: int, trials: int) -> list[float] | None:
    """The 95% interval of a rate, which unlike the normal one stays honest at 0 and 1."""
    if not trials:
        return None
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return [round(max(centre - half, 0.0), 6), round(min(centre + half, 1.0), 6)]


def play_episodes(
    policy: Policy,
    simulators: dict[str, Simulator],
    settings: EvaluationSettings,
    *,
    split: Split,
    ranks: Ranks,
    progress: Callable[[int, int], None],
) -> Episodes:
    """Play each task's first scenes of `split`. The result doesn't depend on who plays which."""
    for task, simulator in simulators.items():
        policy.check(simulator.schema, simulator.action_spec, [task])
    tasks, each = tuple(simulators), settings.episodes_per_task
    table = torch.zeros(len(tasks) * each, 4, dtype=torch.float64)

    def play(number: int) -> None:
        progress(number, len(table))
        task, index = tasks[number // each], number % each
        scene = _Scene(simulators[task], task, scene_seed(split, settings.seed, task, index))
        try:
            outcome = scene.compare(policy, settings.max_steps, with_expert=split == "test")
        except CilError:
            raise
        except Exception as error:
            raise CilError(
                Reason.SIMULATOR_FAILED,
                f"task {task}, {split} scene {index}: {type(error).__name__}: {error}",
            ) from error
        table[number] = torch.tensor(outcome, dtype=torch.float64)

    ranks.share_out(len(table), play)
    columns = ranks.sum(table).numpy().T.reshape(4, len(tasks), each)
    return Episodes(tasks, *columns)


@dataclass(frozen=True)
class _Scene:
    simulator: Simulator
    task: str
    seed: int

    def compare(
        self, policy: Policy, max_steps: int | None, *, with_expert: bool
    ) -> tuple[float, float, float, float]:
        """The policy's return, steps and success, and the expert's success."""
        state = policy.initial_state()

        def act(observation: Observation) -> Action:
            nonlocal state
            action, state = policy.act(self.task, observation, state)
            return action

        limit = max_steps or self.simulator.max_steps
        total, steps, success = self._play(act, limit)
        expert = math.nan
        if with_expert and not math.isnan(success):
            expert = self._play(lambda _: self.simulator.expert(), limit)[2]
        return total, steps, success, expert

    def _play(
        self, act: Callable[[Observation], Action | None], limit: int
    ) -> tuple[float, int, float]:
        """Play until success, termination or the step limit."""
        simulator = self.simulator
        observation = simulator.reset(self.task, self.seed)
        total, steps = 0.0, 0
        while (action := act(observation)) is not None:
            outcome = simulator.step(action)
            observation = outcome.observation
            total, steps = total + outcome.reward, steps + outcome.steps
            if not math.isfinite(total + observation.features.sum() + observation.bodies.sum()):
                raise ValueError("the simulator gave a reward or an observation that isn't finite")
            if outcome.success and steps <= limit:
                # As in a branch's score. Otherwise a failure would go on to collect more.
                decisions_left = math.ceil((limit - steps) / min(simulator.action_spec.durations))
                return total + decisions_left * (simulator.success_reward or 0.0), steps, 1.0
            if outcome.terminated or steps >= limit:
                return total, steps, math.nan if outcome.success is None else 0.0
        return total, steps, math.nan
