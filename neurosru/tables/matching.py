"""Joining the IDs of a tensor table to those of a subject table."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from neurosru.errors import InputError
from neurosru.tables.cells import readings
from neurosru.tables.subjects import Subjects, bare_id, scan_id
from neurosru.text import listing

LISTED_IDS = 50


def match_subjects(subjects: Subjects, ids: Iterable[str], source: Path) -> tuple[dict[str, str], list[str]]:
    """Join the ``ids`` found in the file ``source`` to a subject table, ignoring only the ``sub-`` prefix.

    Returns
    -------
    matches : dict
        The scan ID of each of ``ids`` that has one.
    notes : list of str
        The IDs that are on one side only. They hold no paths.
    """
    table, ids = subjects.table, list(dict.fromkeys(ids))
    known = {bare_id(scan): scan for scan in table.index}
    sessions = table["session"] if "session" in table else dict.fromkeys(table.index, "")
    for scan, subject in table["subject"].items():
        if sessions[scan]:
            known.setdefault(bare_id(scan_id(subject, sessions[scan])), scan)
    matches = {}
    for name in ids:
        scan = known.get(bare_id(name))
        if (
            scan is None
            and (person := known.get(bare_id(name).partition("_ses-")[0]))
            and not sessions[person]
        ):
            scan = person
        if scan is not None:
            matches[name] = scan
    claims = Counter(matches.values())
    only_source = [name for name in ids if name not in matches]
    only_table = [scan for scan in table.index if scan not in claims]

    if twice := [name for name, scan in matches.items() if claims[scan] > 1]:
        raise InputError(
            f"{source} has several scans ({listing(twice)}) for one row of {subjects.path}. Add a 'session' "
            "column there to say which to use, or give each scan a row and use --paired subject."
        )
    lookalikes = {_loose(name): name for name in only_source}
    if alike := [f"{lookalikes[_loose(s)]!r} and {s!r}" for s in only_table if _loose(s) in lookalikes]:
        raise InputError(
            f"{source} and {subjects.path} seem to spell the same IDs differently: {listing(alike)}. "
            "Make them agree; a spreadsheet drops leading zeros unless the column is formatted as text."
        )
    if not matches:
        raise InputError(
            f"No ID of {source} ({listing(ids, 4)}) is in {subjects.path} ({listing(table.index, 4)}). "
            "Use the same IDs in both; only a 'sub-' prefix may differ."
        )
    sides = (
        (only_source, "In the tensor table but not in the subject table"),
        (only_table, "In the subject table but not in the tensor table"),
    )
    return matches, [
        f"{side}, so left out ({len(names)}): {listing(sorted(names), LISTED_IDS)}."
        for names, side in sides
        if names
    ]


def _loose(name: str) -> str:
    """What is left of an ID after a spreadsheet or a typist has been at it."""
    name = bare_id(name).casefold()
    if (value := min(readings(name).values(), default=0.5, key=abs)).is_integer():
        return str(int(value))
    words = re.findall(r"\d+|[^\W\d_]+", name)
    return " ".join(word.lstrip("0") or "0" for word in words if word not in ("sub", "subj", "subject"))
