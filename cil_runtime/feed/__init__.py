"""Turns stored datasets into the weighted batches that a network trains on."""

from cil_runtime.feed.weighted_rows import WeightedRows

__all__ = ["WeightedRows"]
