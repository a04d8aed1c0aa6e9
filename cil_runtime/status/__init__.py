"""How a report becomes a resource's status, the same on a cluster and under `cil run`."""
