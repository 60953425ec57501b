"""The rows of a delimited text file or an Excel workbook, from its header on."""

import csv
import datetime
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from neurosru.errors import InputError
from neurosru.tables.cells import header_key, is_number

Row = tuple[int, list[str]]
"""A line number, counted from 1, and that line's cells."""

DELIMITERS = "\t,;| "
HEADER_SEARCH_ROWS = 100
HEADER_SEARCH_CHARACTERS = 10_000
UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".mat", ".gz", ".zip")


class NoHeaderError(InputError):
    """No row of the file holds any of the column names that were looked for."""


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_rows(path: Path, keys: Collection[str]) -> Iterator[Row]:
    """Yield the header and every row under it.

    Parameters
    ----------
    keys : collection of str
        Column names, of which the header holds at least one. They tell the header from a title above it,
        and the delimiter from punctuation. With none, the header is the first row that is not empty.
    """
    if not is_workbook(path):
        with open_at_header(path, keys) as (file, delimiter, line):
            yield from text_rows(path, file, delimiter, line)
        return
    sheets = workbook_rows(path, keys)
    if len(sheets) > 1:
        raise several_sheets(path, sheets)
    yield from next(iter(sheets.values()))


def several_sheets(path: Path, titles: Iterable[str]) -> InputError:
    return InputError(
        f"{path} has a table on each of the sheets {', '.join(map(repr, titles))}. "
        "Save the one to use as a file of its own."
    )


@contextmanager
def open_at_header(path: Path, keys: Collection[str]) -> Iterator[tuple[TextIO, str, int]]:
    """A text file whose next line is its header, its delimiter, and that line's number."""
    if (suffix := path.suffix.lower()) in UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as .xlsx, .csv or .tsv.")
    with _readable(path), path.open(encoding="utf-8-sig", newline="") as file:
        delimiter, line = _layout(path, file, keys)
        skip_to(file, line)
        yield file, delimiter, line


def skip_to(file: TextIO, line: int) -> None:
    """Make this line, counted from 1, the next to be read."""
    file.seek(0)
    for _ in range(line - 1):
        file.readline()


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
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
        if any(header_key(name) in wanted for name in names if not name[0].isdigit()):
            count = sum(not is_number(name) for name in names)
            if best is None or count > best[0]:
                best = count, line
    return best


def _no_header(path: Path, keys: Collection[str], rows: Iterable[Row]) -> InputError:
    first = next((cells for _, cells in rows if any(cell.strip() for cell in cells)), None)
    if first is None:
        return InputError(f"{path} is empty. It needs a header and at least one row.")
    return NoHeaderError(
        f"{path} has no column named {' or '.join(islice(keys, 3))}; it begins {', '.join(first)[:120]!r}. "
        "Give it such a header, with commas, tabs or semicolons between the columns."
    )


def _split(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def text_rows(path: Path, file: TextIO, delimiter: str, start: int) -> Iterator[Row]:
    """The rows that are left in ``file``, whose next line has the number ``start``."""
    reader = _split(file, delimiter, strict=True)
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
    head: list[str] = []
    while len(head) < HEADER_SEARCH_ROWS and sum(map(len, head)) < HEADER_SEARCH_CHARACTERS:
        head.append(file.readline(csv.field_size_limit()))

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


def workbook_rows(path: Path, keys: Collection[str]) -> dict[str, list[Row]]:
    """`read_rows` for each visible sheet that holds such a table, by the sheet's title."""
    import openpyxl

    with _readable(path), path.open("rb") as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, not values
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                sheets = {sheet.title: list(_sheet_rows(sheet)) for sheet in visible}
        except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
            raise InputError(
                f"{path} is not a readable Excel workbook ({error}). Save it again as .xlsx or .csv."
            ) from None
    headers = {title: header for title, rows in sheets.items() if (header := _find_header(rows, keys))}
    if not headers:
        raise _no_header(path, keys, next(iter(sheets.values()), []))
    # A sheet that describes the columns names them one to a row.
    titles = [title for title, header in headers.items() if _is_table(sheets[title], *header)] or headers
    tables = {}
    for title in titles:
        rows = sheets[title][headers[title][1] - 1 :]
        width = len(rows[0][1])  # remarks beside a sheet's table cannot shift its cells
        tables[title] = [(line, cells[:width]) for line, cells in rows]
    return tables


def _is_table(rows: list[Row], names: int, line: int) -> bool:
    """Whether nothing as wide as the header, which has so many names, stands above its line."""
    return all(sum(map(bool, cells)) < names for _, cells in rows[: line - 1])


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
