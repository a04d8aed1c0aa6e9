"""The Kubernetes operator for CILDataset and CILTrainingRun."""
