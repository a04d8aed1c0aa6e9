"""Sends a run's curves to MLflow and to Weights & Biases while it trains."""
