"""Plays scenes: a trunk of decisions, and from the state before each, a group of candidates.

Several scenes go side by side, each in the lane of its index. A scene depends only on the recipe,
the policies, the number of lanes, the task and its index.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.candidates import Proposer, apportion
from cil_runtime.branching.driver import Driver, Slots
from cil_runtime.branching.rollouts import Horizon, Rollouts, ranked, roll_out
from cil_runtime.datasets.scene import Branches, CandidateType, Scene
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.core import Batch, States, as_objects
from cil_runtime.simulators.seeds import scene_seed, scenes_named
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns

if TYPE_CHECKING:
    from cil_runtime.model import Policy


@dataclass(frozen=True)
class _Trunks(Columns):
    """Where each scene in play has got to."""

    lane: Slots
    rng: NDArray[np.object_]
    states: States
    seen: Observations
    previous: Actions | None = None


@dataclass(frozen=True)
class _Frames(Columns):
    """Frames `[F]`, and their groups `[F, K]`."""

    lane: Slots
    snapshot: NDArray[np.object_]
    steps: NDArray[np.int64]
    seen: Observations
    trunk_action: Actions
    types: NDArray[np.int8]
    is_oracle: NDArray[np.bool_]
    actions: Actions
    branches: Branches


class Player:
    """Makes and replays the scenes of one recipe."""

    def __init__(
        self,
        batch: Batch,
        recipe: DatasetRecipe,
        policy: "Policy | None" = None,
        teacher: "Policy | None" = None,
        lanes: int = 1,
    ) -> None:
        self.batch, self.simulator, self.lanes = batch, batch.simulator, lanes
        self._recipe, self._policies = recipe, (policy, teacher)
        self._proposer = Proposer(batch, recipe.candidates.spread)
        self._counts = apportion(recipe.candidates, recipe.k - 1, policy is not None)

    def play(self, task: str, index: int) -> Scene:
        return self.play_many(task, range(index, index + 1))[0]

    def play_many(self, task: str, indices: range) -> list[Scene]:
        """A trunk ends with its episode, at success, or after `maxFramesPerScene` frames."""
        scenes = []
        for start in range(0, len(indices), self.lanes):
            with naming_scenes(task, together := indices[start : start + self.lanes]):
                scenes += self._play_together(task, together)
        return scenes

    def replay(
        self, scene: Scene, frame: int, order: Sequence[int], left: int | None = None
    ) -> Branches:
        """Simulate a stored group again, its rows in `order`. The result is in stored order.

        `left` is the steps before the time limit, for a scene that may begin in mid-episode.
        """
        batch, lane, drivers = self.batch, np.array([scene.index % self.lanes]), self._drivers()
        with naming_scenes(scene.task, [scene.index]):
            trunk = batch.restore(scene.task, [scene.seed] * (frame + 1), scene.states[: frame + 1])
            # Earlier releases played past the time limit, and so are replayed without one.
            timed = scene.branches.truncated is not None
            trunk.left[:] = batch.simulator.max_steps if timed else np.iinfo(np.int32).max
            for past in range(frame + 1):
                at = slice(past, past + 1)
                for driver in filter(None, drivers):
                    driver.act(lane, trunk[at], scene.observation[at])
                if timed and past < frame:
                    trunk.left[past + 1] = batch.step(trunk[at], scene.trunk_action[at])[0].left[0]
            if left:
                trunk.left[frame] = left
            rows, k = np.array(order), self._recipe.k
            states, actions = trunk[[frame] * k], scene.action[frame, rows]
            held = scene.action[frame, self._held(rows)]
            rollouts = roll_out(
                batch, lane * k + rows, states, actions, held, self._horizon(drivers)
            )
            return self._branches(rollouts[np.argsort(rows)[None]])[0]

    def _drivers(self) -> list[Driver | None]:
        """The driving policy and the teacher, at the start of their episodes."""
        return [Driver.begin(p, self.batch, self.lanes) if p else None for p in self._policies]

    def _horizon(self, drivers: list[Driver | None]) -> Horizon:
        recipe = self._recipe
        branched = [each and each.branched(recipe.k) for each in drivers]
        return Horizon(recipe.continuation, recipe.discount, *branched)

    def _held(self, candidates: Slots) -> Slots:
        """What goes on after each candidate, with no policy and no expert: itself, or in a search
        the first, which does nothing. A search that holds its actions tips a runner over.
        """
        return candidates * (not self._recipe.discount)

    def _play_together(self, task: str, indices: range) -> list[Scene]:
        seeds = [scene_seed("train", self._recipe.seed, task, index) for index in indices]
        # A second word keeps this stream apart from the one that the simulator makes of the seed.
        rngs = as_objects([np.random.default_rng([seed, 1]) for seed in seeds])
        trunks = _Trunks(np.array(indices) % self.lanes, rngs, *self.batch.reset(task, seeds))
        drivers = self._drivers()
        played: list[_Frames] = []
        while len(trunks.lane) and len(played) < self._recipe.max_frames_per_scene:
            frames, trunks = self._play_frame(trunks, drivers)
            played.append(frames)
        whole = _Frames.join(played)
        return [
            self._scene(task, index, seed, whole[whole.lane == index % self.lanes])
            for index, seed in zip(indices, seeds, strict=True)
        ]

    def _play_frame(self, trunks: _Trunks, drivers: list[Driver | None]) -> tuple[_Frames, _Trunks]:
        """One group in each scene, and the trunks that go on."""
        (driver, teacher), recipe = drivers, self._recipe
        lane, states, seen = trunks.lane, trunks.states, trunks.seen
        expert = teacher.act(lane, states, seen) if teacher else states.expert
        lead, types, actions = self._group(trunks, driver, expert)

        each, k = np.arange(len(lane)), recipe.k
        row, column = np.divmod(np.arange(len(lane) * k), k)
        slots, horizon = lane[row] * k + column, self._horizon(drivers)
        tried, held = actions[row, column], actions[row, self._held(column)]
        rollouts = roll_out(self.batch, slots, states[row], tried, held, horizon)
        rollouts = rollouts[np.arange(len(row)).reshape(-1, k)]
        branches, steps = self._branches(rollouts), rollouts.steps.sum(1)

        oracle = np.zeros_like(each) if expert else branches.score.argmax(1)
        if expert:
            taken = self._proposer.jittered(lead, trunks.rng.tolist(), recipe.trunk_noise)[:, 0]
            after, outcomes = self.batch.step(states, taken)
            steps += outcomes.steps
        else:
            # The policy's own action is the first candidate.
            at = each, 0 if driver and recipe.trunk == "policy" else oracle
            taken, after, outcomes = actions[at], rollouts.after[at], rollouts.first[at]

        snapshots = as_objects(self.batch.snapshots(states))
        is_oracle = oracle[:, None] == np.arange(k)
        frames = _Frames(lane, snapshots, steps, seen, taken, types, is_oracle, actions, branches)
        going = _Trunks(
            lane, trunks.rng, after, outcomes.observation, None if recipe.discount else taken
        )
        return frames, going[~(outcomes.success | outcomes.ended)]

    def _group(
        self, trunks: _Trunks, driver: Driver | None, expert: Actions | None
    ) -> tuple[Actions, NDArray[np.int8], Actions]:
        """What the trunk's driver would do, and the candidates' types and actions `[N, K]`."""
        before = driver and replace(driver)
        if driver:
            first, lead = CandidateType.POLICY, driver.act(trunks.lane, trunks.states, trunks.seen)
        elif taken := expert or trunks.previous:
            first, lead = CandidateType.PREVIOUS, taken
        else:
            first, lead = CandidateType.NO_OP, self._proposer.no_op(trunks.states, 1)[:, 0]
        others = self._propose(trunks, lead, before, lead_is_tried=not expert)
        columns = [(expert or lead)[:, None], *others]
        types = np.array([CandidateType.EXPERT if expert else first, *self._counts], np.int8)
        types = np.tile(types.repeat([1, *self._counts.values()]), (len(trunks.lane), 1))
        return lead, types, Actions.join(columns, partial(np.concatenate, axis=1))

    def _propose(
        self, trunks: _Trunks, lead: Actions, driver: Driver | None, *, lead_is_tried: bool
    ) -> Iterator[Actions]:
        """`[N, count]` candidates of each type in turn, around what the trunk's driver would do."""
        proposer, rngs, states = self._proposer, trunks.rng.tolist(), trunks.states
        for type_, count in self._counts.items():
            if type_ is CandidateType.NEAR_MISS:
                yield proposer.near_misses(lead, rngs, count)
            elif type_ is CandidateType.WRONG_CHOICE:
                yield proposer.wrong_choices(states, lead, rngs, count)
            elif type_ is CandidateType.RANDOM:
                yield proposer.random(rngs, count)
            elif type_ is CandidateType.NO_OP:
                yield proposer.no_op(states, count)
            elif driver:
                if not lead_is_tried:
                    yield lead[:, None]
                for _ in range(count - (not lead_is_tried)):
                    yield replace(driver).act(trunks.lane, states, trunks.seen, rngs)[:, None]

    def _branches(self, rollouts: Rollouts) -> Branches:
        """From rollouts `[N, K]`."""
        first = rollouts.first
        return Branches(
            reward=first.reward,
            score=ranked(rollouts.total, rollouts.success, rollouts.diverged),
            success=rollouts.success,
            terminated=first.terminated,
            next_observation=first.observation,
            next_expert=rollouts.after.expert,
            truncated=first.truncated,
            diverged=first.diverged,
        )

    def _scene(self, task: str, index: int, seed: int, frames: _Frames) -> Scene:
        branches = frames.branches
        if self.simulator.success_reward is None and not np.any(branches.success):
            branches = replace(branches, success=None)
        return Scene(
            task=task,
            index=index,
            seed=seed,
            trunk_noise=self._recipe.trunk_noise if branches.next_expert else 0.0,
            simulator_steps=int(frames.steps.sum()),
            states=tuple(frames.snapshot),
            observation=frames.seen,
            trunk_action=frames.trunk_action,
            candidate_type=frames.types,
            is_oracle=frames.is_oracle,
            action=frames.actions,
            branches=branches,
            discount=self._recipe.discount,
        )


@contextmanager
def naming_scenes(task: str, indices: Sequence[int]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, CilError) and error.reason is Reason.NETWORK_FAILED:
            raise
        # A simulator's own CilError already says whether it is the user's settings that are wrong.
        reason = error.reason if isinstance(error, CilError) else Reason.SIMULATOR_FAILED
        raise CilError(
            reason,
            f"the simulator failed in task {task!r}, {scenes_named(indices)}: "
            f"{type(error).__name__}: {error}",
        ) from error
