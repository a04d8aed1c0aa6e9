"""Finds where each of a policy's failed episodes was lost, and what would have saved it."""

from cil_runtime.diagnosis.result import Diagnosis
from cil_runtime.diagnosis.run import diagnose

__all__ = ["Diagnosis", "diagnose"]
