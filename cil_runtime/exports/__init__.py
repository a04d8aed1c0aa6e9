"""Policies and datasets in the formats of other tools."""
