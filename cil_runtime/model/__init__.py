"""The actor-critic network, and the policy that carries it from a run to a simulator."""

from cil_runtime.model.config import ModelConfig, Normalisation
from cil_runtime.model.network import ActorCritic
from cil_runtime.model.policy import Policy, PolicyManifest
from cil_runtime.model.store import load_policy, save_policy
from cil_runtime.model.warm_start import warm_start

__all__ = [
    "ActorCritic",
    "ModelConfig",
    "Normalisation",
    "Policy",
    "PolicyManifest",
    "load_policy",
    "save_policy",
    "warm_start",
]
