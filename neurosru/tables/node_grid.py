"""One tract's rows laid out by scan and node, with checks that node numbers mean the same in everybody."""

from dataclasses import dataclass

import numpy as np

from neurosru.errors import InputError
from neurosru.geometry.gaps import MAX_GAP_SHARE, measured_ends
from neurosru.profiles import Tract
from neurosru.tables.long_table import LongTable
from neurosru.text import listing

ABSENT = -1

_FEWEST_COMPARED_NODES = 10
"""With fewer, one profile fits another by chance."""


@dataclass(frozen=True)
class NodeGrid:
    """``rows`` is ``(scans, nodes)``: the row of the table, or `ABSENT`. ``scans`` index the table's."""

    scans: np.ndarray
    nodes: np.ndarray
    rows: np.ndarray

    def gather(self, column: np.ndarray) -> np.ndarray:
        """``(scans, nodes, ...)`` from a table's ``(rows, ...)``, with NaN for absent rows."""
        gathered = column[self.rows]
        gathered[self.rows == ABSENT] = np.nan
        return gathered


def node_grid(table: LongTable, rows: np.ndarray) -> NodeGrid:
    """Lay out these rows, which are one tract's."""
    scans, scan = np.unique(table.scan[rows], return_inverse=True)
    nodes, node = np.unique(table.node[rows], return_inverse=True)
    grid = np.full((len(scans), len(nodes)), ABSENT)
    grid[scan, node] = rows
    if len(twice := np.flatnonzero(grid[scan, node] != rows)):
        index, first = table.given.cells.index, rows[twice[0]]
        again = f"is on {index.name} {index[first]} too" if index.name else "is given twice"
        raise InputError(
            f"{table.where(grid[scan, node][twice[0]])} {again} ({len(twice)} such rows in this tract). "
            "Keep one row for each, or tell a person's scans apart in a 'session' column."
        )
    if len(stray := _stray_nodes(nodes, grid != ABSENT)):
        raise InputError(
            f"{table.where(grid[:, stray[0]].max())}: most subjects have no row for this node, so node "
            "numbers do not mean the same place in everybody. Resample every subject to the same nodes, or "
            "write n/a rows."
        )
    return NodeGrid(scans, nodes, grid)


def _stray_nodes(nodes: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The nodes that most scans lack, but for those that just continue the tract at an end."""
    rare = 2 * present.sum(axis=0) < len(present)
    if not rare.any() or rare.all():
        return np.flatnonzero(rare)
    first, last = np.flatnonzero(~rare)[[0, -1]]
    steps = np.diff(nodes)
    jump = steps > np.median(steps)
    continues = np.r_[~jump[:first], np.zeros(last + 1 - first, bool), ~jump[last:]]
    return np.flatnonzero(rare & ~continues)


def check_numbering(tract: Tract, measured: np.ndarray, has_row: np.ndarray, where: str) -> None:
    """Refuse a tract in which some scans count their nodes from another start, or to another total."""
    _check_start(tract, measured, where)
    _check_count(tract, has_row, where)


def _check_start(tract: Tract, measured: np.ndarray, where: str) -> None:
    first, last = measured_ends(~measured)
    end = len(tract.nodes) - 1
    early, late = (first == 0) & (last == end - 1), (first == 1) & (last == end)
    nobody_has_both_ends = not (measured[:, 0] & measured[:, -1]).any()
    if (
        tract.nodes[0] == 0
        and nobody_has_both_ends
        and early.any()
        and late.any()
        and (early | late).mean() > 0.5
    ):
        names = np.array(tract.subjects, dtype=object)
        raise InputError(
            f"{where}: nodes are numbered from 0 for {listing(names[early], 20)}, but from 1 for "
            f"{listing(names[late], 20)}. Number them all alike."
        )


def _check_count(tract: Tract, has_row: np.ndarray, where: str) -> None:
    """Rows that stop early are a tract cut short, unless they fit far better as the whole tract."""
    values = next(iter(tract.values.values()))
    known = ~np.isnan(values)
    lengths = measured_ends(~has_row)[1] + 1
    whole = lengths == len(tract.nodes)

    def mean_profile(scans: np.ndarray) -> np.ndarray:
        counts = known[scans].sum(axis=0)
        return np.nansum(values[scans], axis=0) / np.where(counts > 0, counts, np.nan)

    reference = mean_profile(whole)
    for length in np.unique(lengths[lengths < (1 - MAX_GAP_SHARE) * len(tract.nodes)]):
        own = mean_profile(lengths == length)[:length]
        resampled = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(reference)), reference)
        misfits = np.array([own - reference[:length], own - resampled])
        misfits = misfits[:, ~np.isnan(misfits).any(axis=0)]
        if misfits.shape[1] >= _FEWEST_COMPARED_NODES and misfits[1].var() < misfits[0].var() / 4:
            names = np.array(tract.subjects, dtype=object)
            raise InputError(
                f"{where}: the whole tract has {length} nodes for {listing(names[lengths == length], 20)}, "
                f"but {len(tract.nodes)} for {listing(names[whole], 20)}. Resample every subject to the same "
                "nodes or, if the shorter ones only lack an end, write n/a rows for it."
            )
