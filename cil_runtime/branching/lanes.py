"""Plays several scenes side by side, with all their branches in one batch.

A policy's last bits depend on the shape of its batch, and on a row's place there. So the shape is
fixed, a scene's lane is its index modulo the lanes, and a lane without a scene is padding. A scene
then doesn't depend on which others are played beside it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.candidates import Candidate, Proposer, apportion
from cil_runtime.branching.player import ScenePlayer, naming_scenes
from cil_runtime.branching.rollouts import BatchDriver, Reordered, Rollouts, play_rollouts
from cil_runtime.branching.scoring import group_scores
from cil_runtime.branching.stacking import shaped
from cil_runtime.datasets.scene import Branches, CandidateType, Scene
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.batch import BatchSimulator, LoopedBatch, native_batch
from cil_runtime.simulators.contract import stack_actions, stack_experts, stack_observations
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, Observation, Observations

if TYPE_CHECKING:
    from cil_runtime.model import Policy

# Raise this with any change to what a scene holds, here or in candidates, rollouts and scoring.
GENERATOR_VERSION = 2

# The default shard has this many scenes, and a batch gains little beyond this many rows.
_MOST_LANES = 10
_MOST_ROWS = 256


def lanes_for(simulator: Simulator, k: int) -> int:
    """One lane means looping over the plain simulator, and more mean its own batch."""
    return max(min(_MOST_LANES, _MOST_ROWS // k), 2) if native_batch(simulator) else 1


@dataclass
class _Lane:
    """A scene in play. `states` has the snapshot of each frame that has begun."""

    index: int
    seed: int
    rng: np.random.Generator
    proposer: Proposer
    states: list[bytes] = field(default_factory=list)
    steps: int = 0
    """Simulated, over all its branches."""


class _Frame(NamedTuple):
    """One frame of every lane, as `[L]` or `[L, K]`."""

    seen: Observations
    trunk_action: Actions
    types: NDArray[np.int8]
    is_oracle: NDArray[np.bool_]
    actions: Actions
    branches: Branches


class LanePlayer:
    """Makes and replays the scenes of a recipe that has a policy, a teacher or a discount."""

    def __init__(
        self,
        simulator: Simulator,
        recipe: DatasetRecipe,
        policy: "Policy | None",
        lanes: int,
        teacher: "Policy | None" = None,
    ) -> None:
        self._teacher = teacher
        self._simulator, self._recipe, self._policy = simulator, recipe, policy
        self.lanes = lanes
        self._batch = native_batch(simulator) if lanes > 1 else None
        if lanes > 1 and self._batch is None:
            raise CilError(
                Reason.FINGERPRINT_MISMATCH,
                "the dataset was begun on the simulator's batch(), which it no longer offers",
            )
        self._counts = apportion(recipe.candidates, recipe.k - 1, policy is not None)
        self._asks_simulator = any(
            self._counts[type_] for type_ in (CandidateType.WRONG_CHOICE, CandidateType.NO_OP)
        )
        self._tried: set[str] = set()

    def play(self, task: str, index: int) -> Scene:
        return self.play_many(task, range(index, index + 1))[0]

    def play_many(self, task: str, indices: range) -> list[Scene]:
        if task not in self._tried:
            # The plain player watches for a simulator that overwrites its arrays or its state.
            brief = {"k": 2, "max_frames_per_scene": 1, "continuation": 0}
            ScenePlayer(self._simulator, self._recipe.model_copy(update=brief)).play(
                task, indices[0]
            )
            self._tried.add(task)
        scenes = []
        for start in range(0, len(indices), self.lanes):
            with naming_scenes(task, together := indices[start : start + self.lanes]):
                scenes += self._play_together(task, together)
        return scenes

    def replay(self, scene: Scene, frame: int, order: Sequence[int]) -> Branches:
        """Simulate a stored group again, its rows in `order`. The result is in stored order."""
        with naming_scenes(scene.task, [scene.index]):
            self._simulator.reset(scene.task, scene.seed)
            k, lane = self._recipe.k, scene.index % self.lanes
            live = np.arange(self.lanes) == lane
            driver, teacher = self._drivers(scene.task, [scene.seed] * self.lanes)
            for each, past in itertools.product(filter(None, (driver, teacher)), range(frame + 1)):
                states = [scene.states[past]] * self.lanes
                each(
                    each.viewer.from_snapshots(scene.observation[[past] * self.lanes], states, live)
                )
            width = k + (scene.branches.next_expert is not None)
            column = np.tile(np.arange(width), self.lanes)
            rows = np.arange(self.lanes * width)
            rows[lane * width : lane * width + k] = lane * width + np.array(order)
            batch = Reordered(self._batch_for(scene.task, scene.seed), rows)
            batch.load(scene.task, [scene.seed] * len(rows), [scene.states[frame]] * len(rows))
            rollouts = self._roll(batch, scene.action[frame, column % k], live, driver, teacher)
            return self._branches(rollouts)[lane]

    @property
    def simulator(self) -> Simulator:
        return self._simulator

    def first_observation(self, task: str, seed: int) -> Observation:
        return self._simulator.reset(task, seed)

    def _drivers(self, task: str, seeds: list[int]) -> list[BatchDriver | None]:
        """The driving policy and the teacher, at the start of these scenes."""

        def started(policy: "Policy") -> BatchDriver:
            from cil_runtime.model.senses.viewer import Viewer

            viewer = Viewer(policy, self._simulator, task, seeds, resets=self._batch is not None)
            return BatchDriver(policy, task, policy.initial_state(self.lanes), viewer)

        return [started(each) if each else None for each in (self._policy, self._teacher)]

    def _batch_for(self, task: str, seed: int) -> BatchSimulator:
        return self._batch or LoopedBatch(self._simulator, (task, seed))

    def _play_together(self, task: str, indices: range) -> list[Scene]:
        """At most one scene for each lane."""
        lanes, seen, expert, lead = self._start(task, indices)
        live = np.isin(np.arange(self.lanes), [index % self.lanes for index in indices])
        batch = self._batch_for(task, lanes[0].seed)
        driver, teacher = self._drivers(task, [lane.seed for lane in lanes])
        states, lead_type = [lane.states.pop() for lane in lanes], CandidateType.NO_OP
        k, width = self._recipe.k, self._recipe.k + bool(teacher or expert)
        seeds = [lane.seed for lane in lanes for _ in range(width)]
        elapsed = np.zeros(self.lanes, np.int64)
        frames: list[_Frame] = []
        while live.any() and len(frames) < self._recipe.max_frames_per_scene:
            before = driver and driver.rows(slice(None))
            view = driver.viewer.from_snapshots(seen, states, live) if driver else seen
            if teacher:
                expert = teacher(teacher.viewer.from_snapshots(seen, states, live))
            if driver or expert:
                lead_type = CandidateType.POLICY if driver else CandidateType.EXPERT
                lead = driver(view) if driver else expert or lead
            groups = {}
            for n in np.flatnonzero(live).tolist():
                lanes[n].states.append(states[n])
                taught = expert.one(n) if expert else None
                groups[n] = self._group(
                    task, lanes[n], (lead_type, lead.one(n)), taught, before, view
                )
            types, actions = self._stack_groups(groups)
            batch.load(task, seeds, [state for state in states for _ in range(width)])
            rollouts = self._roll(batch, actions, live, driver, teacher)

            branches = self._branches(rollouts)
            oracle = np.zeros(self.lanes, int) if expert else branches.score.argmax(1)
            # The policy's own action is the first candidate.
            followed = 0 if driver and self._recipe.trunk == "policy" else oracle
            taken = np.arange(self.lanes) * width + (k if expert else followed)
            tried = shaped(actions, (self.lanes, width))[:, :k]
            is_oracle = oracle[:, None] == np.arange(k)
            frames.append(_Frame(seen, actions[taken], types[:, :k], is_oracle, tried, branches))
            for lane, steps in zip(lanes, rollouts.steps.reshape(-1, width).sum(1), strict=True):
                lane.steps += int(steps)

            outcome = rollouts.first[taken]
            elapsed += outcome.steps
            live &= ~outcome.success & ~outcome.terminated
            if self._recipe.discount:
                # The critic should learn the states that an episode can reach.
                live &= elapsed < self._simulator.max_steps
            states = [rollouts.states[row] for row in taken]
            seen = outcome.observation
            expert = rollouts.next_expert and rollouts.next_expert[taken]
        whole = _stacked(frames)
        return [self._scene(task, lanes[index % self.lanes], whole) for index in indices]

    def _stack_groups(self, groups: dict[int, list[Candidate]]) -> tuple[NDArray[np.int8], Actions]:
        """The types by lane, and the actions as one batch. An idle lane repeats another's group."""
        filler = next(iter(groups.values()))
        rows = [row for n in range(self.lanes) for row in groups.get(n, filler)]
        types = np.array([type_ for type_, _ in rows], np.int8).reshape(self.lanes, -1)
        return types, stack_actions([action for _, action in rows], self._simulator.action_spec)

    def _start(
        self, task: str, indices: range
    ) -> tuple[list[_Lane], Observations, Actions | None, Actions]:
        """The lanes, and in each the first observation, the expert's action and doing nothing."""
        simulator, spread, started = self._simulator, self._recipe.candidates.spread, {}
        for index in indices:
            seed = scene_seed("train", self._recipe.seed, task, index)
            rng = np.random.default_rng([seed, 1])
            proposer = Proposer(simulator, spread, rng, vary_kinds=bool(self._recipe.discount))
            first = stack_observations([simulator.reset(task, seed)], simulator.schema)
            lane = _Lane(index, seed, rng, proposer, [simulator.snapshot()])
            started[index % self.lanes] = lane, first, simulator.expert(), proposer.no_op()
        model, *rest = started[indices[0] % self.lanes]
        for number in set(range(self.lanes)) - set(started):
            padding = _Lane(-1, model.seed, model.rng, model.proposer, list(model.states))
            started[number] = padding, *rest  # type: ignore[assignment]
        lanes, seen, experts, still = zip(*(started[n] for n in range(self.lanes)), strict=True)
        spec = simulator.action_spec
        return (
            list(lanes),
            Observations.join(seen),
            stack_experts(experts, spec),
            stack_actions(still, spec),
        )

    def _group(
        self,
        task: str,
        lane: _Lane,
        lead: Candidate,
        expert: Action | None,
        before: BatchDriver | None,
        seen: Observations,
    ) -> list[Candidate]:
        """A lane's candidates. With an expert the trunk's own action follows, as one more row."""

        def sample() -> Action:
            assert before is not None
            n = lane.index % self.lanes
            return before.policy.act(task, seen.one(n), before.rows([n]).state, lane.rng)[0]

        if self._asks_simulator:
            if self._batch:
                self._simulator.reset(task, lane.seed)
            self._simulator.restore(lane.states[-1])
        others = lane.proposer.propose(self._counts, lead[1], sample, centre_is_tried=not expert)
        if expert is None:
            return [lead, *others]
        trunk = lane.proposer.jitter(lead[1], self._recipe.trunk_noise)
        return [(CandidateType.EXPERT, expert), *others, (lead[0], trunk)]

    def _roll(
        self,
        batch: BatchSimulator,
        actions: Actions,
        live: NDArray[np.bool_],
        driver: BatchDriver | None,
        teacher: BatchDriver | None,
    ) -> Rollouts:
        width = len(actions.kind) // self.lanes
        lane, column = np.divmod(np.arange(len(actions.kind)), width)
        branched, is_candidate = driver and driver.rows(lane), column < self._recipe.k
        # With neither a policy nor an expert, each group's first candidate is to do nothing.
        then, taught = branched or actions[lane * width], teacher and teacher.rows(lane)
        return play_rollouts(
            batch, self._simulator, self._recipe, actions, live[lane], is_candidate, then, taught
        )

    def _branches(self, rollouts: Rollouts) -> Branches:
        shape, k, first = (
            (self.lanes, len(rollouts.total) // self.lanes),
            self._recipe.k,
            rollouts.first,
        )
        score, success = (
            rollouts.total.reshape(shape)[:, :k],
            rollouts.success.reshape(shape)[:, :k],
        )
        for lane in np.flatnonzero(success.any(1)):
            score[lane] = group_scores(score[lane], success[lane], np.ptp(score[lane]) or 1.0)
        return Branches(
            reward=first.reward.reshape(shape)[:, :k],
            score=score,
            success=None if self._simulator.success_reward is None else success,
            terminated=first.terminated.reshape(shape)[:, :k],
            next_observation=shaped(first.observation, shape)[:, :k],
            next_expert=rollouts.next_expert and shaped(rollouts.next_expert, shape)[:, :k],
        )

    def _scene(self, task: str, lane: _Lane, whole: _Frame) -> Scene:
        own = np.arange(len(lane.states)), lane.index % self.lanes
        has_expert = whole.branches.next_expert is not None
        return Scene(
            task=task,
            index=lane.index,
            seed=lane.seed,
            trunk_noise=self._recipe.trunk_noise if has_expert else 0.0,
            simulator_steps=lane.steps,
            states=tuple(lane.states),
            observation=whole.seen[own],
            trunk_action=whole.trunk_action[own],
            candidate_type=whole.types[own],
            is_oracle=whole.is_oracle[own],
            action=whole.actions[own],
            branches=whole.branches[own],
            discount=self._recipe.discount,
        )


def _stacked(frames: list[_Frame]) -> _Frame:
    seen, trunk, types, is_oracle, actions, branches = zip(*frames, strict=True)
    return _Frame(
        Observations.stack(seen),
        Actions.stack(trunk),
        np.stack(types),
        np.stack(is_oracle),
        Actions.stack(actions),
        Branches.stack(branches),
    )
