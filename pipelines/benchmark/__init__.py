"""Time and memory of each feature beside its peer, for reports/benchmark.md."""
