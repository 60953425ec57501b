"""Power and false positives, beside the usual tests: ``python -m pipelines.evidence``."""
