"""Runs resources on this machine, with the same workloads that a cluster runs."""
