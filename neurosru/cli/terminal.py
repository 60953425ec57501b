"""What the commands print: progress and messages on stderr, results on stdout."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import cast

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table

from neurosru.parallel import Progress
from neurosru.report.cautions import cautions
from neurosru.report.findings import findings
from neurosru.report.wording import format_p
from neurosru.results.folder import Results
from neurosru.text import listing

# Users' labels may hold brackets and colons, which Rich would otherwise interpret.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

_LOG_EVERY_S = 10
_HEADINGS = {"spdsru": "Any difference", "spdsru_mean": "Mean tensors", "cramer": "Cramér"}


def say(lines: Iterable[str], console: Console = out) -> None:
    for line in lines:
        console.print(line, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say([record.getMessage()], err)


def set_up() -> None:
    """Show the package's log, and let no label that the terminal cannot encode stop the summary."""
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    logger = logging.getLogger("neurosru")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Handler()]


@contextmanager
def progress_bar() -> Iterator[Progress]:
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
                say([f"{label}: {done} of {total}"], err)

        yield update


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    out.print(table)


def show_results(results: Results, folder: Path) -> None:
    table = results.results
    tests = [test for test in _HEADINGS if test in set(table["test"])]
    rows = [
        [tract, f"{own['n_a'].iloc[0]}+{own['n_b'].iloc[0]}"]
        + [f"{format_p(row.p)} ({format_p(row.p_fwer)})" for row in own.itertuples()]
        for tract, own in table.groupby("tract", sort=False)
    ]
    show_table(["Tract", "n", *(_HEADINGS[test] for test in tests)], rows)
    least = format_p(table["p_min"].min())
    say([f"Each cell is p (p corrected over the tracts). The smallest attainable p is {least}.", ""])
    say(findings(results))
    if remarks := [*cautions(results), *results.run["notes"]]:
        say(["", *(f"Note: {remark}" for remark in remarks)])
    say(["", f"Report: {folder.resolve() / 'report.html'}"])


def show_extraction(qc: pd.DataFrame, notes: Iterable[str], folder: Path) -> None:
    rows = [
        (tract, own["included"].sum(), listing(own["subject"][~own["included"]]) or "none")
        for tract, own in qc.groupby("tract", sort=False)
    ]
    show_table(["Tract", "Subjects", "Left out"], rows)
    say(f"Note: {note}" for note in notes)
    say([f"Tensors: {folder / 'tensors.tsv'}", f"Quality control: {folder / 'qc.tsv'}"])
