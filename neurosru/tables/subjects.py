"""Manifests and subject tables: one row per scan, joined to everything else by ID."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import MISSING, header_key, label_key
from neurosru.tables.text_table import read_table
from neurosru.text import listing

SUBJECT_HEADERS = (
    *("subject", "participant_id", "subjectID", "participant", "subj_id", "subj", "sub_id", "sub"),
    *("patient_id", "ptid", "id"),
)
"""Names of the ID column, the preferred first. Case, spaces and punctuation do not count."""

SESSION_HEADERS = ("session", "session_id", "ses")


@dataclass(frozen=True)
class Subjects:
    """A manifest or subject table.

    Attributes
    ----------
    path : Path
    table : DataFrame
        Stripped text under lower-case headers, "" where a value is missing. The index is the scan's ID: the
        ID as typed or, for a person in several rows, ``<subject>_ses-<session>``. Column ``subject`` is the
        ID as typed, and column ``session`` is there if the file has one.
    """

    path: Path
    table: pd.DataFrame

    def subset(self, ids: Iterable[str]) -> "Subjects":
        """The rows of these scans, in this order."""
        return replace(self, table=self.table.loc[list(ids)])

    def column(self, name: str, option: str) -> str:
        """The header that the user means by ``name``, given to the command-line ``option``."""
        headers = list(self.table.columns)
        aliases = {"subject": SUBJECT_HEADERS, "session": SESSION_HEADERS}
        found = find_column(headers, [name]) or next(
            (ours for ours in aliases if ours in headers and find_column([name], aliases[ours])), None
        )
        if found is None:
            close = difflib.get_close_matches(name.lower(), headers, n=1)
            raise InputError(
                f"{self.path} has no column {name!r}; it has {listing(headers, 30)}. "
                + (
                    f"Did you mean {option} {close[0]}?"
                    if close
                    else f"Add it, or name another with {option}."
                )
            )
        return found


def find_column(headers: Iterable[str], names: Iterable[str]) -> str | None:
    """The header that spells the earliest of ``names``; an exact spelling beats a loose one."""
    headers = list(headers)
    for name in names:
        exact = [header for header in headers if header.lower() == name.strip().lower()]
        loose = [header for header in headers if header_key(header) == header_key(name) != ""]
        if exact or len(loose) == 1:
            return (exact or loose)[0]
    return None


def bare_id(subject: str) -> str:
    """An ID without its ``sub-`` prefix: the only part that joining ignores."""
    return re.sub("^sub-", "", subject, flags=re.IGNORECASE)


def scan_id(subject: str, session: str) -> str:
    return f"{subject}_ses-{session.removeprefix('ses-')}"


def read_subjects(path: Path, *, group: str = "group") -> Subjects:
    """Read a manifest or subject table.

    Parameters
    ----------
    group : str
        The column that tells one person's rows apart where no session column does. It need not exist.
    """
    path = Path(path)
    table = read_table(path, SUBJECT_HEADERS).rename(columns=str.lower)
    table = table.rename(columns={_id_column(path, table): "subject"})
    if session := find_column(table.columns, SESSION_HEADERS):
        table = table.rename(columns={session: "session"})
    for name in table.columns.drop("subject"):
        signs = table[name].eq("+").any()  # beside "+", a "-" is a level
        table[name] = table[name].mask(
            table[name].str.lower().isin(MISSING - {"-"} if signs else MISSING), ""
        )
    table = table[table.ne("").any(axis=1)]
    if table.empty:
        raise InputError(f"{path} has a header but no rows. Add one row per subject.")
    if len(nameless := table.index[table["subject"] == ""]):
        raise InputError(
            f"{path}, line {listing(nameless)}: the row has no subject ID. Add one or delete the row."
        )
    ids = _scan_ids(path, table, find_column(table.columns, [group]))
    return Subjects(path, table.set_axis(pd.Index(ids, dtype=object, name="scan")))


def _id_column(path: Path, table: pd.DataFrame) -> str:
    chosen = find_column(table.columns, SUBJECT_HEADERS)
    if chosen is None:
        raise InputError(f"{path}: which of {listing(table.columns)} holds the IDs? Name it 'subject'.")
    if chosen != "subject":
        ids = table[chosen].map(bare_id)
        for other in {find_column(table.columns, [name]) for name in SUBJECT_HEADERS[:-1]} - {None, chosen}:
            rival = table[other].map(bare_id)
            if (rival.isin(ids) & (rival != ids) & (rival != "")).any():
                raise InputError(
                    f"{path}: columns {chosen!r} and {other!r} give the same IDs to different rows. "
                    "Name the one that matches the imaging files 'subject'."
                )
    return chosen


def _scan_ids(path: Path, table: pd.DataFrame, group: str | None) -> pd.Series:
    ids = table["subject"].copy()
    people = ids.map(bare_id)
    repeated = people.duplicated(keep=False)
    problems = []
    for _, rows in table[repeated].groupby(people[repeated], sort=False):
        for name in ("session", group):
            if name in rows and rows[name].ne("").all() and rows[name].map(label_key).is_unique:
                ids[rows.index] = list(map(scan_id, rows["subject"], rows[name]))
                break
        else:
            problems.append(
                f"{path}: subject {rows['subject'].iloc[0]} is on lines {listing(rows.index)}. Keep one row "
                "per person or, for two scans of each, add a 'session' column and use --paired subject."
            )
    if not problems and (twice := ids.map(bare_id).duplicated(keep=False)).any():
        problems.append(
            f"{path}: lines {listing(ids.index[twice])} name the same scan. Keep one row per scan."
        )
    if problems:
        raise InputError(*problems)
    return ids
