"""Workers on this machine. Each function yields ``(index, result)`` as the tasks finish."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

Tasks = Mapping[int, Callable[[], Any]]
Finished = Generator[tuple[int, Any], None, None]


def allocated_cpus() -> int:
    """The CPUs that affinity, a container's quota and SLURM leave to this process."""
    from joblib import cpu_count

    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if slurm.isdecimal() and int(slurm) > 0:
        return min(cpu_count(), int(slurm))
    return int(cpu_count())


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, and only an import can add to them."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Limit BLAS to one thread, which keeps the last bits of a result independent of where it ran."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


def in_worker(index: int, task: Callable[[], Any]) -> tuple[int, Any]:
    """Run a task in a worker process. The limit is never lifted, as other tasks may be running beside it."""
    one_thread()
    return index, task()


def in_turn(tasks: Tasks) -> Finished:
    for index, task in tasks.items():
        with one_thread():
            result = task()
        yield index, result


def in_threads(tasks: Tasks, workers: int) -> Finished:
    with one_thread(), ThreadPoolExecutor(workers, initializer=one_thread) as pool:
        try:
            indices = {pool.submit(task): index for index, task in tasks.items()}
            for future in as_completed(indices):
                yield indices[future], future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def in_processes(tasks: Tasks, workers: int) -> Finished:
    from joblib import Parallel, delayed, parallel_config
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    with parallel_config("loky", inner_max_num_threads=1, initializer=_end_with, initargs=(os.getpid(),)):
        # Without max_nbytes, joblib would pass large arrays through temporary files.
        parallel = Parallel(workers, return_as="generator_unordered", max_nbytes=None)
    try:
        with parallel:
            yield from parallel(delayed(in_worker)(index, task) for index, task in tasks.items())
    except TerminatedWorkerError:
        raise ChildProcessError("A worker was killed. If memory ran out, lower `n_jobs`") from None


def _end_with(parent: int) -> None:
    """Make this worker end when its parent does, even a parent that was killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    # On Windows a launcher stands between the two, and a parent's ID outlives it.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
