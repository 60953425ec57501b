"""A Dask scheduler and workers that these tests start on the loopback address."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from neurosru import InputError
from neurosru.parallel import Executor, cluster

distributed = pytest.importorskip("distributed")

WITHOUT_NEUROSRU = (
    "import runpy, sys; sys.modules['neurosru'] = None; runpy.run_module('dask', run_name='__main__')"
)
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def dask(*arguments, has_neurosru):
    start = ["-m", "dask"] if has_neurosru else ["-c", WITHOUT_NEUROSRU]
    with subprocess.Popen([sys.executable, *start, *map(str, arguments), *LOOPBACK]) as process:
        try:
            yield process
        finally:
            process.kill()


def worker(address, folder, *, has_neurosru=True):
    options = ["--nthreads", 1, "--no-nanny", "--local-directory", folder]
    return dask("worker", address, *options, has_neurosru=has_neurosru)


def test_tasks_go_to_the_workers_and_every_standstill_is_explained(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(cluster, "_LOOK_EVERY_S", 0.1)
    file = tmp_path / "scheduler.json"
    with (
        ThreadPoolExecutor(1) as background,
        dask("scheduler", "--port", 0, "--scheduler-file", file, has_neurosru=False) as scheduler,
    ):
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        executor = Executor(scheduler=address)

        with worker(address, tmp_path, has_neurosru=False), pytest.raises(InputError, match="cannot import"):
            executor.run("", [os.getpid])

        heard = threading.Event()
        with worker(address, tmp_path) as only:
            assert executor.run("", [os.getpid] * 3) == [only.pid] * 3
            with monkeypatch.context() as patch, pytest.raises(InputError, match="another version"):
                patch.setattr(cluster, "source_hash", lambda: "of another release")
                executor.run("", [os.getpid])
            caplog.clear()
            watched = Executor(scheduler=address, progress=lambda label, done, total: done and heard.set())
            waiting = background.submit(watched.run, "", [lambda: time.sleep(1)] * 600)
            assert heard.wait(180)
        wait_until(lambda: "has no workers" in caplog.text)

        scheduler.kill()
        with pytest.raises(ConnectionError, match="has gone"):
            waiting.result(180)
