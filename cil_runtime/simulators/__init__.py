"""Simulators behind one protocol, and the registry that finds them by name."""
