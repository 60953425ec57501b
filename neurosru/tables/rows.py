"""The rows of a delimited text file or an Excel workbook, from its header on."""

import csv
import datetime
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from neurosru.errors import InputError
from neurosru.tables.cells import header_key, is_number

Row = tuple[int, list[str]]
"""A line number, counted from 1, and that line's cells."""

DELIMITERS = "\t,;| "
HEADER_SEARCH_ROWS = 100
UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".mat", ".gz", ".zip")


def read_rows(path: Path, keys: Collection[str]) -> Iterator[Row]:
    """Yield the header and every row under it.

    Parameters
    ----------
    keys : collection of str
        Column names, of which the header holds at least one. They tell the header from a title above it,
        and the delimiter from punctuation. With none, the header is the first row that is not empty.
    """
    suffix = path.suffix.lower()
    if suffix in UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as .xlsx, .csv or .tsv.")
    try:
        yield from (_workbook_rows if suffix in (".xlsx", ".xlsm") else _text_rows)(path, keys)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte 0x{error.object[error.start]:02x} cannot be decoded). "
            'Save it as "CSV UTF-8" or as .xlsx.'
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None


def _find_header(rows: Iterable[Row], keys: Collection[str]) -> tuple[int, int] | None:
    """The number of names in the likeliest header, and its line."""
    wanted = {header_key(key) for key in keys}
    best = None
    for line, cells in islice(rows, HEADER_SEARCH_ROWS):
        names = [cell for cell in cells if cell.strip()]
        if names and not wanted:
            return len(names), line
        if wanted.intersection(map(header_key, names)):
            count = sum(not is_number(name) for name in names)
            if best is None or count > best[0]:
                best = count, line
    return best


def _no_header(path: Path, keys: Collection[str], rows: Iterable[Row]) -> InputError:
    first = next((cells for _, cells in rows if any(cell.strip() for cell in cells)), None)
    if first is None:
        return InputError(f"{path} is empty. It needs a header and at least one row.")
    return InputError(
        f"{path} has no column named {' or '.join(islice(keys, 3))}; it begins {', '.join(first)[:120]!r}. "
        "Give it such a header, with commas, tabs or semicolons between the columns."
    )


def _split(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _text_rows(path: Path, keys: Collection[str]) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        delimiter, start = _layout(path, file, keys)
        file.seek(0)
        reader = _split(islice(file, start - 1, None), delimiter, strict=True)
        line = start
        try:
            for cells in reader:
                yield line, cells
                line = start + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: a quotation mark is not closed, or text follows it ({error}). "
                "Remove it, or put the whole cell in quotation marks."
            ) from None


def _layout(path: Path, file: TextIO, keys: Collection[str]) -> tuple[str, int]:
    """The delimiter and the header's line."""
    head = [file.readline(csv.field_size_limit()) for _ in range(HEADER_SEARCH_ROWS)]

    def rows(delimiter: str) -> Iterator[Row]:
        for line, text in enumerate(head, 1):
            # A space splits any sentence, so a comment must not pass for a header.
            if not (delimiter == " " and text.lstrip().startswith("#")):
                yield line, next(_split([text], delimiter, strict=False), [])

    found = {mark: header for mark in DELIMITERS if (header := _find_header(rows(mark), keys))}
    if not found:
        raise _no_header(path, keys, rows("\t"))
    if " " in found and len(found) > 1:
        others = [header for mark, header in found.items() if mark != " "]
        if max(others)[0] > 1 or found[" "][1] <= max(others)[1]:
            del found[" "]
    delimiter = max(found, key=lambda mark: found[mark][0])
    return delimiter, found[delimiter][1]


def _workbook_rows(path: Path, keys: Collection[str]) -> Iterator[Row]:
    import openpyxl

    with path.open("rb") as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, not values
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                found = [
                    (sheet, header) for sheet in sheets if (header := _find_header(_sheet_rows(sheet), keys))
                ]
            if not found:
                raise _no_header(path, keys, _sheet_rows(sheets[0]))
            # A sheet that describes the columns names them one to a row.
            found = [entry for entry in found if _is_table(*entry)] or found
            if len(found) > 1:
                raise InputError(
                    f"{path} has a table on each of the sheets {', '.join(repr(s.title) for s, _ in found)}. "
                    "Save the one to use as a file of its own."
                )
            sheet, (_, start) = found[0]
            width = None
            for line, cells in islice(_sheet_rows(sheet), start - 1, None):
                width = width or len(cells)  # remarks beside a sheet's table cannot shift its cells
                yield line, cells[:width]
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
            raise InputError(
                f"{path} is not a readable Excel workbook ({error}). Save it again as .xlsx or .csv."
            ) from None


def _is_table(sheet: Any, header: tuple[int, int]) -> bool:
    """Whether nothing as wide as the header stands above it."""
    count, start = header
    return all(sum(map(bool, cells)) < count for _, cells in islice(_sheet_rows(sheet), start - 1))


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong extent, which would cut the table short
    for line, cells in enumerate(sheet.iter_rows(), 1):
        yield line, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    """A cell as text, at full precision, with the leading zeros that its format shows."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return str(value)
