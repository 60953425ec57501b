"""Which of a design's scans each tract can use, and the table that says why the others are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurosru.profiles import Measure, Tract
from neurosru.study.enrolment import Enrolment
from neurosru.study.selection import nodes_within
from neurosru.study.sides import with_means
from neurosru.tables.completion import complete
from neurosru.tables.conventions import check_group_conventions
from neurosru.tables.copies import check_copies
from neurosru.text import count, listing

_NO_PROFILE = "no profile along this tract"


@dataclass(frozen=True)
class Usable:
    """One tract's usable scans.

    Attributes
    ----------
    tract : Tract or None
        As in `TractPlan`; None if there are no such scans.
    reasons, filled : (sample,) ndarray
        For each scan of the sample: why it is left out or else "", and how many of its nodes were filled.
    derived : int
        Nodes of single scans at which a missing measure was calculated from the others.
    """

    name: str
    tract: Tract | None
    reasons: np.ndarray
    filled: np.ndarray
    notes: tuple[str, ...] = ()
    derived: int = 0

    @property
    def present(self) -> np.ndarray:
        return self.reasons == ""

    @property
    def why_empty(self) -> str:
        return f"No subject has a usable profile ({listing(dict.fromkeys(self.reasons), 3)})."


def usable_scans(
    name: str,
    tract: Tract | None,
    enrolment: Enrolment,
    measures: Sequence[Measure],
    tensors: bool,
    node_range: tuple[int, int] | None,
) -> Usable:
    sample = enrolment.sample
    places = {scan: row for row, scan in enumerate(tract.subjects if tract else ())}
    rows = np.array([places.get(scan, -1) for scan in sample.ids])
    reasons, filled = np.where(rows < 0, _NO_PROFILE, "").astype(object), np.zeros(len(rows), int)
    if excluded := enrolment.excluded.get(name):
        reasons[:] = [excluded.get(row, reason) for row, reason in zip(sample.rows, reasons, strict=True)]
    if tract is not None and not nodes_within(node_range, tract.nodes).any():
        reasons[reasons == ""] = f"`node_range` holds none of the nodes {tract.nodes[0]} to {tract.nodes[-1]}"
    given = np.flatnonzero(_without_lone(reasons, enrolment))
    if tract is None or not len(given):
        return Usable(name, None, reasons, filled)

    chosen = tract.subset(rows[given], nodes_within(node_range, tract.nodes))
    completed = complete(chosen, [measure.name for measure in measures], tensors=tensors, name=name)
    reasons[given], filled[given] = completed.reasons, completed.filled
    present = _without_lone(reasons, enrolment)
    if not present.any():
        return Usable(name, None, reasons, filled, completed.notes)
    kept = present[given[completed.rows]]
    tract = completed.tract if kept.all() else completed.tract.subset(kept)
    check_copies(tract, sample.people[present], name=name)
    if sample.factor is not None:
        check_group_conventions(tract, sample.factor.codes[present], name=name)
    tract = with_means(tract, enrolment.averaged[sample.rows[present]])
    return Usable(name, tract, reasons, filled, completed.notes, completed.derived)


def _without_lone(reasons: np.ndarray, enrolment: Enrolment) -> np.ndarray:
    """Give a reason to the scans that are of no use without those left out, and say which remain."""
    sample = enrolment.sample
    averaged, present = enrolment.averaged[sample.rows], reasons == ""
    if averaged.any():
        scans = sample.rows // 2
        reasons[present & averaged & (np.bincount(scans, present)[scans] < 2)] = "the other side is missing"
        present = reasons == ""
    reasons[present & ~sample.comparable(present)] = sample.lone_reason
    return reasons == ""


def completion_notes(usable: Sequence[Usable]) -> list[str]:
    notes = [note for tract in usable for note in tract.notes]
    if derived := [tract.derived for tract in usable if tract.derived]:
        notes.append(
            f"At {count(sum(derived), 'node')} of single scans, in {count(len(derived), 'tract')}, a missing "
            "measure was calculated from the other measures there, which determine it."
        )
    return notes


def qc_table(source: pd.DataFrame, enrolment: Enrolment, usable: Sequence[Usable]) -> pd.DataFrame:
    """The profiles' own QC, with a row for everybody in each chosen tract, and the design's exclusions."""
    ids, sample, names = enrolment.ids, enrolment.sample, [tract.name for tract in usable]
    shape = len(names), len(ids)
    tracts, scans = _places(source["tract"], names), _places(source["subject"], ids)
    known = np.flatnonzero((tracts >= 0) & (scans >= 0))
    rows = np.full(shape, -1)
    rows[tracts[known], scans[known]] = known

    reasons, filled = np.tile(enrolment.reasons, (len(names), 1)), np.zeros(shape, int)
    reasons[:, sample.rows] = [tract.reasons for tract in usable]
    filled[:, sample.rows] = [tract.filled for tract in usable]
    own = np.append(source["reason"].to_numpy(object), "")[rows]
    reasons = np.where((reasons == _NO_PROFILE) & (own != ""), own, reasons).ravel()
    if "nodes_filled" in source:
        filled += np.append(source["nodes_filled"].to_numpy(int, na_value=0), 0)[rows]
    columns = {
        "subject": np.tile(ids, len(names)),
        "tract": np.repeat(np.array(names, dtype=object), len(ids)),
        "group": np.tile(sample.groups, len(names)),
        "included": reasons == "",
        "reason": reasons,
        "nodes_filled": filled.ravel(),
    }
    for name in source.columns.difference(list(columns), sort=False):
        # Counts and flags take pandas' own types, so that a scan without a row does not turn them to floats.
        column = source[name].convert_dtypes() if source[name].dtype.kind in "biu" else source[name]
        columns[name] = column.array.take(rows.ravel(), allow_fill=True)
    return pd.DataFrame(columns)


def _places(values: pd.Series, among: Sequence[str] | np.ndarray) -> np.ndarray:
    return pd.Index(among, dtype=object).get_indexer(pd.Index(values, dtype=object))
