"""Plays a scene: a trunk of decisions, and from a snapshot of each, a group of candidates.

A scene depends only on the recipe, the driving policy, the task and its index.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.candidates import Candidate, Proposer, apportion
from cil_runtime.branching.scoring import Branch, play_branch, scores_of
from cil_runtime.branching.stacking import shaped, stack_branches
from cil_runtime.datasets.scene import Branches, CandidateType, Scene
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators import contract
from cil_runtime.simulators.contract import require, stack_actions, stack_observations
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.seeds import scene_seed, scenes_named
from cil_runtime.spaces import Action, Observation

if TYPE_CHECKING:
    from cil_runtime.model import Policy

# Raise this with any change to what a scene holds, here or in candidates, scoring and stacking.
GENERATOR_VERSION = 1


@dataclass
class _Driver:
    """The driving policy partway through an episode. Copy it to branch."""

    policy: "Policy"
    task: str
    memory: Any

    def __call__(self, observation: Observation, rng: np.random.Generator | None = None) -> Action:
        action, self.memory = self.policy.act(self.task, observation, self.memory, rng)
        return action

    def copy(self) -> "_Driver":
        return _Driver(self.policy, self.task, self.memory)


class _Frame(NamedTuple):
    state: bytes
    observation: Observation
    candidates: list[Candidate]
    branches: list[Branch]
    oracle: int
    trunk_action: Action


class ScenePlayer:
    """Makes and replays the scenes of one recipe on one live simulator, a branch at a time.

    It plays the recipes that have neither a policy nor a discount, and the first release's
    policies.
    """

    def __init__(
        self, simulator: Simulator, recipe: DatasetRecipe, policy: "Policy | None" = None
    ) -> None:
        if policy:
            policy.check(simulator.schema, simulator.action_spec)
        self._simulator = simulator
        self._recipe = recipe
        self._policy = policy
        self._counts = apportion(recipe.candidates, recipe.k - 1, policy is not None)

    def play_many(self, task: str, indices: range) -> list[Scene]:
        return [self.play(task, index) for index in indices]

    def play(self, task: str, index: int) -> Scene:
        """The trunk ends at success, at termination, or after `maxFramesPerScene` frames."""
        seed = scene_seed("train", self._recipe.seed, task, index)
        # A second word keeps this stream apart from the one that the simulator makes of `seed`.
        rng = np.random.default_rng([seed, 1])
        driver = self._driver(task)
        frames: list[_Frame] = []
        steps = 0
        with naming_scenes(task, [index]):
            proposer = Proposer(self._simulator, self._recipe.candidates.spread, rng)
            observation = self._simulator.reset(task, seed)
            require(contract.observation_faults(observation, self._simulator.schema))
            for _ in range(self._recipe.max_frames_per_scene):
                previous = frames[-1].trunk_action if frames else None
                frame = self._play_frame(observation, previous, driver, proposer, rng)
                frames.append(frame)
                self._simulator.restore(frame.state)
                outcome = self._simulator.step(frame.trunk_action)
                if previous is None:
                    require(contract.outcome_faults(outcome, self._simulator))
                steps += outcome.steps + sum(branch.steps for branch in frame.branches)
                observation = outcome.observation
                if outcome.success or outcome.terminated:
                    break
            return self._assemble(task, index, seed, steps, frames)

    def replay(self, scene: Scene, frame: int, order: Sequence[int]) -> Branches:
        """Simulate a stored group again, its rows in `order`. The result is in stored order."""
        with naming_scenes(scene.task, [scene.index]):
            self._simulator.reset(scene.task, scene.seed)
            driver = self._driver(scene.task)
            if driver:
                for past in range(frame + 1):
                    driver(scene.observation.one(past))
            branches = {
                row: self._branch(scene.states[frame], scene.action.one((frame, row)), driver)
                for row in order
            }
            group = [branches[row] for row in sorted(branches)]
            return stack_branches(self._simulator, [group], (len(group),))

    @property
    def simulator(self) -> Simulator:
        return self._simulator

    def first_observation(self, task: str, seed: int) -> Observation:
        return self._simulator.reset(task, seed)

    def _driver(self, task: str) -> _Driver | None:
        return _Driver(self._policy, task, self._policy.initial_state()) if self._policy else None

    def _play_frame(
        self,
        observation: Observation,
        previous: Action | None,
        driver: _Driver | None,
        proposer: Proposer,
        rng: np.random.Generator,
    ) -> _Frame:
        state = self._simulator.snapshot()
        expert = self._simulator.expert()
        before = driver.copy() if driver else None
        lead: Candidate
        if driver:
            lead = CandidateType.POLICY, driver(observation)
        elif expert:
            lead = CandidateType.EXPERT, expert
        elif previous:
            lead = CandidateType.PREVIOUS, previous
        else:
            lead = CandidateType.NO_OP, proposer.no_op()
        centre = lead[1]
        others = proposer.propose(
            self._counts,
            centre,
            lambda: before.copy()(observation, rng) if before else centre,
            centre_is_tried=not expert,
        )
        if self._simulator.snapshot() != state:
            raise ValueError("expert(), no_op() or wrong_choices() changed the simulator's state")
        candidates = [(CandidateType.EXPERT, expert) if expert else lead, *others]
        branches = self._play_group(state, observation, candidates, driver)
        if expert:
            oracle, trunk_action = 0, proposer.jitter(centre, self._recipe.trunk_noise)
        else:
            oracle = int(scores_of(branches).argmax())
            trunk_action = candidates[oracle][1]
        return _Frame(state, observation, candidates, branches, oracle, trunk_action)

    def _play_group(
        self, state: bytes, seen: Observation, candidates: list[Candidate], driver: _Driver | None
    ) -> list[Branch]:
        """A simulator that reuses its arrays does so in every row, so only the first is watched."""
        first, *others = (action for _, action in candidates)
        watch = contract.ArrayWatch()
        watch.note("an observation", seen)
        watch.note("an action", first)
        branches = [self._branch(state, first, driver)]
        watch.note("an observation", branches[0].outcome.observation)
        branches += [self._branch(state, action, driver) for action in others]
        require(watch.faults())
        return branches

    def _branch(self, state: bytes, action: Action, driver: _Driver | None) -> Branch:
        self._simulator.restore(state)
        continuation = self._recipe.continuation
        branch = play_branch(self._simulator, action, continuation, driver and driver.copy())
        if not math.isfinite(branch.total + branch.outcome.reward):
            raise ValueError("it gave a NaN or infinite reward")
        return branch

    def _assemble(
        self, task: str, index: int, seed: int, steps: int, frames: list[_Frame]
    ) -> Scene:
        shape = (len(frames), self._recipe.k)
        schema, spec = self._simulator.schema, self._simulator.action_spec
        types, actions = zip(*(row for frame in frames for row in frame.candidates), strict=True)
        branches = stack_branches(self._simulator, [frame.branches for frame in frames], shape)
        return Scene(
            task=task,
            index=index,
            seed=seed,
            trunk_noise=self._recipe.trunk_noise if types[0] is CandidateType.EXPERT else 0.0,
            simulator_steps=steps,
            states=tuple(frame.state for frame in frames),
            observation=stack_observations([frame.observation for frame in frames], schema),
            trunk_action=stack_actions([frame.trunk_action for frame in frames], spec),
            candidate_type=np.array(types, np.int8).reshape(shape),
            is_oracle=np.array([[frame.oracle] for frame in frames]) == np.arange(shape[1]),
            action=shaped(stack_actions(actions, spec), shape),
            branches=branches,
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
