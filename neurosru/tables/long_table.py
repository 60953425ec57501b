"""Parsing a table with one row per subject, tract and node into compact arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import MISSING, label_key, readings
from neurosru.tables.rebuilding import TENSOR, Columns, value_columns
from neurosru.tables.subjects import SESSION_HEADERS, SUBJECT_HEADERS, bare_id, find_column, scan_id
from neurosru.tables.text_table import cell_text, read_chunks
from neurosru.text import listing

TRACT_HEADERS = ("tract", "tractID", "tract_name", "bundle")
NODE_HEADERS = ("node", "nodeID")
MAX_BYTES = 600_000_000
MAX_ROWS = 4_000_000


@dataclass(frozen=True)
class LongTable:
    """Each array has one entry a row. ``scan`` and ``tract`` index ``scans`` and ``tracts``."""

    path: Path
    scans: list[str]
    tracts: list[str]
    scan: np.ndarray
    tract: np.ndarray
    node: np.ndarray
    line: np.ndarray
    values: Columns

    def where(self, row: int) -> str:
        return (
            f"{self.path}, line {self.line[row]}: subject {self.scans[self.scan[row]]}, "
            f"tract {self.tracts[self.tract[row]]}, node {self.node[row]}"
        )


class _Labels:
    """Numbers labels in order of appearance; spellings with one key are one label."""

    def __init__(self, key: Callable[[str], str]) -> None:
        self.key = key
        self.codes: dict[str, int] = {}
        self.names: list[str] = []

    def encode(self, cells: pd.Series) -> np.ndarray:
        inverse, distinct = pd.factorize(cells.to_numpy())
        return np.array([self._code(cell_text(cell)) for cell in distinct], dtype=np.int32)[inverse]

    def _code(self, name: str) -> int:
        code = self.codes.setdefault(self.key(name), len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code


def read_long_table(path: Path, wanted: Sequence[str] | None) -> LongTable:
    """Read the rows of the ``wanted`` tracts, or of all. ``scans`` lists everybody in the file."""
    if path.is_file() and (size := path.stat().st_size) > MAX_BYTES:
        raise _too_large(path, f"{size / 1e6:,.0f} MB")
    keys = None if wanted is None else {label_key(name) for name in wanted}
    people, sessions, tracts = (
        _Labels(bare_id),
        _Labels(lambda name: name.casefold().removeprefix("ses-")),
        _Labels(label_key),
    )
    pieces: list[Columns] = []
    visits = []
    count = 0
    for chunk in read_chunks(path, NODE_HEADERS):
        if (count := count + len(chunk)) > MAX_ROWS:
            raise _too_large(path, f"over {MAX_ROWS:,} rows")
        subject, tract, node, values = _columns(path, list(chunk.columns))
        session = find_column(chunk.columns, SESSION_HEADERS)
        piece = {"person": people.encode(chunk[subject]), "tract": tracts.encode(chunk[tract])}
        for name, labels, header in (("person", people, subject), ("tract", tracts, tract)):
            if "" in labels.codes:
                line = chunk.index[piece[name] == labels.codes[""]][0]
                raise InputError(f"{path}, line {line}: {header} is empty. Fill it in or delete the row.")
        visit = sessions.encode(chunk[session]) if session else 0
        piece["visit"] = piece.pop("person").astype(np.int64) * MAX_ROWS + visit
        visits.append(np.unique(piece["visit"]))
        if keys is not None:
            keep = np.isin(piece["tract"], [tracts.codes.get(key, -1) for key in keys])
            chunk, piece = chunk[keep], {name: column[keep] for name, column in piece.items()}
        piece["line"], piece["node"] = chunk.index.to_numpy(), _nodes(path, chunk[node], chunk[subject])
        pieces.append(piece | {name: _numbers(path, chunk[h], chunk[subject]) for name, h in values.items()})
    if not count:
        raise InputError(f"{path} has a header but no rows. Add one row per subject, tract and node.")
    if unknown := [name for name in wanted or () if label_key(name) not in tracts.codes]:
        raise InputError(
            f"{path} has no tract {listing(map(repr, unknown))}; it has {listing(tracts.names, 80)}. "
            "Correct --tracts."
        )
    columns = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    distinct = np.unique(np.concatenate(visits))
    scans = [people.names[code // MAX_ROWS] for code in distinct]
    if len(scans) > len(people.names):
        scans = list(map(scan_id, scans, (sessions.names[code % MAX_ROWS] for code in distinct)))
    chosen = [code for key, code in tracts.codes.items() if keys is None or key in keys]
    if len(scans) * len(chosen) > MAX_ROWS:
        raise _too_large(path, f"{len(scans):,} subjects and {len(chosen):,} tracts")
    return LongTable(
        path=path,
        scans=scans,
        tracts=[tracts.names[code] for code in chosen],
        scan=np.searchsorted(distinct, columns.pop("visit")),
        tract=np.searchsorted(chosen, columns.pop("tract")),
        node=columns.pop("node"),
        line=columns.pop("line"),
        values=columns,
    )


def _too_large(path: Path, size: str) -> InputError:
    return InputError(
        f"{path} has {size}; the limits are {MAX_BYTES // 10**6} MB and {MAX_ROWS:,} rows. "
        "Keep only the tracts and columns that the study needs."
    )


def _columns(path: Path, headers: list[str]) -> tuple[str, str, str, dict[str, str]]:
    subject, tract, node = (find_column(headers, n) for n in (SUBJECT_HEADERS, TRACT_HEADERS, NODE_HEADERS))
    values = value_columns(headers)
    if subject and tract and node and values:
        return subject, tract, node, values
    needs = {
        "a subject column": subject,
        "a tract column": tract,
        "a node column": node,
        f"the columns {' '.join(TENSOR)}, or ad and rd, or fa and md": values,
    }
    lacking = " and ".join(need for need, found in needs.items() if not found)
    raise InputError(f"{path} needs {lacking}; it has {listing(headers, 30)}. Add or rename them.")


def _numbers(path: Path, cells: pd.Series, subjects: pd.Series) -> np.ndarray:
    """Floats, NaN where missing. No diffusivity has a thousands mark, so a comma is decimal."""
    text = cells.to_numpy()
    try:
        return np.where(text == "", "nan", text).astype(float)
    except ValueError:
        pass
    values = np.empty(len(text))
    for row, cell in enumerate(text):
        try:
            values[row] = float(cell.replace(",", "."))
        except ValueError:
            cell = cell_text(cell)
            found = set(readings(cell.replace(",", ".")).values()) if "%" not in cell else set()
            if not found and cell.lower() not in MISSING:
                raise InputError(
                    f"{path}, line {cells.index[row]}: {cells.name} of subject {subjects.iloc[row]} is "
                    f"{cell!r}, which is not a plain number. Correct it, or write n/a."
                ) from None
            values[row] = min(found, key=abs, default=np.nan)
    return values


def _nodes(path: Path, cells: pd.Series, subjects: pd.Series) -> np.ndarray:
    nodes = _numbers(path, cells, subjects)
    if len(bad := np.flatnonzero(~((nodes == np.rint(nodes)) & (np.abs(nodes) < 2**31)))):
        raise InputError(
            f"{path}, line {cells.index[bad[0]]}: {cells.name} of subject {subjects.iloc[bad[0]]} is "
            f"{cells.iloc[bad[0]]!r}. Number the nodes 0, 1, 2 and so on along the tract."
        )
    return nodes.astype(np.int64)
