"""Counterfactual robot learning: datasets, training and the `cil` command."""

__version__ = "0.3.0"
