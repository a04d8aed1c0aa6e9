"""The network with memory. It is a plug-in like any other, under the name `gru`."""

from cil_runtime.model.gru.network import ActorCritic

__all__ = ["ActorCritic"]
