"""The node-classification benchmarks: datasets, protocol and methods."""
