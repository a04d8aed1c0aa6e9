"""What an algorithm is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options
from cil_runtime.datasets.scene import CandidateType
from cil_runtime.formats.recipes import SelectionRecipe
from cil_runtime.spaces import Actions

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


# Where actions are only kinds, each of up to this many is tried.
MOST_KINDS = 16


class Choices(NamedTuple):
    """What the actor makes of `N` states."""

    kinds: NDArray[np.float32]
    """`[N, kinds]`: logits."""
    durations: NDArray[np.float32]
    """`[N, durations]`: logits."""
    means: NDArray[np.float32]
    """`[N, kinds, C]`: each kind's coordinates, which are clipped to [-1, 1] when played."""

    def best(self) -> Actions:
        kind = self.kinds.argmax(1)
        return Actions(kind, self.durations.argmax(1), self.means[np.arange(len(kind)), kind])


@dataclass(frozen=True)
class Groups:
    """`K` candidate actions at each of `F` frames: whole trunks end to end, each in time order."""

    action: Actions
    """`[F, K]`"""
    candidate_type: NDArray[np.int8]
    """`[F, K]`: a `CandidateType`."""
    is_oracle: Flags
    """`[F, K]`, once in each group: the expert's action, or without an expert the best one."""
    reward: Floats
    """`[F, K]`: of the candidate's own decision."""
    score: Floats
    """`[F, K]`: that reward and the continuation's. With a discount, an estimate of Q(s, a)."""
    ended: Flags
    """`[F, K]`: the candidate ended the episode, so nothing is learned at its outcome."""
    followed: NDArray[np.int64]
    """`[F]`: the candidate that the trunk took. The oracle, where noise took it off them all."""
    is_last: Flags
    """`[F]`: the last frame of its trunk."""
    discount: float | None
    """For each decision. None if the scores are plain sums over a branch."""
    has_expert: bool
    """An expert chose the oracles, and labelled the outcomes."""
    score_scale: float | Floats = 1.0
    """One number or `[F, 1]`: the deviation of scores over all the data, to judge ties by."""
    stochastic: bool = False
    """Outcomes depend on chance, and all candidates of a group have met the same."""
    trust: float | Floats = 0.0
    """Online `[F, 1]`: the share of each choice that an expert decides. It falls in time."""

    @property
    def is_search(self) -> bool:
        """The scores are whole returns, and no expert chose the oracles."""
        return self.discount is not None and not self.has_expert

    @property
    def gain(self) -> Floats:
        """`[F, K]`: each score less the oracle's, so that a tie with it is exactly zero."""
        return np.asarray(self.score - self.score[self.is_oracle][:, None])

    @property
    def advantage(self) -> Floats:
        """`[F, K]`: each score less the mean of its group, the oracle left out of that mean."""
        gain = self.gain
        return np.asarray(gain - gain.sum(1, keepdims=True) / max(gain.shape[1] - 1, 1))


@dataclass(frozen=True)
class Targets:
    """What the networks learn from some `Groups`."""

    weight: Floats
    """`[F, K]`: each candidate's weight in the actor's loss. A group's usually sum to 1."""
    kept: Flags | None = None
    """`[F, K]`: the candidates that reach the actor's loss, with the expert's labels at their
    outcomes. None keeps all."""
    returns: Floats | None = None
    """The critic's target at each frame `[F]`, or samples of it `[F, N]`. None trains no critic."""
    outcome_returns: Floats | None = None
    """`[F, K]`: the critic's target at each candidate's outcome, if it learns there too."""
    quotas: tuple[int, int] | None = None
    """From `select_balanced`, so that the counters can tell when a quota wasn't met."""


class Algorithm(ABC):
    """A learning rule, which `spec.algorithm` names."""

    class Options(Struct):
        """`spec.algorithm.options`. A subclass nests a pydantic model of its own."""

    options: Any
    reads_scores: ClassVar[bool] = True
    """If not, neither do the selection's counters nor `sampler.balanceObjectives`."""
    climbs: ClassVar[bool] = False
    """Online, the actor's coordinates follow the critic's gradient, and imitate only as far as an
    expert is trusted. Groups of any age then serve, where otherwise only the newest do."""

    def __init__(
        self,
        options: Mapping[str, Any] | None = None,
        *,
        selection: SelectionRecipe | None = None,
        critic_at_outcomes: bool = False,
    ) -> None:
        """The keywords are the run's fields of the same names."""
        self.options = parse_options(self.Options, options or {}, of="algorithm", extra="forbid")
        self.selection = selection or SelectionRecipe()
        self.critic_at_outcomes = critic_at_outcomes

    def propose(
        self,
        choices: Choices,
        spread: NDArray[np.float32],
        k: int,
        rngs: Sequence[np.random.Generator],
    ) -> tuple[Actions, NDArray[np.int8]]:
        """Online: the candidates in `N` states `[N, K]`, and their types, given a generator each.

        They are mirrored pairs around the actor's coordinates, so only a difference in score moves
        it. Where there are kinds or durations, every other pair draws those at random.
        """
        best, (count, kinds, width) = choices.best(), choices.means.shape
        durations = choices.durations.shape[1]
        if not width and durations == 1:
            order = np.array([rng.random(kinds) for rng in rngs])
            order[np.arange(count), best.kind] = -1
            kind = order.argsort(1)[:, :MOST_KINDS]
            types = np.where(
                kind == best.kind[:, None], CandidateType.POLICY, CandidateType.NEAR_MISS
            )
            return Actions(kind, 0 * kind, np.zeros((*kind.shape, 0), np.float32)), types.astype(
                np.int8
            )
        pair = np.arange(k) // 2
        kind, duration = best.kind[:, None].repeat(k, 1), best.duration[:, None].repeat(k, 1)
        if kinds * durations > 1:
            other = pair % 2 if k > 2 else np.arange(k)
            drawn = np.array([rng.integers((kinds, durations), size=(k, 2)) for rng in rngs])[
                :, pair
            ]
            kind, duration = np.where(other, np.moveaxis(drawn, 2, 0), (kind, duration))
        noise = np.array([rng.standard_normal((pair[-1] + 1, width), np.float32) for rng in rngs])
        # They are clipped only when played, or the actor would be drawn away from the bounds.
        offsets = noise[:, pair] * spread * np.resize(np.array([1, -1], np.float32), k)[:, None]
        centre = choices.means[np.arange(count)[:, None], kind].clip(-1, 1)
        types = np.full((count, k), CandidateType.NEAR_MISS, np.int8)
        return Actions(kind, duration, centre + offsets), types

    def follow(self, groups: Groups, rngs: Sequence[np.random.Generator]) -> NDArray[np.int64]:
        """Online: the candidate that each of `N` lanes goes on with, given a group of each."""
        return np.asarray(groups.score.argmax(1))

    @abstractmethod
    def targets(self, groups: Groups) -> Targets:
        """A pure function: it may be asked about the same trunk again, on any rank."""


def draw(chances: Floats, rngs: Sequence[np.random.Generator]) -> NDArray[np.int64]:
    """An index for each row of `chances [N, K]`, drawn with that row's generator."""
    uniform = np.array([rng.random() for rng in rngs])
    return np.asarray((chances[:, :-1].cumsum(1) <= uniform[:, None]).sum(1))
