"""Sharing out independent tasks among threads, processes or a Dask cluster."""

from neurosru.parallel.executor import Executor, Progress
from neurosru.parallel.local import allocated_cpus, one_thread

__all__ = ["Executor", "Progress", "allocated_cpus", "one_thread"]
