"""Large tables whose columns mostly hold numbers, read at the speed of pandas."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.limits import MAX_ROWS
from neurosru.tables.cells import MISSING, column_numbers, header_key, readings
from neurosru.tables.rows import open_at_header, skip_to, text_rows
from neurosru.tables.text_table import EXACT_FLOATS, cell_text, header_names, map_distinct, table_of_rows

_MISSING_SPELLINGS = ["", "n/a", "NA", "NaN", "nan"]
"""Those that programs write. With any other, `parse_numbers` gets the column as text, which is slower."""

_MAYBE_THOUSANDS = r"[^,]*|[+-]?[1-9]\d{0,2}(,\d{3})+|.*\..*"


@dataclass(frozen=True)
class Table:
    """Cells, and the file or frame that messages name. A named index, such as ``line``, locates a row."""

    source: str
    cells: pd.DataFrame

    def where(self, row: int) -> str:
        index = self.cells.index
        return f"{self.source}, {index.name} {index[row]}" if index.name else self.source


def too_many_rows(source: str | Path) -> InputError:
    return InputError(
        f"{source} has too many rows; the limits are {MAX_ROWS:,} for scans times tracts times nodes. "
        "Keep only the tracts that the study needs."
    )


def read_number_table(
    path: Path, keys: Collection[str] = (), labels: Collection[str] = (), delimiter: str | None = None
) -> Table:
    """`read_table` for a text file, with the columns of plain numbers parsed, but for those among ``labels``.

    Text is not yet stripped, and an empty cell may be NaN.
    """
    with open_at_header(path, keys) as (file, found, start):
        delimiter = delimiter or found
        names = header_names(next(text_rows(path, file, delimiter, start))[1])
        if (lines := _lines_left(file)) > MAX_ROWS:
            raise too_many_rows(path)
        label_keys = set(map(header_key, labels))
        text = {column: name for column, name in enumerate(names) if header_key(name) in label_keys}
        skip_to(file, start + 1)
        cells = _parsed(file, delimiter, len(names), text)
        named = [name.lower() for name in names if name]
        if cells is not None and len(cells) == lines and len(set(named)) == len(named):
            cells.index = pd.RangeIndex(start + 1, start + 1 + lines, name="line")
            filler = _filler_rows(cells, text)
            if text or not filler.any():
                cells = (cells[~filler] if filler.any() else cells).set_axis(names, axis=1)
                return Table(str(path), cells.drop(columns="", errors="ignore"))
        # Only the strict reader can name the fault in a long row, an open quote or a repeated name, and tell
        # an empty line from an unlabelled row of missing values.
        skip_to(file, start)
        return Table(str(path), table_of_rows(path, text_rows(path, file, delimiter, start)))


def _lines_left(file: TextIO) -> int:
    """Counted only until they pass the limit."""
    lines, last = 0, "\n"
    while lines <= MAX_ROWS and (block := file.read(2**20)):
        lines, last = lines + block.count("\n"), block[-1]
    return lines + (last != "\n")


def _parsed(file: TextIO, delimiter: str, width: int, text: Collection[int]) -> pd.DataFrame | None:
    """A row for each line that is left, under numbered columns; None if pandas finds them irregular."""
    missing = {column: [""] if column in text else _MISSING_SPELLINGS for column in range(width)}
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        try:
            return pd.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(text, "category") or None,
                keep_default_na=False,
                na_values=missing if text else _MISSING_SPELLINGS,
                skip_blank_lines=False,
                skipinitialspace=True,
                **EXACT_FLOATS,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            return None


def _filler_rows(cells: pd.DataFrame, label_names: dict[int, str]) -> np.ndarray:
    """Which rows are empty, a comment or the header again."""
    filler = cells.iloc[:, -1].isna().to_numpy(copy=True)
    if filler.any():
        filler &= cells.iloc[:, 1:].isna().to_numpy().all(axis=1)
    first = map_distinct(cells[0][filler], lambda cell: cell_text(cell)[:1])
    filler[filler] = (first == "") | (first == "#")
    if label_names:
        filler |= np.all([cells[column] == name for column, name in label_names.items()], axis=0)
    return filler


def parse_numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column's floats, NaN where it has none, and which of its cells are neither a number nor missing."""
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool)
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype=object).astype(str)
    pointed = text.str.replace(",", ".")
    plain = pd.to_numeric(pointed, errors="coerce").notna().to_numpy()
    values = pointed.where(plain, "nan").to_numpy(object).astype(float)
    stray = np.zeros(len(text), bool)
    for position in np.flatnonzero(~plain):
        cell = cell_text(text[position])
        found = readings(cell.replace(",", ".")) if "%" not in cell else {}
        values[position] = min(found.values(), key=abs, default=np.nan)
        stray[position] = not found and cell.lower() not in MISSING
    if (commas := (pointed != text).to_numpy()).any() and text.str.fullmatch(_MAYBE_THOUSANDS).all():
        values[commas] = text[commas].map(column_numbers(text))
        stray[commas] = np.isnan(values[commas])
    return np.append(values, np.nan)[codes], np.append(stray, False)[codes]


def not_a_number(where: str, what: str, cell: object) -> InputError:
    return InputError(
        f"{where}: {what} is {cell_text(cell)!r}, which is not a plain number. Correct it, or write n/a."
    )


def number_block(table: Table, columns: list[str]) -> np.ndarray:
    """These columns as ``(rows, columns)`` floats, NaN where missing."""
    block = table.cells[columns].to_numpy()
    values, stray = parse_numbers(pd.Series(block.ravel()))
    if stray.any():
        row, column = divmod(int(stray.argmax()), len(columns))
        raise not_a_number(table.where(row), columns[column], block[row, column])
    return values.reshape(block.shape)
