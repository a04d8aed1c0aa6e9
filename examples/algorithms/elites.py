"""A learning rule of your own: imitate each group's best few candidates.

This is the update of the cross-entropy method, with the log-rank weights of CMA-ES. It reads only
the order of the scores, so one lucky outlier can't take a whole group's weight.
"""

import numpy as np
from pydantic import Field

from cil_runtime.algorithms import Algorithm, Groups, Targets, lambda_returns


class Elites(Algorithm):
    class Options(Algorithm.Options):
        elites: int = Field(default=3, ge=1)
        """How many of a group's candidates are imitated."""

    def targets(self, groups: Groups) -> Targets:
        # Rank 1 is the best. The oracle wins a tie, and other ties share a rank.
        score = groups.score
        better = score[:, None, :] > score[:, :, None]
        oracle_is_level = (groups.gain == 0) & ~groups.is_oracle
        rank = 1 + better.sum(2) + oracle_is_level

        # Where all scores tie, the group says nothing, and only the oracle is imitated.
        differ = np.ptp(score, axis=1, keepdims=True) > 0
        kept = (rank <= self.options.elites) & (differ | groups.is_oracle)
        weight = kept * np.log((self.options.elites + 0.5) / rank.clip(max=self.options.elites))
        weight /= weight.sum(1, keepdims=True)

        # Without an expert, the next round's scores end with this critic.
        returns = lambda_returns(groups, td_lambda=0.9) if groups.is_search else score
        return Targets(weight, kept, returns)
