"""The workload that spreads a dataset's scenes over Ray workers and commits their shards."""
