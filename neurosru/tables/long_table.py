"""A table with one row per scan, tract and node, parsed into compact arrays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.limits import check_size
from neurosru.tables.cells import is_number, label_key
from neurosru.tables.columns import Columns, is_tensor_related, measure_names
from neurosru.tables.number_table import Table, not_a_number, parse_numbers
from neurosru.tables.subjects import SESSION_HEADERS, SUBJECT_HEADERS, bare_id, find_column, scan_id
from neurosru.tables.text_table import cell_text
from neurosru.text import listing

KEY_HEADERS = {
    "subject": SUBJECT_HEADERS,
    "session": SESSION_HEADERS,
    "tract": ("tract", "tractID", "tract_name", "bundle"),
    "node": ("node", "nodeID"),
}
"""The names of the columns that say what a row is about."""

_ID_WITH_SESSION = re.compile(r"(.+)_ses-([^_]+)")


@dataclass(frozen=True)
class LongTable:
    """Each array has one entry a row of ``given``.

    Attributes
    ----------
    scans : DataFrame
        Everybody in the table, as in `Profiles`.
    scan, tract : ndarray of int
        Positions in ``scans`` and ``tracts``.
    values : dict
        The numeric columns, by the names of their measures.
    ignored : list of str
        The headers of the columns that hold no measure.
    """

    given: Table
    scans: pd.DataFrame
    tracts: list[str]
    scan: np.ndarray
    tract: np.ndarray
    node: np.ndarray
    values: Columns
    ignored: list[str]

    def where(self, row: int) -> str:
        return (
            f"{self.given.where(row)}: subject {self.scans.index[self.scan[row]]}, "
            f"tract {self.tracts[self.tract[row]]}, node {self.node[row]}"
        )


def key_columns(cells: pd.DataFrame) -> dict[str, str]:
    """The header of each of the subject, session, tract and node columns that ``cells`` has."""
    headers = cells.columns.tolist()
    return {key: header for key, names in KEY_HEADERS.items() if (header := find_column(headers, names))}


def parse_long_table(table: Table, wanted: Sequence[str] | None) -> LongTable:
    """Parse the rows of the ``wanted`` tracts, or of all."""
    keys = key_columns(table.cells)
    if lacking := [f"a {key} column" for key in ("subject", "tract", "node") if key not in keys]:
        raise InputError(
            f"{table.source} needs {' and '.join(lacking)}; it has {listing(table.cells.columns, 30)}. "
            "Add or rename them or, for one file a subject, put {subject} in the path."
        )
    if table.cells.empty:
        raise InputError(f"{table.source} has a header but no rows. Add one row per subject, tract and node.")
    scan, scans = _scans(table, keys)
    tract, tracts = _required_labels(table, keys["tract"], label_key)
    if wanted:
        chosen = _chosen_tracts(table.source, tracts, wanted)
        rows = np.isin(tract, chosen)
        table, scan = Table(table.source, table.cells[rows]), scan[rows]
        tract, tracts = np.searchsorted(chosen, tract[rows]), [tracts[code] for code in chosen]
    node = _nodes(table, keys)
    check_size(len(scans), len(tracts), int(pd.unique(node).size))
    values, ignored = _measures(table, keys, scan * len(tracts) + tract)
    return LongTable(table, scans, tracts, scan, tract, node, values, ignored)


def _labels(cells: pd.Series, key: Callable[[str], str]) -> tuple[np.ndarray, list[str]]:
    """Each cell's code, and the labels in order of appearance. Spellings with one ``key`` are one label."""
    inverse, distinct = pd.factorize(cells, use_na_sentinel=False)
    codes: dict[str, int] = {}
    names: list[str] = []
    merged = []
    for name in map(cell_text, distinct.tolist()):
        merged.append(codes.setdefault(key(name), len(names)))
        if merged[-1] == len(names):
            names.append(name)
    return np.array(merged)[inverse], names


def _required_labels(table: Table, header: str, key: Callable[[str], str]) -> tuple[np.ndarray, list[str]]:
    codes, names = _labels(table.cells[header], key)
    if "" in names:
        row = int(np.argmax(codes == names.index("")))
        raise InputError(f"{table.where(row)}: {header} is empty. Fill it in or delete the row.")
    return codes, names


def _scans(table: Table, keys: dict[str, str]) -> tuple[np.ndarray, pd.DataFrame]:
    scan, subjects = _required_labels(table, keys["subject"], bare_id)
    ids = subjects
    if "session" in keys:
        visit, visits = _labels(table.cells[keys["session"]], lambda name: name.lower().removeprefix("ses-"))
        scan, pairs = pd.factorize(scan * len(visits) + visit, sort=True)
        subjects, sessions = (
            [subjects[p] for p in pairs // len(visits)],
            [visits[v] for v in pairs % len(visits)],
        )
        if len(subjects) > len(ids):
            ids = [scan_id(s, visit) if visit else s for s, visit in zip(subjects, sessions, strict=True)]
    else:
        matches = [_ID_WITH_SESSION.fullmatch(name) for name in ids]
        subjects = [match[1] if match else name for match, name in zip(matches, ids, strict=True)]
        sessions = [match[2] if match else "" for match in matches]
    index = pd.Index(ids, dtype=object, name="scan")
    return scan, pd.DataFrame({"subject": subjects, "session": sessions}, index, dtype=object)


def _chosen_tracts(source: str, tracts: list[str], wanted: Sequence[str]) -> list[int]:
    codes = {label_key(name): code for code, name in enumerate(tracts)}
    if unknown := [name for name in wanted if label_key(name) not in codes]:
        raise InputError(
            f"{source} has no tract {listing(map(repr, unknown))}; it has {listing(tracts, 80)}. "
            "Correct `tracts`."
        )
    return sorted({codes[label_key(name)] for name in wanted})


def _nodes(table: Table, keys: dict[str, str]) -> np.ndarray:
    cells = table.cells[keys["node"]]
    nodes, _ = parse_numbers(cells)
    if len(bad := np.flatnonzero(~((nodes == np.rint(nodes)) & (np.abs(nodes) < 2**31)))):
        raise InputError(
            f"{table.where(bad[0])}: {_cell_name(table, keys, keys['node'], bad[0])} is "
            f"{cell_text(cells.iloc[bad[0]])!r}. Number the nodes 0, 1, 2 and so on along the tract."
        )
    return nodes.astype(np.int64)


def _cell_name(table: Table, keys: dict[str, str], header: str, row: int) -> str:
    return f"{header} of subject {cell_text(table.cells[keys['subject']].iloc[row])}"


def _measures(table: Table, keys: dict[str, str], profile: np.ndarray) -> tuple[Columns, list[str]]:
    """The columns that hold measures, and the headers of the others. ``profile`` codes scan and tract."""
    some_row = np.empty(profile.max() + 1, int)
    some_row[profile] = np.arange(len(profile))
    peers = some_row[profile]  # the same row for all rows of a profile
    values, ignored = {}, []
    headers = [header for header in table.cells.columns if header not in keys.values()]
    for header, name in measure_names(headers).items():
        cells = table.cells[header]
        numbers, stray = parse_numbers(cells)
        if not is_tensor_related(name) and _is_metadata(cells, numbers, stray, peers):
            ignored.append(header)
        elif stray.any():
            row = int(stray.argmax())
            raise not_a_number(table.where(row), _cell_name(table, keys, header, row), cells.iloc[row])
        elif not np.isnan(numbers).all():
            values[name] = numbers
    if not values:
        raise InputError(
            f"{table.source} needs a column of numbers that were measured at each node, such as fa; "
            f"it has {listing(table.cells.columns, 30)}. Add one."
        )
    return values, ignored


def _is_metadata(cells: pd.Series, numbers: np.ndarray, stray: np.ndarray, peers: np.ndarray) -> bool:
    """Whether a column holds words, row numbers, or one value for a whole profile, such as an age."""
    known = np.count_nonzero(~np.isnan(numbers))
    if known <= stray.sum() and not is_number(cell_text(cells.iloc[stray.argmax()])):
        return True
    codes, distinct = pd.factorize(cells)
    if len(distinct) == len(cells):
        return bool((numbers == np.rint(numbers)).all())
    several_nodes = (peers != np.arange(len(peers))).any()
    return bool(several_nodes and (codes == codes[peers]).all())
