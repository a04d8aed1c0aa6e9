"""Scores any policy, or the simulator's expert, and compares ours with it scene by scene."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.results import Baseline
from cil_runtime.evaluation.episodes import Episodes
from cil_runtime.evaluation.intervals import paired_rate_interval, student_interval
from cil_runtime.evaluation.together import Played, expert_acts, play_together
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.outside import Memory, OutsidePolicy, Source
from cil_runtime.outside.environment import Moment
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.protocol import Simulator, in_use
from cil_runtime.simulators.seeds import Split, scene_seed


@dataclass
class Tally:
    """How an episode has gone so far."""

    earned: float = 0.0
    lowest_reward: float = 0.0
    success: bool = False
    steps_to_success: int = 0
    terminated: bool = False
    diverged: bool = False
    over: bool = False

    def has_failed(self, has_success: bool) -> bool:
        """It ended without success or, where there is no such signal, it terminated."""
        return not self.success and bool(has_success or self.terminated or self.diverged)


class Saved(NamedTuple):
    moment: Moment
    memory: Memory
    tally: Tally


class Episode:
    """A policy's episode under the rules of `play_together`, which can go back to any step."""

    def __init__(
        self, policy: OutsidePolicy, rules: EvaluationRecipe, task: str, seed: int
    ) -> None:
        self.policy, self.environment, self.tally = policy, policy.environment, Tally()
        self.limit = rules.max_steps or self.environment.simulator.max_steps
        self._success_ends, self.environment.task = not rules.success_at_end, task
        self.environment.reset(seed)
        policy.begin()

    def step(self, change: Callable[[Any], Any] | None = None) -> Any:
        """Returns the action played: the policy's, or what `change` makes of it."""
        environment, tally, action = self.environment, self.tally, self.policy.act()
        try:
            outcome = environment.step(played := change(action) if change else action)
            if not math.isfinite(outcome.reward):
                raise ValueError(f"its reward is {outcome.reward}")
        except CilError:
            raise
        except Exception as error:
            self.policy.checked(action)
            where = f"task {environment.task}, seed {environment.seed}, step {environment.steps}"
            message = f"{where}: {type(error).__name__}: {error}"
            raise CilError(Reason.SIMULATOR_FAILED, message) from error
        if outcome.diverged:
            # The environment needn't have refused NaN.
            self.policy.checked(action)
        tally.earned += outcome.reward
        tally.lowest_reward = min(tally.lowest_reward, outcome.reward / outcome.steps)
        if environment.steps <= self.limit:
            tally.steps_to_success = tally.steps_to_success if tally.success else environment.steps
            tally.success = bool(outcome.success) and not outcome.diverged
        tally.terminated, tally.diverged = outcome.terminated, outcome.diverged
        ended = outcome.ended or environment.steps >= self.limit
        tally.over = ended or (tally.success and self._success_ends)
        return played

    def finish(self) -> None:
        while not self.tally.over:
            self.step()

    def score(self) -> float:
        """The return. A success goes on earning, and a diverged episode goes on paying."""
        tally, simulator = self.tally, self.environment.simulator
        left = max(self.limit - self.environment.steps, 0)
        decisions = math.ceil(left / min(simulator.action_spec.durations))
        bonus = decisions * tally.success * (simulator.success_reward or 0.0)
        return float(tally.earned + bonus + left * tally.diverged * tally.lowest_reward)

    def save(self) -> Saved:
        return Saved(self.environment.save(), self.policy.save(), replace(self.tally))

    def load(self, saved: Saved) -> None:
        self.environment.load(saved.moment)
        self.policy.load(saved.memory)
        self.tally = replace(saved.tally)


def play_outside(
    policy: OutsidePolicy, task: str, seeds: Sequence[int], rules: EvaluationRecipe
) -> Played:
    """As in the plain environment: one episode at a time, and asked at every step."""
    rows = []
    with policy.own_generators():
        for seed in seeds:
            episode = Episode(policy, rules, task, seed)
            episode.finish()
            tally, steps = episode.tally, policy.environment.steps
            rows.append((episode.score(), steps, tally.success, tally.steps_to_success))
    return Played(*np.array(rows, np.float64).reshape(-1, 4).T)


def score_baseline(
    source: Source | None,
    simulators: Mapping[str, Simulator],
    rules: EvaluationRecipe,
    split: Split = "test",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Episodes | None:
    """A policy on each task's first scenes of `split`. Without one the expert, if there is one."""
    policies, given = {}, simulators
    simulators = {task: in_use(each) for task, each in given.items()}
    for task, simulator in simulators.items():
        if source and id(simulator) not in policies:
            policies[id(simulator)] = OutsidePolicy(source, simulator, task)
    each, rows = rules.episodes_per_task, list[Played]()
    for task, simulator in simulators.items():
        batch = None if source else open_batch(simulator, exact=True)
        for index in range(each):
            progress(len(rows), len(simulators) * each)
            seeds = [scene_seed(split, rules.seed, task, index)]
            if batch:
                rows.append(play_together(batch, task, seeds, expert_acts, rules))
            else:
                rows.append(play_outside(policies[id(simulator)], task, seeds, rules))
            if np.isnan(rows[-1].success).any():
                return None
    columns = np.hstack(rows).reshape(4, len(simulators), each)
    unknown = np.full((2, *columns.shape[1:]), np.nan)
    return Episodes(tuple(simulators), *columns, *unknown).as_reported(given)


def evaluate_outside(
    source: Source,
    simulators: Mapping[str, Simulator],
    rules: EvaluationRecipe,
    progress: Callable[[int, int], None],
) -> Episodes:
    """The policy's test episodes, with the expert's successes beside them."""
    own = score_baseline(source, simulators, rules, progress=progress)
    assert own
    signalled = all(each.success_reward is not None for each in simulators.values())
    if expert := signalled and score_baseline(None, simulators, rules):
        return replace(own, expert_success=expert.success, expert_steps=expert.steps)
    return own


def compare(ours: Episodes, theirs: Episodes, source: Literal["initFrom", "expert"]) -> Baseline:
    """Both have played the same scenes."""
    if (ours.tasks, ours.returns.shape) != (theirs.tasks, theirs.returns.shape):
        raise ValueError("a baseline must be scored on the scenes that it is compared on")
    # Where only one of them ever succeeded, the other's silence was failure.
    known = ~(np.isnan(ours.success) & np.isnan(theirs.success))
    won, they_won = ours.success == 1, theirs.success == 1
    gains = (ours.returns - theirs.returns).ravel().tolist()
    returns, rates = student_interval(gains), paired_rate_interval(won[known], they_won[known])
    deciding = rates or returns
    return Baseline(
        **dict(replace(theirs, success=np.where(known, they_won, np.nan)).score()),
        source=source,
        return_difference=np.mean(gains),
        return_difference_interval=returns,
        success_difference=won[known].mean() - they_won[known].mean() if rates else None,
        success_difference_interval=rates,
        beaten=bool(deciding and deciding[0] > 0),
    )
