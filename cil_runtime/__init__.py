"""Counterfactual robot learning: datasets, training and the `cil` command."""

__version__ = "0.2.0"
