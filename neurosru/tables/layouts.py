"""Profiles that other programs lay out in their own ways, turned into long tables."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.columns import measure_in, words
from neurosru.tables.long_table import key_columns
from neurosru.tables.number_table import Table, number_block
from neurosru.tables.subjects import bare_id
from neurosru.tables.text_table import cell_text
from neurosru.text import listing

Fields = dict[str, str]
"""The subject, session, tract or measure that a file's path gives."""

TRACULA_NAME = re.compile(r"(?P<tract>.+)\.avg\d+_\w+\.(?P<measure>(FA|MD|AD|RD)(_Avg)?)\.txt")

_NODE_COLUMN = re.compile(r"(?P<stem>.+?)([_\s.-]*node)?[_\s.-]*(?P<node>\d{1,9})", re.IGNORECASE)
_FEWEST_NODES = 3
"""Fewer numbered columns of one name, such as ``score_1`` and ``score_2``, are no tract."""


def with_fields(table: Table, fields: Fields) -> Table:
    """The table with a column for each of the subject, session and tract that only its path gives."""
    if not fields:
        return table
    keys = key_columns(table.cells)
    if "subject" in fields and "subject" in keys:
        inside = [cell_text(cell) for cell in table.cells[keys["subject"]].unique()]
        if others := [name for name in inside if bare_id(name) != bare_id(fields["subject"])]:
            raise InputError(
                f"{table.source} is named for subject {fields['subject']}, but holds rows of "
                f"{listing(others)}. Make them agree or, to go by the file's own column, write * in place "
                "of {subject}."
            )
    added = {
        keys.get(key, key): value for key, value in fields.items() if key == "session" or key not in keys
    }
    added.pop("measure", None)
    return Table(table.source, table.cells.assign(**added))


def from_matrix(table: Table, across: str, fields: Fields, measure: str) -> Table:
    """From a row a node, and a column for each tract (TractSeg) or subject (TRACULA), as ``across`` says."""
    headers = table.cells.columns.tolist()
    values = number_block(table, headers)
    names = np.array([header.removeprefix("#").strip() for header in headers], dtype=object)
    columns = {key: value for key, value in fields.items() if key != "measure"}
    grid = {across: np.repeat(names, len(values)), "node": np.tile(np.arange(len(values)), len(names))}
    return Table(table.source, pd.DataFrame(columns | grid | {measure: values.T.ravel()}))


def from_wide(table: Table, measure: str) -> Table:
    """From a row a scan, and columns such as ``CST_left_01``, or ``FA_CST_left_01`` for several measures."""
    keys = key_columns(table.cells)
    others = [header for header in table.cells.columns if header not in keys.values()]
    matches = [match for header in others if (match := _NODE_COLUMN.fullmatch(header))]
    counts = Counter(match["stem"] for match in matches)
    matches = [match for match in matches if counts[match["stem"]] >= _FEWEST_NODES]
    if 2 * len(matches) <= len(others):
        raise InputError(
            f"{table.source} needs a tract column and a node column, or a column for each node of each "
            f"tract, such as CST_left_01; it has {listing(table.cells.columns, 30)}. Add or rename them."
        )
    stems = {stem: _split_stem(stem, measure) for stem in counts}
    places: dict[tuple[str, int], int] = {}
    taken: dict[tuple[str, int], str] = {}
    for match in matches:
        tract, name = stems[match["stem"]]
        place = places.setdefault((tract, int(match["node"])), len(places))
        if (first := taken.setdefault((name, place), match.string)) != match.string:
            raise InputError(
                f"{table.source}: columns {first!r} and {match.string!r} name one node. Keep one."
            )
    measures = dict.fromkeys(name for name, _ in taken)
    values = {name: np.full((len(table.cells), len(places)), np.nan) for name in measures}
    for (name, place), column in zip(taken, number_block(table, list(taken.values())).T, strict=True):
        values[name][:, place] = column
    tracts, nodes = zip(*places, strict=True)
    scans = table.cells[list(keys.values())].astype("category")
    cells = scans.iloc[np.repeat(np.arange(len(scans)), len(places))].assign(
        tract=np.tile(np.array(tracts, dtype=object), len(scans)), node=np.tile(nodes, len(scans))
    )
    for name, block in values.items():
        cells[name] = block.ravel()
    return Table(table.source, cells)


def _split_stem(stem: str, measure: str) -> tuple[str, str]:
    """The tract and the measure of a column's name without its node."""
    named = measure_in(stem)
    if named is None or len(words(stem)) == 1:
        return stem, measure
    return re.sub(rf"^{named}[\W_]+|[\W_]+{named}(?![^\W_])", "", stem, flags=re.IGNORECASE), named
