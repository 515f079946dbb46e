"""A workload's rates and sizes, from a database or from a sample of its changes."""
