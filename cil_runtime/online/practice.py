"""Iterations: workers play one while the learner learns from the one before.

Workers always have the weights of one iteration ago, as in Cleanba (Huang et al., 2023). So the two
overlap, and no result depends on which is quicker, or on the number of workers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.algorithms.base import MOST_KINDS
from cil_runtime.branching.driver import Slots
from cil_runtime.branching.start import start_simulator
from cil_runtime.executor import Executor
from cil_runtime.online.archive import pick, with_states
from cil_runtime.online.experience import Frames, Scoring, Starts
from cil_runtime.online.hindsight import relabelled
from cil_runtime.online.lanes import Lanes, Orders, Report
from cil_runtime.online.learner import Learner, Lesson
from cil_runtime.online.networks import Scaling
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Arrays, Position, Statistics
from cil_runtime.online.recording import Recorded
from cil_runtime.online.scaling import scaling_of
from cil_runtime.online.schedule import FIRST_SPREAD, Pace, lanes_for
from cil_runtime.online.traits import Traits
from cil_runtime.simulators.goals import Goals
from cil_runtime.spaces.flat import flatten_observations

# That a roaming lane goes back to a state of the archive, before each iteration.
_RESTART_CHANCE = 0.25


class Iteration(NamedTuple):
    frames: Frames
    recorded: Recorded | None
    found: list[Starts]
    steps: int


def first_position(executor: Executor[Lanes], plan: Plan, traits: Traits) -> Position:
    seen, tasks = traits.seen, len(plan.dataset.tasks)
    lanes = np.arange(lanes_for(tasks)).reshape(tasks, -1)
    calls = [executor.submit(Lanes.begin, task, own) for task, own in enumerate(lanes)]
    starts = Starts.join([call.result() for call in calls])
    own = scaling_of(seen.features)
    # The bodies' columns come scaled already.
    others = 0, flatten_observations(seen).shape[1] - len(own.mean)
    scaling = Scaling(np.pad(own.mean, others), np.pad(own.scale, others, constant_values=1))
    spread = np.full(traits.action_spec.max_coordinates, FIRST_SPREAD, np.float32)
    bodies = scaling_of(seen.bodies[seen.mask])
    return Position(starts, starts, bodies, Statistics(scaling, spread), traits.steps)


class Practice:
    def __init__(
        self,
        executor: Executor[Lanes],
        plan: Plan,
        traits: Traits,
        position: Position,
        tensors: Arrays | None = None,
    ) -> None:
        self.position, self.learner = position, Learner(plan, traits, position.statistics, tensors)
        self._executor, self._plan, self._traits = executor, plan, traits
        simulator: Any = start_simulator(plan.dataset) if traits.has_goals else None
        self._goals: Goals | None = simulator and simulator.goals

    def iterate(
        self, pace: Pace, steps_left: Callable[[], float]
    ) -> Iterator[tuple[Iteration, Lesson]]:
        """Until no steps are left. The last few iterations are recorded."""
        spec = self._traits.action_spec
        k = 1 + max(pace.k, min(len(spec.kinds), MOST_KINDS))
        rows = len(self.position.lanes.task) * pace.frames * k
        # No iteration takes this many steps, its scouts included.
        near_end = 3 * rows * max(spec.durations)
        played = self._begin(pace, recorded=steps_left() <= near_end)()
        while steps_left() > 0:
            collect = self._begin(pace, recorded=steps_left() <= near_end)
            yield played, self._learn(played, pace)
            played = collect()
        yield played, self._learn(played, pace)

    def _begin(self, pace: Pace, *, recorded: bool) -> Callable[[], Iteration]:
        """Set the workers going. The function that is returned waits for them."""
        at, learner, submit = self.position, self.learner, self._executor.submit
        at.iteration += 1
        rng = np.random.default_rng([self._plan.dataset.seed, at.iteration])
        count = len(at.lanes.task)
        roaming = np.flatnonzero(np.diff(np.floor(np.arange(count + 1) * pace.exploring)))
        self._restart(roaming[rng.random(len(roaming)) < _RESTART_CHANCE], rng)
        networks = learner.statistics.spread, learner.actor(), learner.critic(), at.bodies
        orders = Orders(at.iteration, pace.frames, pace.k, *networks, self.scoring(pace), recorded)
        plays = [submit(Lanes.play, own, at.lanes[own], orders) for own in self._shares(at.lanes)]
        scouts = pick(at.archive, at.lanes.task[roaming].repeat(2), rng, bias=3)
        searches = [
            submit(Lanes.scout, count + own, scouts[own], at.iteration)
            for own in self._shares(scouts)
        ]

        return lambda: self._take_in(
            [c.result() for c in plays], [c.result() for c in searches], pace
        )

    def _restart(self, lanes: Slots, rng: np.random.Generator) -> None:
        at = self.position
        if len(lanes) and at.window:
            at.window[-1].is_last[lanes, -1] = True
            # A copy, since the archive has yet to be shown where the lanes ended.
            at.lanes = at.lanes[np.arange(len(at.lanes.task))]
            at.lanes[lanes] = pick(at.archive, at.lanes.task[lanes], rng, bias=2)

    def _take_in(
        self, reports: list[Report], searches: list[tuple[list[Starts], int]], pace: Pace
    ) -> Iteration:
        at, frames = self.position, Frames.join([report.frames for report in reports])
        steps = sum(report.steps for report in reports) + sum(each for _, each in searches)
        at.steps += steps
        at.lanes = Starts.join([report.ends for report in reports])
        at.window = [*at.window, frames][-pace.window :]
        at.lowest_reward = min(at.lowest_reward, float(frames.reward.min()))
        at.highest_reward = max(at.highest_reward, float(frames.reward.max()))
        earned = np.take_along_axis(frames.reward, frames.followed[..., None], 2).mean()
        at.mean_reward += max(1 / at.iteration, 0.05) * float(earned - at.mean_reward)
        kept = [report.recorded for report in reports if report.recorded]
        # By hold and then by scout, however the scouts were shared out.
        holds = zip_longest(*(own for own, _ in searches))
        found = [at.lanes, *filter(None, chain.from_iterable(holds))]
        return Iteration(frames, Recorded.join(kept) if kept else None, found, steps)

    def _shares(self, starts: Starts) -> list[Slots]:
        """Consecutive lanes of one task for each call, and a call for each worker if possible."""
        tasks = np.unique(starts.task)
        parts = -(-self._plan.workers // max(len(tasks), 1))
        shares = [np.array_split(np.flatnonzero(starts.task == task), parts) for task in tasks]
        return [share for own in shares for share in own if len(share)]

    def _learn(self, played: Iteration, pace: Pace) -> Lesson:
        at = self.position
        frames = Frames.join(at.window, partial(np.concatenate, axis=1))
        frames.is_last[:, -1] = True
        lengths = [each.left.shape[1] for each in at.window]
        lane, time = np.divmod(np.arange(frames.left.size), frames.left.shape[1])
        age = np.arange(len(lengths))[::-1].repeat(lengths)[time]
        frames = frames[lane, time]
        rng = np.random.default_rng([self._plan.training.seed, at.statistics.lessons, 1])
        if self._goals:
            again, kept = relabelled(frames, self._goals, rng, success_ends=self._plan.success_ends)
            # They are never the newest, which set the scales and are counted.
            frames = Frames.join([frames, again])
            age = np.concatenate([age, np.maximum(age[kept], 1)])
        lesson = self.learner.learn(frames, age, self.scoring(pace), pace, rng)
        found, scaling = Starts.join(played.found), at.statistics.scaling
        at.archive = with_states(at.archive, found, scaling, at.bodies, at.iteration)
        return lesson

    def scoring(self, pace: Pace) -> Scoring:
        at, traits = self.position, self._traits
        return Scoring(
            pace.discount,
            min(traits.action_spec.durations),
            at.lowest_reward,
            at.highest_reward,
            at.mean_reward,
            self.learner.statistics.scale,
            traits.stochastic,
            pace.trust,
        )
