"""A quick tabletop on which objects are pushed or carried to their goals."""

from cil_runtime.simulators.toy.table import Toy

__all__ = ["Toy"]
