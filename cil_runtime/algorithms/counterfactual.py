"""The default rule: advantage-weighted regression for the actor, and TD(lambda) for the critic.

The candidates of a group start from one state, so their scores compare actions with no learned
baseline. The actor imitates each with a weight in proportion to

    prior * exp(advantage / (temperature * the deviation of the group's scores))

where the prior is 1, but for the expert's action.
"""

import numpy as np
from pydantic import Field

from cil_runtime.algorithms.base import Algorithm, Flags, Floats, Groups, Targets
from cil_runtime.algorithms.returns import lambda_returns, returns_after
from cil_runtime.algorithms.selection import select_balanced
from cil_runtime.datasets.scene import CandidateType

# Scores that deviate by less than this share of all scores' deviation differ only by rounding.
_TIED = 1e-6


class Counterfactual(Algorithm):
    """Advantage-weighted regression (Peng et al., 2019), with a prior on the expert's action."""

    class Options(Algorithm.Options):
        temperature: float = Field(default=1.0, ge=1e-6)
        """In deviations of a group's scores. Lower puts more weight on the best candidate."""
        expert_prior: float = Field(default=0.6, ge=0, le=1e6)
        """The expert's prior, as a share of the other candidates' together. It is at least 1."""
        td_lambda: float = Field(default=0.95, ge=0, le=1)
        """How far a return trusts the trunk's own rewards over the previous critic."""

    options: Options

    def targets(self, groups: Groups) -> Targets:
        kept, quotas = select_balanced(groups, self.selection)
        weight = self.weights(groups, kept)
        if not groups.is_search:
            # The trunk is no sample of the policy's return, so the critic learns a group's scores.
            return Targets(weight, kept, returns=groups.score, quotas=quotas)
        returns = lambda_returns(groups, self.options.td_lambda)
        after = returns_after(groups, returns) if self.critic_at_outcomes else None
        return Targets(weight, kept, returns, outcome_returns=after, quotas=quotas)

    def weights(self, groups: Groups, kept: Flags) -> Floats:
        """The actor's weights `[F, K]`, which sum to 1 in each group."""
        gain, tied = groups.gain, _TIED * groups.score_scale
        deviation = gain.std(1, keepdims=True)
        # A uniform draw that happens to score well says little about the actions around it.
        informative = kept & (groups.candidate_type != CandidateType.RANDOM) & (deviation > tied)
        imitated = groups.is_oracle | informative

        # In units of its own deviation every group has clear winners, even where luck picked
        # them. Without a prior that noise would drown a good expert's precision.
        share = 0 if groups.is_search else self.options.expert_prior
        others = imitated.sum(1, keepdims=True) - 1
        prior = np.where(groups.is_oracle, np.maximum(share * others, 1), 1)

        logit = gain / (self.options.temperature * np.maximum(deviation, tied))
        logit = np.where(imitated, logit, -np.inf)
        weight = prior * np.exp(logit - logit.max(1, keepdims=True))
        return np.asarray(weight / weight.sum(1, keepdims=True))
