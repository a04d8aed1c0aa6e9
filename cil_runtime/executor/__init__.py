"""Runs calls on long-lived workers: processes on this machine, or actors on a Ray cluster."""

from cil_runtime.executor.pool import Call, Executor
from cil_runtime.executor.serving import Step

__all__ = ["Call", "Executor", "Step"]
