"""Iterations: workers play one while the learner learns from the one before.

Workers always have the weights of one iteration ago, as in Cleanba (Huang et al., 2023). So the two
overlap, and no result depends on which is quicker, or on the number of workers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.branching.driver import Slots
from cil_runtime.branching.start import start_simulator
from cil_runtime.executor import Executor
from cil_runtime.model.mlp import MLPOptions
from cil_runtime.online.archive import pick, with_states
from cil_runtime.online.experience import Frames, Pace, Scoring, Starts
from cil_runtime.online.hindsight import relabelled
from cil_runtime.online.lanes import Lanes, Orders, Report
from cil_runtime.online.learner import Lesson, new_learner
from cil_runtime.online.networks import warm_blas
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Position
from cil_runtime.online.recording import Recorded
from cil_runtime.online.replay import Replay
from cil_runtime.online.schedule import lanes_for
from cil_runtime.online.traits import Traits
from cil_runtime.outside import Memory
from cil_runtime.simulators.goals import Goals
from cil_runtime.spaces import Observations
from cil_runtime.spaces.flat import observation_names

# That a roaming lane goes back to a state of the archive, before each iteration.
_RESTART_CHANCE = 0.25
# A scout holds each random action for about this many frames, which takes it far from its start.
_HOLD = 8
# How often a lesson's critics meet each of its candidates.
_USES = 2
# What is left of curiosity after each unusual reward or early ending.
_FADE = 0.9
# An algorithm that only imitates gets this many of each lane's frames: those near the actor's own.
_RECENT_FRAMES = 96
# What is to be brought to a goal has moved, if by this share of the goals' deviation.
_MOVED = 0.03


class Iteration(NamedTuple):
    frames: Frames
    """`[frames, lanes]`"""
    recorded: Recorded | None
    ends: Starts
    steps: int


def first_position(executor: Executor[Lanes], plan: Plan, traits: Traits) -> Position:
    seen, tasks = traits.seen, len(plan.dataset.tasks)
    lanes = np.arange(lanes_for(tasks)).reshape(tasks, -1)
    calls = [executor.submit(Lanes.begin, task, own) for task, own in enumerate(lanes)]
    starts = Starts.join([call.result() for call in calls])
    rng, shown, shown_starts = np.random.default_rng(plan.training.seed), None, None
    if plan.has_demonstrations:
        from cil_runtime.online.demonstrations import read_shown

        shown, shown_starts = read_shown(plan, traits, rng)
        seen = Observations.join([seen, shown.seen[: len(seen.features)]])
    shape = MLPOptions(**plan.training.model.options or {})
    names = observation_names(traits.schema)
    base, hidden = traits.base, [shape.hidden] * shape.layers
    hides = ~np.isin(names, names if base.features is None else base.features) if base else None
    learner = new_learner(seen, tasks, hidden, traits.action_spec, rng, hides)
    at = Position(starts, starts, learner, traits.steps, shown=shown)
    at.curiosity = float(not (traits.shaped or plan.has_demonstrations or traits.has_expert))
    # Every task must have a state there.
    at.shown_starts = shown_starts and Starts.join([shown_starts, starts])
    return at


class Practice:
    def __init__(
        self, executor: Executor[Lanes], plan: Plan, traits: Traits, position: Position
    ) -> None:
        warm_blas()
        self.position = position
        self._executor, self._plan, self._traits = executor, plan, traits
        self._algorithm = plan.algorithm()
        self._memories: list[Memory | None] = []
        self._first_iteration = 0
        simulator: Any = start_simulator(plan.dataset) if traits.has_goals else None
        self._goals: Goals | None = simulator and simulator.goals

    def iterate(
        self, pace_now: Callable[[], Pace], steps_left: Callable[[], float]
    ) -> Iterator[tuple[Iteration, Lesson]]:
        """Until no steps are left. The first iteration is recorded, and the last few."""
        # Only a pickle could store a policy's memory, so no round depends on the last one's.
        self._memories = [None] * len(self.position.lanes.task)
        self._first_iteration = self.position.iteration
        longest = self._traits.stride * max(self._traits.action_spec.durations)
        played = self._begin(pace := pace_now(), recorded=True)()
        while steps_left() > 0:
            pace, near_end = pace_now(), 2 * played.frames.reward.size * longest
            collect = self._begin(pace, recorded=steps_left() <= near_end)
            yield played, self._learn(played, pace)
            played = collect()
        yield played, self._learn(played, pace)

    def _begin(self, pace: Pace, *, recorded: bool) -> Callable[[], Iteration]:
        """Set the workers going. The function that is returned waits for them."""
        at, submit = self.position, self._executor.submit
        at.iteration += 1
        rng = np.random.default_rng([self._plan.dataset.seed, at.iteration])
        count = len(at.lanes.task)
        roaming = np.flatnonzero(np.diff(np.floor(np.arange(count + 1) * pace.exploring)))
        # Other lanes in each round, so that every task has its turn.
        roaming = (roaming + self._first_iteration) % count
        going_back = roaming[rng.random(len(roaming)) < _RESTART_CHANCE]
        self._restart(going_back, at.lanes.task[going_back], rng)
        # Every other roaming lane is a scout.
        drawn = at.iteration // max(_HOLD // pace.frames, 1)
        held = dict.fromkeys(roaming[1::2].tolist(), drawn)
        networks = at.learner.networks(self._traits.action_spec)
        scoring, stride = self.scoring(pace), self._traits.stride
        orders = Orders(at.iteration, pace, stride, held, networks, scoring, recorded)
        plays = [
            submit(
                Lanes.play, own, at.lanes[own], [self._memories[n] for n in own], orders, seat=seat
            )
            for seat, own in self._shares(at.lanes.task)
        ]
        return lambda: self._take_in([call.result() for call in plays])

    def assign(self, tasks: Slots) -> None:
        """Give the lanes these tasks, which are in order."""
        changed = np.flatnonzero(tasks != self.position.lanes.task)
        rng = np.random.default_rng([self._plan.dataset.seed, self.position.iteration, 0, 2])
        self._restart(changed, tasks[changed], rng)

    def _restart(self, lanes: Slots, tasks: Slots, rng: np.random.Generator) -> None:
        at = self.position
        if len(lanes) and at.replay:
            at.replay.cut(lanes)
            self._memories = [None if n in lanes else own for n, own in enumerate(self._memories)]
            # A copy, since the archive has yet to be shown where the lanes ended.
            at.lanes = at.lanes[np.arange(len(at.lanes.task))]
            places = at.shown_starts if at.shown_starts and at.iteration % 3 else at.archive
            at.lanes[lanes] = pick(places, tasks, rng, bias=2)

    def _take_in(self, reports: list[Report]) -> Iteration:
        at = self.position
        frames = Frames.join([each.frames for each in reports], partial(np.concatenate, axis=1))
        steps = sum(report.steps for report in reports)
        at.steps += steps
        at.lanes = Starts.join([report.ends for report in reports])
        self._memories = [each for report in reports for each in report.memories]
        at.lowest_reward = min(at.lowest_reward, float(frames.reward.min()))
        at.highest_reward = max(at.highest_reward, float(frames.reward.max()))
        earned = np.take_along_axis(frames.reward, frames.followed[..., None], 2).mean()
        at.mean_reward += max(1 / at.iteration, 0.05) * float(earned - at.mean_reward)
        low, high = self._traits.frame_rewards
        unusual = np.abs(frames.reward - (low + high) / 2) > 2 * (high - low)
        # A decision that was cut short has earned only part of its reward.
        unusual &= frames.success | ~(frames.ended | frames.diverged)
        early = frames.success | (frames.terminated & (frames.left_after > 0))
        at.can_fail += int(early.sum())
        at.curiosity *= _FADE ** int((unusual | early).sum())
        if self._goals:
            moved = self._goals.achieved(frames.outcome - frames.inputs[:, :, None])
            apart = np.nan_to_num(self._goals.desired(at.learner.scaling.scale), posinf=0)
            frames.notable[:] = np.abs(moved).max((2, 3)) > _MOVED * apart.max()
        else:
            frames.notable[:] = (unusual | early).any(2)
        # Groups lose a candidate when the teacher is no longer asked.
        if (
            not at.replay
            or at.replay.frames.candidate_type.shape[1:] != frames.candidate_type.shape[1:]
        ):
            at.replay = Replay(frames[np.arange(1)], 0)
        at.replay.add(frames)
        kept = [report.recorded for report in reports if report.recorded]
        return Iteration(frames, Recorded.join(kept) if kept else None, at.lanes, steps)

    def _shares(self, tasks: Slots) -> list[tuple[int, Slots]]:
        """Each worker's seat gets as many consecutive lanes, in a call for each task among them."""
        lanes = np.arange(len(tasks))
        seats = lanes * min(self._plan.workers, len(lanes)) // len(lanes)
        shares = np.split(lanes, 1 + np.flatnonzero(np.diff(seats) | np.diff(tasks)))
        return [(int(seats[own[0]]), own) for own in shares]

    def _learn(self, played: Iteration, pace: Pace) -> Lesson:
        """The lesson's first groups are the new ones."""
        at, learner, spec = self.position, self.position.learner, self._traits.action_spec
        rng = np.random.default_rng([self._plan.training.seed, learner.lessons, 1])
        times, lanes, k = played.frames.reward.shape
        new = played.frames[np.divmod(np.arange(times * lanes), times)[::-1]]
        new.is_last[times - 1 :: times] = True
        reach = None if self._algorithm.climbs else _RECENT_FRAMES
        count = max(pace.updates * pace.batch // (k * _USES), 2 * times * lanes) - times * lanes
        assert at.replay
        # Where there is chance, replaying its rare outcomes more often would bias the critics.
        notable = 0.75 if self._goals else 0 if self._traits.stochastic else 0.25
        old, places = at.replay.draw(count, rng, reach, notable * self._algorithm.climbs)
        if self._goals:
            later = at.replay.later(places, rng)
            part = slice(len(later) // 4, None)
            again = relabelled(old[part], later[part], self._goals, self._plan.success_ends)
            old = Frames.join([old[: part.start], again])
            old.is_last[part.start - 1] = True
        frames = Frames.join([new, old])
        lesson = learner.learn(
            frames, at.shown, self._algorithm, spec, self.scoring(pace), pace, rng
        )
        scalings = learner.scaling, learner.bodies
        at.archive = with_states(at.archive, played.ends, *scalings, at.iteration)
        return lesson

    def scoring(self, pace: Pace) -> Scoring:
        at, traits = self.position, self._traits
        # Curiosity must outweigh what actions usually cost, and not a reward that has been found.
        (low, high), spanned = traits.frame_rewards, max(at.highest_reward - at.lowest_reward, 0)
        return Scoring(
            pace.discount,
            traits.frame_steps,
            at.lowest_reward,
            at.highest_reward,
            at.mean_reward,
            at.learner.scale,
            traits.stochastic,
            pace.trust,
            at.curiosity * (2 * (high - low) or 0.1 * spanned or 0.1),
        )
