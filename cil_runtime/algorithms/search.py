"""The online loop's rule: an actor-critic whose lanes search one decision deep.

A candidate's score is `reward + discount * V(outcome)`, and a lane goes on with a draw from the
softmax of its group's scores. The actor's coordinates climb the critic, as in DDPG (Lillicrap et
al., 2016). Its other choices imitate a sharper softmax, as in MPO (Abdolmaleki et al., 2018).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cil_runtime.algorithms.base import Algorithm, Floats, Groups, Targets, draw
from cil_runtime.algorithms.returns import lambda_returns, returns_after
from cil_runtime.algorithms.selection import select_balanced

# Scores that deviate by less than this share of all scores' deviation differ only by rounding.
_TIED = 1e-6
# The share of a lane's choices that ignore the scores, so that a wrong low one is found out.
_AT_RANDOM = 0.15


class Search(Algorithm):
    """The critic's returns are those of Q(lambda), shared by all the candidates of a group."""

    class Options(Algorithm.Options):
        temperature: float = Field(default=0.25, ge=1e-6)
        """Of the actor's softmax, in deviations of a group's scores."""
        trunk_temperature: float = Field(default=0.5, ge=1e-6)
        """Of the trunk's. A trunk that always takes the best never shows how to recover."""
        td_lambda: float = Field(default=0.7, ge=0, le=1)
        """How far a return trusts the trunk's own rewards over the critic."""

    options: Options
    climbs = True

    def follow(self, groups: Groups, rngs: Sequence[np.random.Generator]) -> NDArray[np.int64]:
        chances = _softmax(groups, self.options.trunk_temperature)
        chances += _AT_RANDOM * (1 / chances.shape[1] - chances)
        # The policy must meet its own mistakes, to be shown the way out of them.
        return draw(_with_expert(groups, chances, groups.trust / 4), rngs)

    def targets(self, groups: Groups) -> Targets:
        kept, quotas = select_balanced(groups, self.selection)
        weight = kept * _softmax(groups, self.options.temperature)
        weight = _with_expert(groups, weight / weight.sum(1, keepdims=True), groups.trust)
        taken = groups.score[np.arange(len(weight)), groups.followed]
        # To weigh outcomes by their scores would be to count on luck, where there is any.
        expected = taken if groups.stochastic else (weight * groups.score).sum(1)
        returns = lambda_returns(groups, self.options.td_lambda, expected)
        after = returns_after(groups, returns - expected + taken)
        return Targets(weight, kept, returns, after, quotas)


def _softmax(groups: Groups, temperature: float) -> Floats:
    score = groups.score
    unit = temperature * score.std(1, keepdims=True) + _TIED * groups.score_scale
    weight = np.exp((score - score.max(1, keepdims=True)) / unit)
    return np.asarray(weight / weight.sum(1, keepdims=True))


def _with_expert(groups: Groups, shares: Floats, trust: float | Floats) -> Floats:
    """The expert decides its part, as in DAgger (Ross et al., 2011)."""
    return np.asarray((1 - trust) * shares + trust * groups.is_oracle)
