"""Plans that play scenes frame by frame, for recurrent models. Imports only torch and numpy."""

from cil_runtime.sampling.balance import balance_units
from cil_runtime.sampling.lanes import LanePlan, Span, plan_lanes
from cil_runtime.sampling.samplers import SceneSequentialSampler, UnitBalancedSampler

__all__ = [
    "LanePlan",
    "SceneSequentialSampler",
    "Span",
    "UnitBalancedSampler",
    "balance_units",
    "plan_lanes",
]
