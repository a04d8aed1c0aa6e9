"""What lanes have played, and how it is scored."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.algorithms.base import Flags, Floats, Groups
from cil_runtime.datasets.scene import CandidateType
from cil_runtime.online.networks import Rows
from cil_runtime.online.scaling import Scaling
from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns
from cil_runtime.spaces.flat import flatten_observations


@dataclass(frozen=True)
class Starts(Columns):
    """States in a form that can be sent to any worker, and stored."""

    task: NDArray[np.int64]
    seed: NDArray[np.int64]
    left: NDArray[np.int64]
    snapshot: NDArray[np.object_]
    seen: Observations


@dataclass(frozen=True)
class Shown(Columns):
    """The frames of demonstrations."""

    task: NDArray[np.int64]
    seen: Observations
    action: Actions


def inputs_of(seen: Observations, bodies: Scaling, base: Actions | None = None) -> Rows:
    """Features as they are, since their scaling changes. Then the bodies, scaled once for all,
    and the action that a residual corrects.
    """
    if base:
        return np.concatenate([inputs_of(seen, bodies), base.coordinates], -1)
    if not seen.bodies.size:
        return seen.features
    scaled = np.where(seen.mask[..., None], bodies.apply(seen.bodies), 0)
    return flatten_observations(replace(seen, bodies=scaled))


@dataclass(frozen=True)
class Proposals(Columns):
    """Frames `[...]`, and their candidates `[..., K]`. Observations are flat rows of inputs."""

    task: NDArray[np.int64]
    inputs: Rows
    left: NDArray[np.int64]
    action: Actions
    candidate_type: NDArray[np.int8]


@dataclass(frozen=True)
class Frames(Proposals):
    """With what came of the candidates that were played: all of them, or only the first."""

    reward: Floats
    outcome: Rows
    left_after: NDArray[np.int64]
    success: Flags
    terminated: Flags
    ended: Flags
    diverged: Flags
    followed: NDArray[np.int64]
    is_last: Flags
    """The lane's next frame doesn't follow from this one."""
    notable: Flags
    """Something rare came of it, so what led to it is replayed more often."""

    def played(self) -> "Frames":
        own = np.s_[:, : self.reward.shape[1]]
        return replace(self, action=self.action[own], candidate_type=self.candidate_type[own])


class Pace(NamedTuple):
    """The settings of one iteration."""

    frames: int
    """Of each lane, in one iteration."""
    lifetime: float
    """The frames after which a lane starts over, on average, if its episode hasn't ended."""
    k: int
    branches: bool
    """Every candidate is played. Otherwise the critics choose one."""
    batch: int
    learning_rate: float
    spread: float
    """The deviation of the candidates' coordinates, in the middle lane."""
    discount: float
    exploring: float
    """The share of the lanes that restart from the archive."""
    trust: float
    """The share of each choice that the expert decides, if there is one."""
    updates: int
    width: int
    """Of the networks, which double when they are narrower."""
    averaging: float = 0.2
    """The actor's share in the moving average of its weights, after each iteration."""


class Scoring(NamedTuple):
    """All that a score depends on, but for the critic."""

    discount: float
    frame_steps: int
    lowest_reward: float
    highest_reward: float
    mean_reward: float
    scale: float
    """The deviation of returns."""
    stochastic: bool
    trust: float
    """The share of each choice that the expert decides, if there is one."""
    curiosity: float
    """What a state earns for each deviation that it lies from the usual ones."""

    def nearness(self, left: NDArray[np.int64]) -> Floats:
        """From 0, long before the time limit, to 1 at it: the share of a return that is cut off."""
        return np.asarray(self.discount ** (np.maximum(left, 0) / self.frame_steps))

    def baseline(self, left: NDArray[np.int64]) -> Floats:
        """The return of the mean reward until the time limit. The critic learns only the rest,
        which keeps a long horizon learnable: see Reward Centering (Naik et al., 2024).
        """
        return self.mean_reward * (1 - self.nearness(left)) / (1 - self.discount)

    def groups(self, frames: Frames, values: NDArray[Any]) -> Groups:
        """Of frames `[F]`, given the critic's `values [F, K]` at their outcomes.

        Success is worth more than the highest reward for ever, so it outranks any way of going on.
        Divergence wastes a decision, at less than the lowest reward, and ranks last.
        """
        low, high = min(self.lowest_reward, 0), max(self.highest_reward, 0)
        margin = 0.1 * (high - low) or 1.0
        after = np.where(frames.ended, 0, values + self.baseline(frames.left_after))
        # Nor may a prize that ends the episode cost what curiosity would still have earned.
        prize = frames.success | (frames.terminated & (frames.reward > 0))
        forever = frames.success * (high + 5 * margin) + 2 * self.curiosity
        after = np.where(prize, forever / (1 - self.discount), after)
        score = np.where(frames.diverged, low - margin, frames.reward) + self.discount * after
        if frames.diverged.any():
            worst = score.min(1, where=~frames.diverged, initial=np.inf, keepdims=True)
            score = np.where(frames.diverged, np.minimum(score, worst - margin), score)
        return replace(
            self.foreseen(frames.played(), score),
            reward=frames.reward,
            ended=frames.ended,
            followed=frames.followed,
            is_last=frames.is_last,
        )

    def foreseen(self, frames: Proposals, score: Floats) -> Groups:
        """Groups that have nothing but a score, each a trunk of its own."""
        is_expert = frames.candidate_type == CandidateType.EXPERT
        guided, best = is_expert.any(1, keepdims=True), score.argmax(1)
        return Groups(
            action=frames.action,
            candidate_type=frames.candidate_type,
            is_oracle=np.where(guided, is_expert, best[:, None] == np.arange(score.shape[1])),
            reward=0 * score,
            score=score,
            ended=np.zeros_like(is_expert),
            followed=best,
            is_last=best >= 0,
            discount=self.discount,
            has_expert=bool(guided.all()),
            score_scale=self.scale,
            stochastic=self.stochastic,
            trust=self.trust * guided,
        )
