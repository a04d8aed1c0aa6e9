"""Gymnasium's environments. Importing this package starts no physics."""

from cil_runtime.simulators.gymnasium.catalogue import GymnasiumOptions
from cil_runtime.simulators.gymnasium.simulator import Gymnasium

__all__ = ["Gymnasium", "GymnasiumOptions"]
