"""Sharing out independent tasks with joblib, with progress and a cache that lets a run resume."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from neurosru.errors import InputError
from neurosru.files import Arrays, content_key, file_hash, read_arrays, write_arrays

Progress = Callable[[str, int, int], None]
"""Called with a label, the tasks done and the tasks in all."""

_WAIT_FOR_WORKERS_S = 24 * 3600


@cache
def _code_version() -> str:
    """A hash of the package's source, so that no cached value outlives the code that computed it."""
    return content_key(*map(file_hash, sorted(Path(__file__).parent.rglob("*.py"))))


def _numbered(index: int, task: Callable[[], Arrays]) -> tuple[int, Arrays]:
    # One BLAS thread everywhere keeps the last bits of a result independent of where it ran.
    with threadpool_limits(1):
        return index, task()


@dataclass(frozen=True)
class Executor:
    """Where tasks run, where their results are kept, and who hears of progress.

    Attributes
    ----------
    n_jobs : int
        Local worker processes; -1 means the CPUs allocated to this process.
    scheduler : str, optional
        Address of a Dask scheduler, whose workers then replace the local ones.
    cache : Path, optional
        Folder for finished tasks. Only this process writes to it.
    """

    n_jobs: int = 1
    scheduler: str | None = None
    cache: Path | None = None
    progress: Progress | None = None

    def run(
        self,
        label: str,
        tasks: Sequence[Callable[[], Arrays]],
        keys: Sequence[str] = (),
        *,
        keep: Callable[[Arrays], bool] = lambda _: True,
    ) -> list[Arrays]:
        """Results of picklable ``tasks``, in order.

        ``keys`` holds, per task, a ``content_key`` of all that its result depends on. Without keys
        nothing is cached, and neither is a result that ``keep`` rejects.
        """
        paths = (
            [self.cache / f"{content_key(key, _code_version())}.npz" for key in keys] if self.cache else []
        )
        results = {}
        for index, path in enumerate(paths):
            with suppress(
                FileNotFoundError, BadZipFile, EOFError, ValueError
            ):  # damaged is as good as absent
                results[index] = read_arrays(path)
        waiting = [
            delayed(_numbered)(index, task) for index, task in enumerate(tasks) if index not in results
        ]
        self._report(label, len(results), len(tasks))
        if waiting:
            with self._workers(len(waiting)) as parallel:
                for index, result in parallel(waiting):
                    if paths and keep(result):
                        write_arrays(paths[index], result)
                    results[index] = result
                    self._report(label, len(results), len(tasks))
        return [results[index] for index in range(len(tasks))]

    def _report(self, label: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(label, done, total)

    @contextmanager
    def _workers(self, n_tasks: int) -> Iterator[Parallel]:
        if self.scheduler is None:
            with parallel_config("loky", inner_max_num_threads=1):
                yield Parallel(self.n_jobs if n_tasks > 1 else 1, return_as="generator_unordered")
            return
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask. Install neurosru with its [cluster] extra.") from None
        try:
            client = Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler} ({error}). Start one or drop --scheduler."
            ) from None
        with client, parallel_config("dask", wait_for_workers_timeout=_WAIT_FOR_WORKERS_S):
            # Workers of a queue may join later, so every task is handed to the scheduler at once.
            yield Parallel(-1, return_as="generator_unordered", batch_size=1, pre_dispatch="all")
