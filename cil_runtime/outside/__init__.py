"""Plays any policy: a function, a class, another library's model or file, or one of cil's own."""

from cil_runtime.outside.environment import Environment
from cil_runtime.outside.loading import Source, is_outside, own_policy, provide, source_of
from cil_runtime.outside.policy import Memory, OutsidePolicy

__all__ = [
    "Environment",
    "Memory",
    "OutsidePolicy",
    "Source",
    "is_outside",
    "own_policy",
    "provide",
    "source_of",
]
