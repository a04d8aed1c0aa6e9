"""Turns stored datasets into the weighted batches that a network trains on."""
