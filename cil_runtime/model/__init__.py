"""Networks behind one protocol, the policy that plays one, and all that a plug-in imports."""

from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.model.config import ModelConfig, Normalisation
from cil_runtime.model.plugins import build_network
from cil_runtime.model.policy import Policy, PolicyManifest
from cil_runtime.model.protocol import Encoder, Network, State
from cil_runtime.model.store import load_policy, save_policy
from cil_runtime.model.triton import keep_llvms_apart
from cil_runtime.model.warm_start import warm_start

keep_llvms_apart()

__all__ = [
    "ActionBatch",
    "Batch",
    "Encoder",
    "ModelConfig",
    "Network",
    "Normalisation",
    "ObservationBatch",
    "Policy",
    "PolicyManifest",
    "State",
    "SumAndCount",
    "build_network",
    "load_policy",
    "save_policy",
    "warm_start",
]
