"""What a workload and its supervisor tell each other: the job, and the report with its metrics."""
