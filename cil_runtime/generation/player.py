"""Plays a scene: a trunk of decisions, and from a snapshot of each, a group of candidates.

A scene depends only on the recipe, the driving policy, the task and its index.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.recipes import DatasetRecipe
from cil_runtime.datasets.scene import Actions, Branches, CandidateType, Observations, Scene
from cil_runtime.generation.candidates import Candidate, Proposer, apportion
from cil_runtime.generation.scoring import Branch, group_scores, play_branch
from cil_runtime.simulators.protocol import Action, Observation, Simulator
from cil_runtime.simulators.seeds import scene_seed

if TYPE_CHECKING:
    from cil_runtime.model import Policy

# Raise this with any change to what a scene holds, here or in candidates and scoring.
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
    """Makes and replays the scenes of one recipe on one live simulator."""

    def __init__(
        self, simulator: Simulator, recipe: DatasetRecipe, policy: "Policy | None" = None
    ) -> None:
        if policy:
            policy.check(simulator.schema, simulator.action_spec)
        self._simulator = simulator
        self._recipe = recipe
        self._policy = policy
        self._counts = apportion(recipe.candidates, recipe.k - 1, policy is not None)

    def play(self, task: str, index: int) -> Scene:
        """The trunk ends at success, at termination, or after `maxFramesPerScene` frames."""
        seed = scene_seed("train", self._recipe.seed, task, index)
        # A second word keeps this stream apart from the one that the simulator makes of `seed`.
        rng = np.random.default_rng([seed, 1])
        driver = self._driver(task)
        frames: list[_Frame] = []
        steps = 0
        with _naming_scene(task, index):
            proposer = Proposer(self._simulator, self._recipe.candidates.spread, rng)
            observation = self._simulator.reset(task, seed)
            for _ in range(self._recipe.max_frames_per_scene):
                previous = frames[-1].trunk_action if frames else None
                frame = self._play_frame(observation, previous, driver, proposer, rng)
                frames.append(frame)
                self._simulator.restore(frame.state)
                outcome = self._simulator.step(frame.trunk_action)
                steps += outcome.steps + sum(branch.steps for branch in frame.branches)
                observation = outcome.observation
                if outcome.success or outcome.terminated:
                    break
            return self._assemble(task, index, seed, steps, frames)

    def replay(self, scene: Scene, frame: int, order: Sequence[int]) -> Branches:
        """Simulate a stored group again, its rows in `order`. The result is in stored order."""
        with _naming_scene(scene.task, scene.index):
            self._simulator.reset(scene.task, scene.seed)
            driver = self._driver(scene.task)
            if driver:
                seen = scene.observation
                for past in range(frame + 1):
                    driver(Observation(seen.features[past], seen.bodies[past][seen.mask[past]]))
            stored = scene.action
            branches = {}
            for row in order:
                action = Action(
                    int(stored.kind[frame, row]),
                    int(stored.duration[frame, row]),
                    stored.coordinates[frame, row].copy(),
                )
                branches[row] = self._branch(scene.states[frame], action, driver)
            group = [branches[row] for row in sorted(branches)]
            return self._stack_branches([group], (len(group),))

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
            lead = CandidateType.NEAR_MISS, previous
        else:
            lead = CandidateType.NO_OP, proposer.no_op()
        centre = lead[1]
        candidates = [
            (CandidateType.EXPERT, expert) if expert else lead,
            *proposer.propose(
                self._counts, centre, lambda: before.copy()(observation, rng) if before else centre
            ),
        ]
        branches = [self._branch(state, action, driver) for _, action in candidates]
        if expert:
            oracle, trunk_action = 0, proposer.jitter(centre, self._recipe.trunk_noise)
        else:
            oracle = int(_scores(branches).argmax())
            trunk_action = candidates[oracle][1]
        return _Frame(state, observation, candidates, branches, oracle, trunk_action)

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
        types, actions = zip(*(row for frame in frames for row in frame.candidates), strict=True)
        branches = self._stack_branches([frame.branches for frame in frames], shape)
        return Scene(
            task=task,
            index=index,
            seed=seed,
            trunk_noise=self._recipe.trunk_noise if types[0] is CandidateType.EXPERT else 0.0,
            simulator_steps=steps,
            states=tuple(frame.state for frame in frames),
            observation=self._stack_observations([f.observation for f in frames], shape[:1]),
            trunk_action=_stack_actions([frame.trunk_action for frame in frames], shape[:1]),
            candidate_type=np.array(types, np.int8).reshape(shape),
            is_oracle=np.array([[frame.oracle] for frame in frames]) == np.arange(shape[1]),
            action=_stack_actions(actions, shape),
            branches=branches,
        )

    def _stack_branches(self, groups: list[list[Branch]], shape: tuple[int, ...]) -> Branches:
        rows = [branch for group in groups for branch in group]
        experts = [row.next_expert for row in rows if row.next_expert]
        if 0 < len(experts) < len(rows):
            raise ValueError("expert() must return an action in every state, or in none")
        success = np.array([row.success for row in rows]).reshape(shape)
        return Branches(
            reward=np.array([row.outcome.reward for row in rows], np.float64).reshape(shape),
            score=np.concatenate([_scores(group) for group in groups]).reshape(shape),
            success=None if self._simulator.success_reward is None else success,
            terminated=np.array([row.outcome.terminated for row in rows], bool).reshape(shape),
            next_observation=self._stack_observations([r.outcome.observation for r in rows], shape),
            next_expert=_stack_actions(experts, shape) if experts else None,
        )

    def _stack_observations(
        self, observations: Sequence[Observation], shape: tuple[int, ...]
    ) -> Observations:
        schema = self._simulator.schema
        slots = (schema.max_bodies, len(schema.body_features))
        features = np.array([each.features for each in observations], np.float32)
        counts = np.array([len(each.bodies) for each in observations])
        mask = np.arange(schema.max_bodies) < counts[:, None]
        bodies = np.zeros((len(observations), *slots), np.float32)
        if counts.any():
            bodies[mask] = np.concatenate([o.bodies for o in observations if len(o.bodies)])
        _require_finite("observation", features)
        _require_finite("body", bodies)
        return Observations(
            features.reshape(*shape, len(schema.features)),
            bodies.reshape(*shape, *slots),
            mask.reshape(*shape, schema.max_bodies),
        )


def _scores(group: Sequence[Branch]) -> NDArray[np.float64]:
    return group_scores(np.array([b.total for b in group]), np.array([b.success for b in group]))


def _stack_actions(actions: Sequence[Action], shape: tuple[int, ...]) -> Actions:
    coordinates = np.array([action.coordinates for action in actions], np.float32)
    _require_finite("action", coordinates)
    return Actions(
        np.array([action.kind for action in actions], np.int64).reshape(shape),
        np.array([action.duration for action in actions], np.int64).reshape(shape),
        coordinates.reshape(*shape, coordinates.shape[1]),
    )


def _require_finite(what: str, values: NDArray[np.float32]) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"it gave a NaN or infinite {what}")


@contextmanager
def _naming_scene(task: str, index: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A simulator's own CilError already says whether it is the user's settings that are wrong.
        reason = error.reason if isinstance(error, CilError) else Reason.SIMULATOR_FAILED
        raise CilError(
            reason,
            f"the simulator failed in task {task!r}, scene {index}: "
            f"{type(error).__name__}: {error}",
        ) from error
