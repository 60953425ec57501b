"""Whatever the user points at (a frame, a file, a pattern or a folder) gathered into one long table."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from neurosru.errors import InputError
from neurosru.limits import MAX_ROWS
from neurosru.tables.columns import UNNAMED_MEASURE, measure_in
from neurosru.tables.layouts import TRACULA_NAME, Fields, from_matrix, from_wide, with_fields
from neurosru.tables.long_table import KEY_HEADERS, key_columns
from neurosru.tables.number_table import Table, read_number_table, too_many_rows
from neurosru.tables.rows import (
    NoHeaderError,
    is_workbook,
    several_sheets,
    workbook_rows,
)
from neurosru.tables.text_table import FRAME_SOURCE, plain_frame, table_of_rows
from neurosru.text import listing

_PLACEHOLDER = re.compile(r"(\{(?:subject|session|tract|measure)\}|\*)")
_HEADER_KEYS = (*KEY_HEADERS["node"], *KEY_HEADERS["subject"])
_LABEL_HEADERS = (*KEY_HEADERS["subject"], *KEY_HEADERS["session"], *KEY_HEADERS["tract"])
_UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|foglio|blad|data)\s*\d*", re.IGNORECASE)


def read_source(source: str | Path | pd.DataFrame) -> tuple[Table, list[Path]]:
    """The long table, and the files that were read."""
    if isinstance(source, pd.DataFrame):
        return _long(Table(FRAME_SOURCE, plain_frame(source)), {}, UNNAMED_MEASURE), []
    path = Path(source)
    files = _files(path)
    # A folder may say which measure its files hold, but not one that merely lies above the study.
    tail = path.parts[next((k for k, part in enumerate(path.parts) if _PLACEHOLDER.search(part)), -1) :]
    measure = measure_in(" ".join(tail)) or UNNAMED_MEASURE
    tables, rows = [], 0
    nodes: dict[int, list[str]] = {}
    for file, fields in files.items():
        for table in _file_tables(file, fields, fields.get("measure", measure).lower(), nodes):
            tables.append(table)
            if (rows := rows + len(table.cells)) > MAX_ROWS:
                raise too_many_rows(path)
    if len(nodes) > 1:
        sets = "; but ".join(f"{count} rows for {listing(subjects)}" for count, subjects in nodes.items())
        raise InputError(f"{path}: the files have {sets}. Measure every subject at the same number of nodes.")
    return tables[0] if len(tables) == 1 else _joined(str(path), tables), list(files)


def _files(path: Path) -> dict[Path, Fields]:
    """The files that ``path`` stands for, each with what its name says."""
    if path.is_dir():
        found = sorted([*path.glob("*.txt"), *path.glob("stats/*.txt")])
        if not (found := [file for file in found if TRACULA_NAME.fullmatch(file.name)]):
            raise InputError(
                f"{path} is a folder without TRACULA's group tables, such as lh.cst.avg16_syn_bbr.FA.txt. "
                "Name the table itself or, for one file a subject, put {subject} in the path."
            )
        return {file: {} for file in found}
    if path.exists() or not _PLACEHOLDER.search(str(path)):
        return {path: {}}
    wildcard = expression = ""
    for position, part in enumerate(_PLACEHOLDER.split(path.as_posix())):
        name = part.strip("{}")
        if position % 2 == 0:
            wildcard, expression = wildcard + glob.escape(part), expression + re.escape(part)
        elif part == "*":
            wildcard, expression = wildcard + "*", expression + "[^/]*"
        else:
            wildcard += "*"
            expression += f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>[^/]+?)"
    candidates = sorted(map(Path, glob.glob(wildcard)))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    files = {
        file: match.groupdict()
        for file in candidates
        if (match := re.fullmatch(expression, file.as_posix())) and file.is_file()
    }
    if not files:
        raise InputError(f"No file matches {path}. Check the path.")
    # TRACULA keeps logs and coordinates beside its tables.
    return {file: fields for file, fields in files.items() if TRACULA_NAME.fullmatch(file.name)} or files


def _file_tables(path: Path, fields: Fields, measure: str, nodes: dict[int, list[str]]) -> Iterator[Table]:
    """One file as long tables. ``nodes`` collects, by their number of rows, files that number no nodes."""
    if tracula := TRACULA_NAME.fullmatch(path.name):
        table = read_number_table(path, delimiter=" ")
        yield from_matrix(table, "subject", {"tract": tracula["tract"]}, tracula["measure"].lower())
    elif is_workbook(path):
        yield from _sheet_tables(path, fields, measure)
    else:
        try:
            yield _long(read_number_table(path, _HEADER_KEYS, _LABEL_HEADERS), fields, measure)
        except NoHeaderError as error:
            if "subject" not in fields:
                raise InputError(f"{error} For one file a subject, put {{subject}} in the path.") from None
            table = read_number_table(path)
            nodes.setdefault(len(table.cells), []).append(fields["subject"])
            yield from_matrix(table, "tract", fields, measure)


def _sheet_tables(path: Path, fields: Fields, measure: str) -> Iterator[Table]:
    """A workbook holds one long table, or wide ones whose sheets are named for their measures."""
    sheets = {title: table_of_rows(path, rows) for title, rows in workbook_rows(path, _HEADER_KEYS).items()}
    if len(sheets) > 1 and any("node" in key_columns(cells) for cells in sheets.values()):
        raise several_sheets(path, sheets)
    for title, cells in sheets.items():
        source = f"{path}, sheet {title!r}" if len(sheets) > 1 else str(path)
        yield _long(
            Table(source, cells), fields, measure if _UNNAMED_SHEET.fullmatch(title) else title.lower()
        )


def _long(table: Table, fields: Fields, measure: str) -> Table:
    table = with_fields(table, fields)
    keys = key_columns(table.cells)
    return table if "node" in keys or "tract" in keys or "subject" not in keys else from_wide(table, measure)


def _joined(source: str, tables: list[Table]) -> Table:
    """Long tables of other scans, tracts or measures, as one."""
    frames = []
    for table in tables:
        keys = key_columns(table.cells)
        if lacking := [key for key in ("subject", "tract", "node") if key not in keys]:
            raise InputError(
                f"{table.source} has no {lacking[0]} column; it has {listing(table.cells.columns, 30)}. "
                "Add one, or mark the part of the path that gives it, as with {subject} or {tract}."
            )
        names = {header: header.lower() for header in table.cells} | {h: key for key, h in keys.items()}
        frames.append(table.cells.rename(columns=names))
    cells = pd.concat(frames, ignore_index=True)
    if len({tuple(frame.columns) for frame in frames}) > 1:
        nodes = cells.groupby(list(key_columns(cells)), sort=False, dropna=False, observed=True)
        if nodes.count().max(axis=None) <= 1:  # otherwise a node is given twice, which is refused later
            cells = nodes.first().reset_index()
    return Table(source, cells)
