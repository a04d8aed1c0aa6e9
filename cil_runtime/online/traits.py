"""What the loop's settings follow from, measured in a little random play."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cil_runtime.api.location import Location
from cil_runtime.branching.candidates import Proposer
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.online.plan import Plan
from cil_runtime.outside import OutsidePolicy
from cil_runtime.outside.loading import stored_identity
from cil_runtime.simulators.core import Batch, times_to_hold
from cil_runtime.simulators.goals import Goals
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import ActionSpec, Observations, ObservationSchema

_SCENES = 8
_DECISIONS = 32
# At this cost, playing an iteration takes three times as long as learning from it, and more later.
_COSTLY_SECONDS = 1e-3


class Frozen(NamedTuple):
    location: Location
    digest: str
    cameras: tuple[CameraRecipe, ...]
    features: tuple[str, ...] | None
    """The only ones that it reads. None, if it reads the whole state."""


class Traits(NamedTuple):
    schema: ObservationSchema
    action_spec: ActionSpec
    version: str
    max_steps: int
    decision_seconds: float | None
    has_expert: bool
    has_success: bool
    shaped: bool
    """The same action earns another reward in most states, as where that measures progress."""
    usual_rewards: tuple[float, float]
    """Nearly all of random play's lie between these."""
    has_goals: bool
    """Rewards can be worked out for other goals."""
    stochastic: bool
    """Steps draw from a generator."""
    branches_freely: bool
    costly: bool
    """Decisions take long. Only this depends on a clock, so a loop stores it."""
    seen: Observations
    steps: int
    """Played to find this out."""
    base: Frozen | None = None
    """The policy to improve, if it stays as it is under a residual."""
    may_stride: bool = False
    """A policy that sets the pace is being copied, and needn't be asked at every decision."""

    @property
    def stride(self) -> int:
        """The decisions that a candidate lasts. Where steps are costly, each is learned from."""
        fits = self.shaped and _adds_up(self.action_spec) and not (self.costly or self.has_goals)
        return times_to_hold(self.decision_seconds) if self.may_stride and fits else 1

    @property
    def frame_steps(self) -> int:
        return self.stride * min(self.action_spec.durations)

    @property
    def frames(self) -> float:
        """In a whole episode."""
        return self.max_steps / self.frame_steps

    @property
    def frame_rewards(self) -> tuple[float, float]:
        return self.stride * self.usual_rewards[0], self.stride * self.usual_rewards[1]


def measure(batch: Batch, tasks: Sequence[str], seed: int) -> Traits:
    simulator, proposer, rng = batch.simulator, Proposer(batch, 1), np.random.default_rng(seed)
    count, seen, steps = max(_SCENES // len(tasks), 2), [], 0
    reached: list[Observations] = []
    rewards: list[float] = []
    differed: list[bool] = []
    costs: list[float] = []
    for task in tasks:
        seeds = [scene_seed("train", seed, task, -1 - number) for number in range(count)]
        states, first = batch.reset(task, seeds)
        has_expert = states.expert is not None
        seen.append(first)
        for decision in range(_DECISIONS):
            actions = proposer.random([rng] * len(states.seed), 1)[:, 0]
            if alike := decision % 2:
                actions = actions[0 * states.seed]
            began = time.perf_counter()
            states, outcomes = batch.step(states, actions)
            costs.append((time.perf_counter() - began) / len(states.seed))
            differed += (np.diff(outcomes.reward) != 0).tolist() if alike else []
            reached.append(outcomes.observation[~outcomes.diverged])
            rewards += outcomes.reward[~outcomes.diverged].tolist()
            steps += int(outcomes.steps.sum())
            if not len((states := states[~outcomes.ended]).seed):
                break
    seconds = getattr(simulator, "seconds_per_step", None)
    return Traits(
        simulator.schema,
        simulator.action_spec,
        simulator.version,
        simulator.max_steps,
        seconds and seconds * min(simulator.action_spec.durations),
        has_expert,
        simulator.success_reward is not None,
        sum(differed) > len(differed) / 2,
        tuple(np.quantile(rewards or [0], [0.05, 0.95]).tolist()),
        _goals_agree(getattr(simulator, "goals", None), Observations.join(reached), rewards),
        bool(getattr(simulator, "stochastic", False)),
        batch.branches_freely,
        # Other work on the machine only ever adds time.
        bool(np.quantile(costs, 0.25) > _COSTLY_SECONDS),
        Observations.join([*seen, *reached]),
        steps,
    )


def _goals_agree(goals: Goals | None, reached: Observations, rewards: list[float]) -> bool:
    """Not if `compute_reward` needs the step's info, or a wrapper changes the reward."""
    try:
        return goals is not None and np.allclose(goals.reward(reached.features), rewards, atol=1e-4)
    except (ValueError, TypeError, LookupError):
        return False


def _adds_up(spec: ActionSpec) -> bool:
    return spec.max_coordinates > 0 and len(spec.kinds) == len(spec.durations) == 1


def frozen(teacher: OutsidePolicy, plan: Plan) -> Frozen | None:
    """A copy would read the state, so a stored policy that sees is kept if it can be corrected."""
    environment, place = teacher.environment, plan.teacher
    spec, cameras = environment.spec, tuple(environment.cameras.values())
    if not (cameras and _adds_up(spec) and isinstance(place, Location)) or plan.has_demonstrations:
        return None
    if place.path:
        place = Location(uri=str(place.path.resolve()))
    return Frozen(place, stored_identity(place) or "", cameras, teacher.features_read())
