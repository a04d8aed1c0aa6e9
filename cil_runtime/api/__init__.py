"""The resources, and the messages that pass between the operator and its workloads."""
