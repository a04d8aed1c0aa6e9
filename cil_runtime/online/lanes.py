"""A worker of the online loop. It keeps no lane, so any worker can play any, with the same bits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from cil_runtime.algorithms import CandidateType, Groups
from cil_runtime.branching.candidates import Proposer
from cil_runtime.branching.driver import Slots
from cil_runtime.branching.start import start_simulator
from cil_runtime.evaluation.baseline import play_outside
from cil_runtime.evaluation.together import Played, play_together
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.online.actor_critic import ActorCritic
from cil_runtime.online.experience import Frames, Pace, Proposals, Scoring, Starts, inputs_of
from cil_runtime.online.networks import Rows
from cil_runtime.online.plan import Plan
from cil_runtime.online.recording import Recorded
from cil_runtime.online.strides import keeping_apart, stride_on
from cil_runtime.online.traits import Traits, frozen, measure
from cil_runtime.outside import Memory, OutsidePolicy
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.core import Outcomes, States, as_objects
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import used_coordinates

# One lane in four starts a new scene after about this many frames.
_BRIEF_FRAMES = 24
_BOLDNESS = np.array([0.6, 0.8, 1, 1.2, 1.6], np.float32)

Memories = Sequence[Memory | None]


class Orders(NamedTuple):
    """What all lanes of one iteration are told."""

    iteration: int
    pace: Pace
    stride: int
    held: dict[int, int]
    """The scouts: lanes that hold a random action, and the iteration in which they drew it."""
    networks: ActorCritic
    scoring: Scoring
    recorded: bool
    """The frames are to be stored, so they need their snapshots."""


class Tried(NamedTuple):
    """One frame of some lanes. States and outcomes are `[lanes, played]`."""

    frames: Frames
    after: States
    outcomes: Outcomes
    first: tuple[States, Outcomes]
    """Of each candidate's own decision, with which its stride began."""
    memories: Memories


class Report(NamedTuple):
    """What some lanes have played."""

    frames: Frames
    """`[frames, lanes]`"""
    ends: Starts
    memories: Memories
    steps: int
    recorded: Recorded | None


class Lanes:
    """Each method takes lanes of one task."""

    def __init__(self, plan: Plan, provided: Mapping[str, Any]) -> None:
        PROVIDED.update(provided)
        self._recipe, self._success_ends = plan.dataset, plan.success_ends
        simulator, self._teacher, self._base = start_simulator(plan.dataset), None, None
        self._may_stride = False
        if plan.teacher:
            self._teacher = OutsidePolicy(plan.teacher, simulator, plan.dataset.tasks[0])
            self._teacher.require_snapshots()
            self._base = frozen(self._teacher, plan)
            # A discount that the user gives is for one decision.
            self._may_stride = not (self._teacher.remembers or "discount" in plan.given["dataset"])
        self._algorithm, self.batch = plan.algorithm(), open_batch(simulator)
        self._spec = self.batch.simulator.action_spec
        self._used = used_coordinates(self._spec)

    def measure(self) -> Traits:
        traits = measure(self.batch, self._recipe.tasks, self._recipe.seed)
        if self._base:
            # Its action for another goal isn't known.
            return traits._replace(base=self._base, has_goals=False)
        return traits._replace(may_stride=self._may_stride)

    def begin(self, task: int, lanes: Slots) -> Starts:
        """Episodes of random lengths, so that the lanes don't all end together."""
        name, seed = self._recipe.tasks[task], self._recipe.seed
        states, seen = self.batch.reset(name, [scene_seed("train", seed, name, n) for n in lanes])
        states.left[:] = 1 + states.seed % states.left
        return self._starts(task, states, seen)

    def play(self, lanes: Slots, starts: Starts, memories: Memories, orders: Orders) -> Report:
        """Each lane goes on for some frames, and begins a new scene whenever its episode ends.

        `memories` are those of the policy that is being improved.
        """
        task, rngs = int(starts.task[0]), self._generators(orders.iteration, lanes)
        states, seen = self._states(starts), starts.seen
        played, recorded, steps = [], [], 0
        # Some lanes keep starting over, so that beginnings aren't forgotten in long episodes.
        lifetimes = np.where(lanes % 4 == 1, _BRIEF_FRAMES, orders.pace.lifetime)
        # Some lanes are bolder than others, as in Ape-X.
        spread = (orders.pace.spread * _BOLDNESS[lanes % len(_BOLDNESS)])[:, None, None]
        held = {
            row: self._random_action(orders.held[lane], lane)
            for row, lane in enumerate(lanes.tolist())
            if lane in orders.held
        }
        for _ in range(orders.pace.frames):
            advice, memories = self._advise(states, seen, memories, orders.pace)
            offered, forced = self._propose(states, seen, advice, spread, held, rngs, orders)
            frames, after, outcomes, first, memories = self._try(
                states, offered, forced, memories, rngs, orders
            )
            for row in np.flatnonzero(lifetimes < np.inf).tolist():
                frames.is_last[row] |= rngs[row].random() < 1 / lifetimes[row]
            if orders.recorded:
                recorded.append(self._record(states, seen, frames, *first, orders))
            played.append(frames)
            steps += int(outcomes.steps.sum())
            taken = np.arange(len(lanes)), frames.followed
            states, seen = after[taken], outcomes.observation[taken]
            if over := np.flatnonzero(frames.is_last).tolist():
                name = self._recipe.tasks[task]
                seeds = [scene_seed("train", 0, name, int(rngs[n].integers(2**62))) for n in over]
                states[over], seen[over] = self.batch.reset(name, seeds)
                memories = [None if row in over else own for row, own in enumerate(memories)]
        by_lane = partial(np.stack, axis=1)
        kept = Recorded.join(recorded, by_lane) if recorded else None
        return Report(Frames.stack(played), self._starts(task, states, seen), memories, steps, kept)

    def validate(
        self,
        task: int,
        indices: Sequence[int],
        networks: ActorCritic | None,
        rules: EvaluationRecipe,
    ) -> Played:
        """Without networks, the policy that is being improved, or else the expert."""

        def act(rows: Slots, states: States, seen: Observations) -> Actions | None:
            if networks is None:
                return states.expert
            base = None
            if self._teacher and self._base:
                base, after = self._teacher.act_lanes(
                    self.batch, states, seen, memories[rows].tolist()
                )
                memories[rows] = as_objects(after)
            inputs = inputs_of(seen, networks.bodies, base)
            return self._bounded(networks.choices(inputs, task).best())

        name, memories = self._recipe.tasks[task], as_objects([None] * len(indices))
        seeds = [scene_seed("validation", rules.seed, name, index) for index in indices]
        if self._teacher and networks is None:
            return play_outside(self._teacher, name, seeds, rules)
        return play_together(self.batch, name, seeds, act, rules)

    def _advise(
        self, states: States, seen: Observations, memories: Memories, pace: Pace
    ) -> tuple[Actions | None, Memories]:
        if not self._teacher:
            return states.expert, memories
        if not (self._base or pace.trust):
            return None, memories
        if not self._base:
            return self._teacher.act_lanes(self.batch, states, seen, memories)
        # A base has been asked already, at each outcome. Only new episodes are left.
        asked = [
            own or self._teacher.act_lanes(self.batch, states[[n]], seen[[n]], [None])[1][0]
            for n, own in enumerate(memories)
        ]
        return Actions.of([each.decision for each in asked]), asked

    def _propose(
        self,
        states: States,
        seen: Observations,
        advice: Actions | None,
        spread: Rows,
        held: Mapping[int, Actions],
        rngs: Sequence[Generator],
        orders: Orders,
    ) -> tuple[Proposals, Slots]:
        """One group in each lane, and the candidate that each scout must take."""
        networks, task = orders.networks, self._recipe.tasks.index(states.task[0])
        inputs = inputs_of(seen, networks.bodies, advice if self._base else None)
        choices = networks.choices(inputs, task)
        actions, types = self._algorithm.propose(choices, spread, orders.pace.k, rngs)
        forced = np.full(len(rngs), -1)
        for lane, action in held.items():
            # It takes the first candidate's place, unless it is one of them already.
            same = (actions.kind[lane] == action.kind) & (not self._spec.max_coordinates)
            forced[lane] = same.argmax()
            actions[lane, forced[lane]] = action
        if advice:
            actions = Actions.join([actions, advice[:, None]], partial(np.concatenate, axis=1))
            types = np.column_stack([types, np.full(len(types), CandidateType.EXPERT, np.int8)])
        return Proposals(0 * states.left + task, inputs, states.left, actions, types), forced

    def _try(
        self,
        states: States,
        offered: Proposals,
        forced: Slots,
        memories: Memories,
        rngs: Sequence[Generator],
        orders: Orders,
    ) -> Tried:
        networks, scoring, (count, k) = orders.networks, orders.scoring, offered.action.kind.shape
        lanes, followed = np.arange(count), 0 * forced

        def follow(groups: Groups) -> Slots:
            return np.where(forced < 0, self._algorithm.follow(groups, rngs), forced)

        if k > 1 and (scoring.stochastic or not orders.pace.branches):
            followed = follow(scoring.foreseen(offered, networks.expected(offered, scoring)))
        if not orders.pace.branches:
            turned = lanes[:, None], (followed[:, None] + np.arange(k)) % k
            action, types = offered.action[turned], offered.candidate_type[turned]
            offered = replace(offered, action=action, candidate_type=types)
            followed, k = 0 * followed, 1
        index = np.arange(count * k).reshape(count, k)
        row, column = np.divmod(index.ravel(), k)
        actions = offered.action[row, column]
        after, outcomes = first = self.batch.step(states[row], self._bounded(actions))
        if orders.stride > 1:
            task, inputs = int(offered.task[0]), offered.inputs[row]
            act = keeping_apart(networks, task, inputs, actions, self._bounded)
            after, outcomes = stride_on(self.batch, first, act, orders.stride, self._success_ends)
        seen, base = outcomes.observation, None
        if self._teacher and self._base:
            before = [memories[n] for n in row]
            base, memories = self._teacher.act_lanes(self.batch, after, seen, before)
        reached = inputs_of(seen, networks.bodies, base)[index]
        after, outcomes = after[index], outcomes[index]
        first = (first[0][index], first[1][index]) if orders.stride > 1 else (after, outcomes)

        success = outcomes.success & self._success_ends
        frames = Frames(
            **vars(offered),
            reward=outcomes.reward,
            outcome=np.where(outcomes.diverged[..., None], offered.inputs[:, None], reached),
            left_after=after.left,
            success=success,
            terminated=outcomes.terminated,
            ended=outcomes.terminated | outcomes.truncated | success | (after.left <= 0),
            diverged=outcomes.diverged,
            followed=followed,
            is_last=lanes >= 0,
            notable=lanes < 0,
        )
        if k > 1 and not scoring.stochastic:
            followed = follow(scoring.groups(frames, networks.values(frames, scoring)))
        is_last = (frames.ended | frames.diverged)[lanes, followed]
        memories = [memories[n] for n in index[lanes, followed]] if base else memories
        frames = replace(frames, followed=followed, is_last=is_last)
        return Tried(frames, after, outcomes, first, memories)

    def _record(
        self,
        states: States,
        seen: Observations,
        frames: Frames,
        after: States,
        outcomes: Outcomes,
        orders: Orders,
    ) -> Recorded:
        groups = orders.scoring.groups(frames, orders.networks.values(frames, orders.scoring))
        return Recorded(
            task=states.task,
            seed=states.seed,
            snapshot=as_objects(self.batch.snapshots(states)),
            seen=seen,
            action=self._bounded(groups.action),
            candidate_type=groups.candidate_type,
            is_oracle=groups.is_oracle,
            score=groups.score,
            outcomes=outcomes,
            next_expert=after.expert,
            followed=frames.followed,
            is_last=frames.is_last | (orders.stride > 1),
        )

    def _random_action(self, iteration: int, lane: int) -> Actions:
        rng = np.random.default_rng([self._recipe.seed, iteration, lane, 1])
        action = Proposer(self.batch, 1).random([rng], 1)[0, 0]
        # Extremes go furthest.
        return replace(action, coordinates=(2 * action.coordinates).clip(-1, 1))

    def _bounded(self, actions: Actions) -> Actions:
        coordinates = actions.coordinates.clip(-1, 1) * self._used[actions.kind]
        return Actions(actions.kind, actions.duration, coordinates)

    def _generators(self, iteration: int, lanes: Slots) -> list[Generator]:
        return [np.random.default_rng([self._recipe.seed, iteration, n]) for n in lanes.tolist()]

    def _states(self, starts: Starts) -> States:
        task = self._recipe.tasks[starts.task[0]]
        states = self.batch.restore(task, starts.seed.tolist(), starts.snapshot.tolist())
        return replace(states, left=starts.left.copy())

    def _starts(self, task: int, states: States, seen: Observations) -> Starts:
        snapshots = as_objects(self.batch.snapshots(states))
        return Starts(np.full(len(snapshots), task), states.seed, states.left, snapshots, seen)
