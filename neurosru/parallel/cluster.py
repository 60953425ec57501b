"""Workers behind a Dask scheduler."""

import logging
import pickle
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from neurosru.errors import InputError
from neurosru.parallel.cache import source_hash
from neurosru.parallel.local import Finished, Tasks, in_worker

logger = logging.getLogger(__name__)

_CONNECT_S = 10
_LOOK_EVERY_S = 2
_REMIND_EVERY_S = 600
_SAME_EVERYWHERE = "Install the same neurosru wherever the workers start, and restart them."


@dataclass(frozen=True)
class _Sealed:
    """A task that runs when it is unpickled. The scheduler sees only bytes, and so needs no neurosru."""

    index: int
    task: Callable[[], Any]

    def __reduce__(self) -> tuple:
        return _with_same_code, (source_hash(), self.index, self.task)


def _with_same_code(expected: str, index: int, task: Callable[[], Any]) -> tuple[int, Any]:
    if source_hash() != expected:
        raise InputError(f"A Dask worker has another version of neurosru. {_SAME_EVERYWHERE}")
    return in_worker(index, task)


def on_cluster(tasks: Tasks, address: str) -> Finished:
    """Yield ``(index, result)`` as the tasks finish. None runs in this process."""
    try:
        from distributed import Client, KilledWorker
        from distributed.protocol.pickle import dumps
    except ImportError:
        raise InputError("`scheduler` needs Dask. Install neurosru with its [cluster] extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one or drop `scheduler`."
        ) from None
    with client:
        finished: SimpleQueue = SimpleQueue()
        # Workers of a queue may join later, so every task is handed over at once.
        futures = [client.submit(pickle.loads, dumps(_Sealed(*item)), pure=False) for item in tasks.items()]
        for future in futures:
            future.add_done_callback(finished.put)
        try:
            for _ in futures:
                yield _next_finished(finished, client).result()
        except ImportError as error:
            raise InputError(f"A Dask worker cannot import its task ({error}). {_SAME_EVERYWHERE}") from None
        except KilledWorker:
            raise ChildProcessError("One task ended several Dask workers, which may lack memory") from None
        except CancelledError:
            raise ConnectionError(f"The Dask scheduler at {address} has gone") from None


def _next_finished(finished: SimpleQueue, client: Any) -> Any:
    """Wait for a task, and say so whenever there is no worker to run it."""
    remind_at = 0.0
    while True:
        try:
            return finished.get(timeout=_LOOK_EVERY_S)
        except Empty:
            if client.status != "running":
                raise CancelledError from None
            if time.monotonic() >= remind_at and not client.nthreads():
                logger.warning("The Dask scheduler has no workers. Waiting for one; finished work is kept.")
                remind_at = time.monotonic() + _REMIND_EVERY_S
