"""Meta-World's 50 manipulation tasks. Importing this package starts no physics."""

from cil_runtime.simulators.metaworld.simulator import MetaWorld

__all__ = ["MetaWorld"]
