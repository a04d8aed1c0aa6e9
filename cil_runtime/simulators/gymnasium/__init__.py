"""Gymnasium's environments. Importing this package starts no physics."""

from cil_runtime.simulators.gymnasium.simulator import Gymnasium, GymnasiumOptions

__all__ = ["Gymnasium", "GymnasiumOptions"]
