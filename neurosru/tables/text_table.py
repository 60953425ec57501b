"""Tables of text cells: read as people save them, written so that they read back the same."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.files import write_text
from neurosru.tables.cells import tidy
from neurosru.tables.rows import read_rows

CHUNK_ROWS = 20_000
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def read_table(path: Path, keys: Collection[str] = ()) -> pd.DataFrame:
    """Read a .csv, .tsv, .txt or .xlsx table as stripped text, indexed by line number.

    Empty rows and unnamed columns are dropped. No cell is retyped: ``007`` and ``n/a`` stay as they are.

    Parameters
    ----------
    keys : collection of str
        Column names, of which the header holds at least one; needed to skip a title above the header.
    """
    return pd.concat(read_chunks(path, keys)).map(cell_text).astype(object)


def cell_text(cell: str) -> str:
    """A raw cell, stripped and without the apostrophe that `write_table` puts before a formula."""
    cell = tidy(cell)
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_chunks(path: Path, keys: Collection[str] = ()) -> Iterator[pd.DataFrame]:
    """`read_table` in pieces of bounded size, at least one, with raw cells: see `cell_text`."""
    rows = read_rows(Path(path), keys)
    _, header = next(rows)
    names = [cell_text(name) for name in header]
    width = max(column for column, name in enumerate(names, 1) if name or column == 1)
    lines: list[int] = []
    body: list[list[str]] = []
    for line, cells in rows:
        if len(cells) != width or cells[0] == header[0] or not cells[-1].strip():
            filled = [cell for cell in map(tidy, cells) if cell]
            comment = width > 1 and len(filled) == 1 and filled[0].startswith("#")
            if not filled or comment or [cell_text(cell) for cell in cells] == names:
                continue
            if len(cells) > len(header) and any(map(tidy, cells[width:])):
                raise InputError(
                    f"{path}, line {line}: {cells[width:]} lies beyond the header's {width} columns. "
                    "Name every column, and put quotation marks around cells that hold the delimiter."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        lines.append(line)
        body.append(cells)
        if len(body) == CHUNK_ROWS:
            yield _frame(path, names[:width], lines, body)
            lines, body = [], []
    yield _frame(path, names[:width], lines, body)


def _frame(path: Path, names: list[str], lines: list[int], body: list[list[str]]) -> pd.DataFrame:
    cells = np.array(body, dtype=object).reshape(len(body), len(names))
    columns: dict[str, int] = {}
    for column, name in enumerate(names):
        first = columns.setdefault(name.lower(), column)
        if name and first != column and (cells[:, first] != cells[:, column]).any():
            raise InputError(
                f"{path}: columns {first + 1} and {column + 1} are both named {name!r}. Rename one of them."
            )
    kept = [column for name, column in columns.items() if name]
    index = pd.Index(lines, dtype=int, name="line")
    return pd.DataFrame(cells[:, kept], index=index, columns=[names[c] for c in kept], dtype=object)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write a TSV file atomically: floats that round-trip, ``n/a`` for missing, ``true`` and ``false``.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes.
    """
    rows = chain([frame.columns], frame.itertuples(index=False, name=None))
    write_text(Path(path), "".join("\t".join(map(_written, row)) + "\n" for row in rows))


def _written(value: object) -> str:
    if isinstance(value, float):
        return "n/a" if value != value else repr(float(value))
    if isinstance(value, str):
        text = f"'{value}" if _FORMULA.match(value) else value
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return "n/a" if pd.isna(value) else str(value)
