"""Tensor sequences on disk: tensors.tsv, AFQ's nodes.csv and pyAFQ's tract_profiles.csv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.geometry.gaps import fill_gaps, gap_fault
from neurosru.geometry.spd import is_spd
from neurosru.geometry.tensors import to_components
from neurosru.profiles import Profiles, Tract
from neurosru.tables.long_table import LongTable, read_long_table
from neurosru.tables.rebuilding import TENSOR, UNITS, rebuild_eigenvalues, stack_tensors, unit_powers
from neurosru.tables.text_table import write_table
from neurosru.text import listing

QC_COLUMNS = ["subject", "tract", "included", "reason", "nodes_filled"]


def read_sequences(path: str | Path, tracts: Sequence[str] | None = None) -> Profiles:
    """Read a table with one row per subject, tract and node, in mm²/s whatever its unit.

    A node is missing if its row is absent, incomplete or all zeros. Short gaps are filled from the subject's
    own neighbours; long ones leave the subject out of that tract, as ``qc`` records.

    Parameters
    ----------
    tracts : sequence of str, optional
        The tracts to read; by default all.
    """
    table = read_long_table(Path(path), tracts or None)
    notes = []
    if TENSOR[0] in table.values:
        tensors = _given_tensors(table)
    else:
        eigenvalues, note = rebuild_eigenvalues(table.values)
        tensors = eigenvalues[:, None, :] * np.eye(3)
        notes.append(note)
    usable = np.isfinite(tensors[:, 0, 0])
    if not usable.any():
        raise InputError(
            f"{path}: no row of {listing(table.tracts)} gives a tensor from {listing(table.values)}. "
            "Diffusivities must be positive, AD at least RD, and FA between 0 and 1."
        )
    if power := _unit_power(table, np.trace(tensors, axis1=1, axis2=2) / 3):
        tensors /= 1000.0**power
        notes.append(
            f"Diffusivities were read as {UNITS[power]}, judging by their size, and converted to mm²/s."
        )
    oriented = bool((np.abs(tensors[:, [0, 0, 1], [1, 2, 2]]) > 0).any())
    if not oriented and TENSOR[0] in table.values:
        notes.append("Every tensor in the table is diagonal, so orientation is not tested.")

    found, qc = {}, []
    for name, rows in zip(table.tracts, _rows_by_tract(table), strict=True):
        found[name], records = _assemble(table, name, rows, tensors[rows])
        qc.extend(records)
    return Profiles(found, pd.DataFrame(qc, columns=QC_COLUMNS), oriented, tuple(notes))


def _rows_by_tract(table: LongTable) -> list[np.ndarray]:
    return np.split(np.argsort(table.tract, kind="stable"), np.bincount(table.tract).cumsum()[:-1])


def _given_tensors(table: LongTable) -> np.ndarray:
    """``(rows, 3, 3)``, NaN where missing. Any other matrix that is not SPD is an error."""
    tensors = stack_tensors(table.values)
    missing = np.isnan(tensors).any(axis=(1, 2)) | ~tensors.any(axis=(1, 2))
    if len(bad := np.flatnonzero(~missing & ~is_spd(tensors))):
        raise InputError(
            *(
                f"{table.where(row)}: {to_components(tensors[row]).tolist()} is not positive definite."
                for row in bad[:5]
            ),
            f"{len(bad)} of {len(tensors)} tensors are not. Check that the columns hold {' '.join(TENSOR)} "
            "at full precision; write n/a for a node that could not be measured.",
        )
    tensors[missing] = np.nan
    return tensors


def _unit_power(table: LongTable, md: np.ndarray) -> int:
    typical = pd.Series(md).groupby([table.scan, table.tract]).median().dropna()
    powers = pd.Series(unit_powers(typical.to_numpy()), typical.index)
    if powers.nunique() == 1 and powers.iloc[0] in UNITS:
        return int(powers.iloc[0])
    sets = []
    for power, cases in powers.groupby(powers):
        scans, tracts = (cases.index.unique(level) for level in (0, 1))
        some = f" in {listing(table.tracts[t] for t in tracts)}" if len(tracts) < len(table.tracts) else ""
        sets.append(
            f"about {typical[cases.index].median():.2g} ({UNITS.get(power, 'no usual unit')}) for "
            f"{listing((table.scans[s] for s in scans), 20)}{some}"
        )
    raise InputError(
        f"{table.path}: mean diffusivity is {'; but '.join(sets)}. Convert all of them to mm²/s."
    )


def _assemble(
    table: LongTable, name: str, rows: np.ndarray, tensors: np.ndarray
) -> tuple[Tract, list[tuple]]:
    """One tract's whole sequences, and a QC record for everybody in the table."""
    scans, scan = np.unique(table.scan[rows], return_inverse=True)
    nodes, node = np.unique(table.node[rows], return_inverse=True)
    cell = scan * len(nodes) + node
    if len(again := np.flatnonzero(pd.Series(cell).duplicated())):
        first = rows[np.argmax(cell == cell[again[0]])]
        raise InputError(
            f"{table.where(rows[again[0]])} is on line {table.line[first]} too ({len(again)} such rows in "
            "this tract). Keep one row for each, or tell a person's scans apart in a 'session' column."
        )
    if len(rare := np.flatnonzero(2 * np.bincount(node)[node] < len(scans))):
        raise InputError(
            f"{table.where(rows[rare[0]])}: most subjects have no row for this node, so node numbers do not "
            "mean the same place in everybody. Resample every subject to the same nodes, or write n/a rows."
        )
    grid = np.full((len(scans), len(nodes), 3, 3), np.nan)
    grid[scan, node] = tensors
    reasons, filled = ["tract not in the table"] * len(table.scans), [0] * len(table.scans)
    for index, (code, missing) in enumerate(zip(scans, np.isnan(grid[:, :, 0, 0]), strict=True)):
        reasons[code] = gap_fault(missing) if missing.any() else ""
        if missing.any() and not reasons[code]:
            grid[index], filled[code] = fill_gaps(grid[index], missing), int(missing.sum())
    keep = np.array([not reasons[code] for code in scans])
    tract = Tract(tuple(table.scans[code] for code in scans[keep]), grid[keep], nodes)
    records = zip(table.scans, reasons, filled, strict=True)
    return tract, [(subject, name, not reason, reason, count) for subject, reason, count in records]


def write_sequences(path: Path, sequences: Profiles) -> None:
    """Write tensors.tsv, from which `read_sequences` gives back the same tensors to the last bit."""
    frames = [
        pd.DataFrame(to_components(tract.tensors).reshape(-1, 6), columns=TENSOR).assign(
            subject=np.repeat(np.array(tract.subjects, dtype=object), len(tract.nodes)),
            tract=name,
            node=np.tile(tract.nodes, len(tract.subjects)),
        )
        for name, tract in sequences.tracts.items()
        if tract.subjects
    ]
    write_table(
        path, pd.concat(frames or [pd.DataFrame()]).reindex(columns=["subject", "tract", "node", *TENSOR])
    )
