"""The weights and inputs of each workload."""
