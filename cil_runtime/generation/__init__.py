"""Turning a dataset's spec into stored shards, on Ray."""
