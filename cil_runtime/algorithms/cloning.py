"""Behaviour cloning: the baseline, which imitates the oracle and never reads a score."""

from cil_runtime.algorithms.base import Algorithm, Groups, Targets


class Cloning(Algorithm):
    """It keeps every row, so the expert's labels at all the outcomes are cloned too."""

    reads_scores = False

    def targets(self, groups: Groups) -> Targets:
        return Targets(weight=groups.is_oracle.astype(float))
