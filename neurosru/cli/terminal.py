"""The terminal: progress and messages on stderr, results on stdout."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import TYPE_CHECKING, cast

from rich import box, progress
from rich.console import Console
from rich.table import Table

from neurosru.study.flags import with_flags

if TYPE_CHECKING:
    import pandas as pd

    from neurosru.parallel import Progress

# Users' labels may hold brackets and colons, which Rich would otherwise interpret.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_LOG_EVERY_S = 10


def say(lines: Iterable[str], console: Console = out) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say([with_flags(record.getMessage())], err)


def set_up() -> None:
    """Show the package's log, and let no label that the terminal cannot encode stop the summary."""
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    logger = logging.getLogger("neurosru")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Handler()]


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on a terminal; in a log file, a line now and then."""
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    last_line = time.monotonic()
    with progress.Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)

        def update(label: str, done: int, total: int) -> None:
            nonlocal last_line
            if label != bar.tasks[0].description:
                bar.reset(task, description=label, total=total, completed=done)
            bar.update(task, total=total, completed=done)
            if not err.is_terminal and time.monotonic() - last_line > _LOG_EVERY_S:
                last_line = time.monotonic()
                say([f"{label}: {done:,} of {total:,}" if total > 1 else label], err)

        yield update


def show_table(frame: "pd.DataFrame") -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in frame:
        table.add_column(str(heading), overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(str, row))
    out.print(table)
