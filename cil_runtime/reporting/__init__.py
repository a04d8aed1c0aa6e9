"""How a workload tells its progress, and how that becomes logs and metrics."""
