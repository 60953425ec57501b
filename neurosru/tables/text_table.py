"""Tables of text cells: read as people save them, written so that they read back the same."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import tidy
from neurosru.tables.rows import Row, read_rows

FRAME_SOURCE = "The data frame"
"""What messages call a table that came from no file."""

EXACT_FLOATS = {} if np.lib.NumpyVersion(pd.__version__) >= "3.1.0" else {"float_precision": "round_trip"}
"""The options of ``read_csv`` that give back a written float to the last bit."""

_PIECE_ROWS = 50_000
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def read_table(source: str | Path | pd.DataFrame, keys: Collection[str] = ()) -> pd.DataFrame:
    """Read a .csv, .tsv, .txt or .xlsx table, or a data frame, as stripped text.

    Empty rows of a file and unnamed columns are dropped. No cell is retyped: ``007`` and ``n/a`` stay as
    they are. The index is a file's line number or a frame's row number.

    Parameters
    ----------
    keys : collection of str
        Column names, of which the header holds at least one; needed to skip a title above the header.
    """
    if not isinstance(source, pd.DataFrame):
        return table_of_rows(Path(source), read_rows(Path(source), keys))
    frame = plain_frame(source)
    cells = np.empty(frame.shape, dtype=object)
    for position, (_, column) in enumerate(frame.items()):
        cells[:, position] = map_distinct(column, cell_text)
    return pd.DataFrame(cells, frame.index, frame.columns, dtype=object)


def plain_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A user's frame with distinct text headers and numbered rows. A named index becomes columns."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    # pandas calls a saved index "Unnamed: 0".
    names = [re.sub(r"^Unnamed: \d+$", "", cell_text(name)) for name in frame.columns]
    kept = _named_columns(FRAME_SOURCE, names, lambda a, b: frame.iloc[:, a].equals(frame.iloc[:, b]))
    plain = frame.iloc[:, kept] if len(kept) < len(names) else frame.copy(deep=False)
    plain.columns, plain.index = [names[column] for column in kept], pd.RangeIndex(len(frame), name="row")
    return plain


def cell_text(cell: object) -> str:
    """A cell as stripped text, without the apostrophe that `table_text` puts before a formula."""
    if isinstance(cell, str):
        text = tidy(cell)
        return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
    if pd.isna(cell) is True:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def map_distinct(cells: pd.Series | np.ndarray, function: Callable[[object], str]) -> np.ndarray:
    """``function`` of each cell, called once for each distinct one, and with None for the missing."""
    codes, distinct = pd.factorize(cells)
    return np.array([*map(function, distinct), function(None)], dtype=object)[codes]


def table_of_rows(path: Path, rows: Iterable[Row]) -> pd.DataFrame:
    """`read_table` from a file's header and the rows under it."""
    rows = iter(rows)
    _, header = next(rows)
    names = header_names(header)
    width = len(names)
    lines: list[int] = []
    body: list[list[str]] = []
    for line, cells in rows:
        if len(cells) != width or cells[0] == header[0] or not cells[-1].strip():
            filled = [cell for cell in map(tidy, cells) if cell]
            comment = width > 1 and len(filled) == 1 and filled[0].startswith("#")
            if not filled or comment or header_names(cells) == names:
                continue
            if len(cells) > len(header) and any(map(tidy, cells[width:])):
                raise InputError(
                    f"{path}, line {line}: {cells[width:]} lies beyond the header's {width} columns. "
                    "Name every column, and put quotation marks around cells that hold the delimiter."
                )
            cells = cells[:width] + [""] * (width - len(cells))
        lines.append(line)
        body.append(cells)
    text = map_distinct(np.array(body, dtype=object).ravel(), cell_text).reshape(len(body), width)
    kept = _named_columns(str(path), names, lambda a, b: np.array_equal(text[:, a], text[:, b]))
    index = pd.Index(lines, dtype=int, name="line")
    return pd.DataFrame(text[:, kept], index, [names[column] for column in kept], dtype=object)


def header_names(header: list[str]) -> list[str]:
    """A header's names, up to the last that is not empty."""
    names = [cell_text(name) for name in header]
    return names[: max(column for column, name in enumerate(names, 1) if name or column == 1)]


def _named_columns(source: str, names: list[str], same: Callable[[int, int], bool]) -> list[int]:
    """The first column of each name. Another of that name must hold the same cells."""
    columns: dict[str, int] = {}
    for column, name in enumerate(names):
        first = columns.setdefault(name.lower(), column)
        if name and first != column and not same(first, column):
            raise InputError(
                f"{source}: columns {first + 1} and {column + 1} are both named {name!r}. Rename one of them."
            )
    return [column for name, column in columns.items() if name]


def read_written(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """Read back what `table_text` wrote. Other columns than ``text_columns`` are numbers or booleans."""
    table = pd.read_csv(
        path,
        sep="\t",
        converters=dict.fromkeys(text_columns, cell_text),
        keep_default_na=False,
        na_values=["n/a"],
        **EXACT_FLOATS,
    )
    return table.rename(columns=cell_text)


def table_text(frame: pd.DataFrame) -> str:
    """A table as TSV: floats that round-trip, ``n/a`` for missing, ``true`` and ``false``.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    return "".join(table_pieces(frame))


def table_pieces(frame: pd.DataFrame) -> Iterator[str]:
    """`table_text` in pieces of bounded size."""
    yield "\t".join(map(_written, frame.columns)) + "\n"
    for start in range(0, len(frame), _PIECE_ROWS):
        columns = [_written_column(column) for _, column in frame.iloc[start : start + _PIECE_ROWS].items()]
        yield "\n".join(map("\t".join, zip(*columns, strict=True))) + "\n"


def _written_column(column: pd.Series) -> np.ndarray:
    if column.dtype != np.float64:
        return map_distinct(column, _written)
    cells = np.array(list(map(repr, column.tolist())), dtype=object)
    cells[column.isna()] = "n/a"
    return cells


def _written(value: object) -> str:
    if isinstance(value, str):
        text = f"'{value}" if _FORMULA.match(value) else value
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return "n/a" if value is None else str(value)
