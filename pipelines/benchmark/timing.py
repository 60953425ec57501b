"""Measuring a call in this process, a call in a new one, and a command."""

import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from threading import Thread
from typing import TypeVar

import pandas as pd
import psutil

from pipelines.markdown import markdown

WORKERS = 2

_POLL_SECONDS = 0.1
"""Looking at a command's memory more often would take time from it."""

Size = TypeVar("Size")


@dataclass(frozen=True)
class Setting:
    """What every section is given: an empty folder, the ALS data's folder, and whether to stay tiny."""

    scratch: Path
    als: Path
    small: bool

    def size(self, full: Size, tiny: Size) -> Size:
        return tiny if self.small else full

    @property
    def resamples(self) -> int:
        return self.size(10_000, 200)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: int = 0


def timed(work: Callable[[], object], repeats: int = 1) -> Cost:
    """The quickest of some runs. Of two or more, the first serves to warm caches and workers."""
    costs = []
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        work()
        costs.append(Cost(time.perf_counter() - start, time.process_time() - cpu_start))
    return min(costs, key=lambda cost: cost.seconds)


def milliseconds(work: Callable[[], object]) -> float:
    """The quickest of the runs that fit in a third of a second, and at least of two."""
    return 1000 * timed(work, max(round(0.3 / timed(work).seconds), 1)).seconds


def in_new_process(prepare: Callable[[], Callable[[], object]], repeats: int = 1) -> Cost:
    """Of the work that ``prepare`` returns. Preparing counts towards the memory, and not the time."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed_with_peak, prepare, repeats).result()


def _timed_with_peak(prepare: Callable[[], Callable[[], object]], repeats: int) -> Cost:
    cost = timed(prepare(), repeats)
    # getrusage would count the parent's memory too.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Cost(cost.seconds, cost.cpu_seconds, round(int(kilobytes) * 1024 / 1e6))


def python(*arguments: object) -> Cost:
    """Of a new interpreter with these arguments. Memory is summed over it and its workers."""
    start, cpu_start, peaks = time.perf_counter(), _cpu_of_children(), [0]
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)

    def watch(parent: psutil.Process) -> None:
        while process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                peaks.append(
                    sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True)))
                )
            time.sleep(_POLL_SECONDS)

    Thread(target=watch, args=[psutil.Process(process.pid)]).start()
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, _cpu_of_children() - cpu_start, round(max(peaks) / 1e6))


def command(*arguments: object) -> Cost:
    return python("-m", "neurosru", *arguments)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def table(columns: list[str], rows: list[tuple], decimals: int = 2) -> str:
    """Markdown, whose first column names the rows."""
    return markdown(pd.DataFrame(rows, columns=columns).set_index(columns[0]), decimals)
