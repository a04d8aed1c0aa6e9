"""The online loop's rule: policy iteration, with a search one decision deep as its improvement.

A candidate's score is `reward + discount * V(outcome)`. The trunk goes on with a draw from the
softmax of its group's scores, the critic learns the value of playing so, and the actor imitates a
sharper softmax. MPO (Abdolmaleki et al., 2018) has the same step with a learned Q.

All candidates of a group meet the same luck. Where outcomes depend on chance, a choice made after
seeing them would take that luck for skill, so nothing may depend on a score but in proportion.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cil_runtime.algorithms.base import Algorithm, Floats, Groups, Targets, draw
from cil_runtime.algorithms.returns import lambda_returns
from cil_runtime.algorithms.selection import select_balanced
from cil_runtime.datasets.scene import CandidateType

# Scores that deviate by less than this share of all scores' deviation differ only by rounding.
_TIED = 1e-6


class Search(Algorithm):
    """Expected SARSA(lambda) for the critic, and weighted regression for the actor."""

    class Options(Algorithm.Options):
        temperature: float = Field(default=0.5, ge=1e-6)
        """Of the actor's softmax, in deviations of a group's scores."""
        trunk_temperature: float = Field(default=1.0, ge=1e-6)
        """Of the trunk's. A trunk that always takes the best never shows how to recover."""
        td_lambda: float = Field(default=0.9, ge=0, le=1)
        """How far a return trusts the trunk's own rewards over the critic."""

    options: Options

    def follow(self, groups: Groups, rngs: Sequence[np.random.Generator]) -> NDArray[np.int64]:
        return draw(self.chances(groups), rngs)

    def targets(self, groups: Groups) -> Targets:
        kept, quotas = select_balanced(groups, self.selection)
        if groups.stochastic:
            # A policy gradient: linear in the scores, and on one scale for all groups.
            centred = groups.score - groups.score.mean(1, keepdims=True)
            scale = centred.std(1).mean() + _TIED * groups.score_scale
            weight = (1 + centred / scale) / centred.shape[1]
        else:
            weight = kept * _softmax(groups, self.options.temperature)
            weight /= weight.sum(1, keepdims=True)
        expected = (self.chances(groups) * groups.score).sum(1)
        returns = lambda_returns(groups, self.options.td_lambda, expected)
        return Targets(_with_expert(groups, weight), kept, returns, quotas=quotas)

    def chances(self, groups: Groups) -> Floats:
        """With which the trunk takes each candidate, `[F, K]`."""
        if not groups.stochastic:
            return _with_expert(groups, _softmax(groups, self.options.trunk_temperature))
        # The policy's own action, where it is a candidate, is taken three times in four.
        k = groups.score.shape[1]
        odds = np.where(groups.candidate_type == CandidateType.POLICY, 3.0 * (k - 1), 1.0)
        return _with_expert(groups, odds / odds.sum(1, keepdims=True))


def _softmax(groups: Groups, temperature: float) -> Floats:
    score = groups.score
    unit = temperature * score.std(1, keepdims=True) + _TIED * groups.score_scale
    weight = np.exp((score - score.max(1, keepdims=True)) / unit)
    return np.asarray(weight / weight.sum(1, keepdims=True))


def _with_expert(groups: Groups, shares: Floats) -> Floats:
    """The expert decides its part, as in DAgger (Ross et al., 2011)."""
    trust = groups.trust if groups.has_expert else 0
    return (1 - trust) * shares + trust * groups.is_oracle if trust else shares
