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
from cil_runtime.evaluation.together import Played, play_together
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.online.experience import Frames, Scoring, Starts, inputs_of
from cil_runtime.online.networks import Rows, Scaling, Tower, choices_of
from cil_runtime.online.plan import Plan
from cil_runtime.online.recording import Recorded
from cil_runtime.online.traits import Traits, measure
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.core import Outcomes, States, as_objects
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import used_coordinates

# A scout holds each random action for this many decisions, which takes it far from its start.
_HOLD = 8
_HOLDS = 2
# One lane in four starts a new scene after about this many frames.
_BRIEF_FRAMES = 24


class Orders(NamedTuple):
    """What all lanes of one iteration are told."""

    iteration: int
    frames: int
    k: int
    spread: Rows
    actor: Tower
    critic: Tower
    bodies: Scaling
    scoring: Scoring
    recorded: bool
    """The frames are to be stored, so they need their snapshots."""


class Report(NamedTuple):
    """What some lanes have played."""

    frames: Frames
    """`[lanes, frames]`"""
    ends: Starts
    steps: int
    recorded: Recorded | None


class Lanes:
    """Each method takes lanes of one task."""

    def __init__(self, plan: Plan, provided: Mapping[str, Any]) -> None:
        PROVIDED.update(provided)
        self._recipe, self._success_ends = plan.dataset, plan.success_ends
        self._algorithm, self.batch = plan.algorithm(), open_batch(start_simulator(plan.dataset))
        self._spec = self.batch.simulator.action_spec
        self._used = used_coordinates(self._spec)

    def measure(self) -> Traits:
        return measure(self.batch, self._recipe.tasks, self._recipe.seed)

    def begin(self, task: int, lanes: Slots) -> Starts:
        """Episodes of random lengths, so that the lanes don't all end together."""
        name, seed = self._recipe.tasks[task], self._recipe.seed
        states, seen = self.batch.reset(name, [scene_seed("train", seed, name, n) for n in lanes])
        states.left[:] = 1 + states.seed % states.left
        return self._starts(task, states, seen)

    def play(self, lanes: Slots, starts: Starts, orders: Orders) -> Report:
        """Each lane goes on for some frames, and begins a new scene whenever its episode ends."""
        task, rngs = int(starts.task[0]), self._generators(orders.iteration, lanes)
        states, seen = self._states(starts), starts.seen
        played, recorded, steps = [], [], 0
        brief = np.flatnonzero(lanes % 4 == 1).tolist()
        for _ in range(orders.frames):
            frames, after, outcomes, groups = self._try(task, states, seen, rngs, orders)
            # Some lanes keep starting over, so that beginnings aren't forgotten in long episodes.
            for row in brief:
                frames.is_last[row] |= rngs[row].random() < 1 / _BRIEF_FRAMES
            if orders.recorded:
                recorded.append(self._record(states, seen, frames, after, outcomes, groups))
            played.append(frames)
            steps += int(outcomes.steps.sum())
            taken = np.arange(len(lanes)), frames.followed
            states, seen = after[taken], outcomes.observation[taken]
            if over := np.flatnonzero(frames.is_last).tolist():
                name = self._recipe.tasks[task]
                seeds = [scene_seed("train", 0, name, int(rngs[n].integers(2**62))) for n in over]
                states[over], seen[over] = self.batch.reset(name, seeds)
        by_lane = partial(np.stack, axis=1)
        kept = Recorded.join(recorded, by_lane) if recorded else None
        return Report(Frames.join(played, by_lane), self._starts(task, states, seen), steps, kept)

    def scout(self, lanes: Slots, starts: Starts, iteration: int) -> tuple[list[Starts], int]:
        """Where random actions lead when they are held, without branching, and the steps taken."""
        task, rngs = int(starts.task[0]), as_objects(self._generators(iteration, lanes))
        states, steps = self._states(starts), 0
        found: list[Starts] = []
        for _ in range(_HOLDS):
            actions = Proposer(self.batch, 1).random(rngs.tolist(), 1)[:, 0]
            # Extremes go furthest.
            actions = replace(actions, coordinates=(2 * actions.coordinates).clip(-1, 1))
            for _ in range(_HOLD):
                states, outcomes = self.batch.step(states, actions)
                steps += int(outcomes.steps.sum())
                going = ~(outcomes.ended | outcomes.success)
                if not going.any():
                    return found, steps
                states, actions, rngs = states[going], actions[going], rngs[going]
            found.append(self._starts(task, states, outcomes.observation[going]))
        return found, steps

    def validate(
        self,
        task: int,
        indices: Sequence[int],
        actor: Tower,
        bodies: Scaling,
        rules: EvaluationRecipe,
    ) -> Played:
        def act(rows: Slots, states: States, seen: Observations) -> Actions:
            return self._bounded(
                choices_of(actor, inputs_of(seen, bodies), task, self._spec).best()
            )

        name = self._recipe.tasks[task]
        seeds = [scene_seed("validation", rules.seed, name, index) for index in indices]
        return play_together(self.batch, name, seeds, act, rules)

    def _try(
        self,
        task: int,
        states: States,
        seen: Observations,
        rngs: Sequence[Generator],
        orders: Orders,
    ) -> tuple[Frames, States, Outcomes, Groups]:
        """One group in each lane. The states and the outcomes are `[lanes, K]`."""
        inputs = inputs_of(seen, orders.bodies)
        choices = choices_of(orders.actor, inputs, task, self._spec)
        actions, types = self._algorithm.propose(choices, orders.spread, orders.k, rngs)
        if states.expert:
            actions = Actions.join(
                [actions, states.expert[:, None]], partial(np.concatenate, axis=1)
            )
            types = np.column_stack([types, np.full(len(types), CandidateType.EXPERT, np.int8)])
        index = np.arange(types.size).reshape(types.shape)
        row, column = np.divmod(index.ravel(), types.shape[1])
        after, outcomes = self.batch.step(states[row], self._bounded(actions[row, column]))
        reached = inputs_of(outcomes.observation, orders.bodies)[index]
        after, outcomes = after[index], outcomes[index]

        success, zeros = outcomes.success & self._success_ends, np.zeros_like(states.left)
        frames = Frames(
            task=zeros + task,
            inputs=inputs,
            left=states.left,
            action=actions,
            candidate_type=types,
            reward=outcomes.reward,
            outcome=reached,
            left_after=after.left,
            success=success,
            ended=outcomes.ended | success,
            diverged=outcomes.diverged,
            followed=zeros,
            is_last=zeros == 0,
        )
        values = orders.critic(reached, task, orders.scoring.nearness(after.left))[..., 0]
        groups = orders.scoring.groups(frames, values)
        followed = self._algorithm.follow(groups, rngs)
        is_last = frames.ended[np.arange(len(rngs)), followed]
        return replace(frames, followed=followed, is_last=is_last), after, outcomes, groups

    def _record(
        self,
        states: States,
        seen: Observations,
        frames: Frames,
        after: States,
        outcomes: Outcomes,
        groups: Groups,
    ) -> Recorded:
        return Recorded(
            task=states.task,
            seed=states.seed,
            snapshot=as_objects(self.batch.snapshots(states)),
            seen=seen,
            action=self._bounded(frames.action),
            candidate_type=frames.candidate_type,
            is_oracle=groups.is_oracle,
            score=groups.score,
            outcomes=outcomes,
            next_expert=after.expert,
            followed=frames.followed,
        )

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
