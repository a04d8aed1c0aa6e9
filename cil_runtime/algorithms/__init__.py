"""The learning rules: what the actor imitates, and what the critic predicts. Imports no torch.

Each rule is one file. `counterfactual` is the default, and `cloning` its baseline.
"""

from cil_runtime.algorithms.base import Algorithm, Groups, Targets
from cil_runtime.algorithms.registry import create_algorithm, load_algorithm
from cil_runtime.algorithms.returns import lambda_returns, returns_after
from cil_runtime.algorithms.selection import select_balanced
from cil_runtime.datasets.scene import CandidateType

__all__ = [
    "Algorithm",
    "CandidateType",
    "Groups",
    "Targets",
    "create_algorithm",
    "lambda_returns",
    "load_algorithm",
    "returns_after",
    "select_balanced",
]
