"""Algorithms that a user might write, sound and broken."""

import numpy as np
from pydantic import BaseModel

from cil_runtime.algorithms import Algorithm, Targets


class Standardised(Algorithm):
    """Its statistics span all the frames that it is given, and its critic learns at outcomes."""

    def targets(self, groups):
        weight = np.exp((groups.score - groups.score.mean()) / (1 + groups.score.std()))
        return Targets(weight, returns=groups.score.max(1), outcome_returns=groups.score)


class Broken(Algorithm):
    class Options(BaseModel):
        fault: str = "raises"

    def targets(self, groups):
        ones = np.ones_like(groups.score)
        return {
            "array": ones,
            "list": Targets(ones.tolist()),
            "shape": Targets(ones[:, 0]),
            "negative": Targets(-ones),
            "nan": Targets(ones, returns=ones * np.nan),
            "outcomes": Targets(ones, outcome_returns=ones),
        }[self.options.fault]
