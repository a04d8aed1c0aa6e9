"""What an algorithm is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options
from cil_runtime.formats.recipes import SelectionRecipe
from cil_runtime.spaces import Actions

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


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

    @abstractmethod
    def targets(self, groups: Groups) -> Targets:
        """A pure function: it may be asked about the same trunk again, on any rank."""
