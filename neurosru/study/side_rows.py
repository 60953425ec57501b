"""A subject table with a row for each side of each scan, and the factors ``side`` and ``relative``."""

import numpy as np

from neurosru.design.affected import RELATIVE, Affected
from neurosru.design.matrices import MIN_CLUSTERS
from neurosru.errors import InputError
from neurosru.tables.subjects import Subjects

SUFFIXES = ("_hemi-L", "_hemi-R")
"""Of the IDs of a scan's two sides."""

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right", "": ""}


def side_rows(
    subjects: Subjects, affected: str | None, used: set[str], eligible: np.ndarray
) -> tuple[Subjects, Affected | None]:
    """Each row twice, left and then right, with the column ``side`` and, where it is used, ``relative``.

    ``used`` has the names in the formula, and ``eligible`` says which rows are not yet left out.
    """
    made = {"side", RELATIVE} if affected else {"side"}
    if clash := sorted(made & used & set(subjects.cells)):
        raise InputError(
            f"{subjects.name} has a column {clash[0]!r}, and `sides` adds a factor of that name. Rename the "
            "column."
        )
    cells = {header: np.repeat(column, 2) for header, column in subjects.cells.items()}
    cells["side"] = side = np.tile(np.array(["left", "right"], dtype=object), len(subjects.ids))
    dtypes = {header: dtype for header, dtype in subjects.dtypes.items() if header not in made}
    ids = [scan + suffix for scan in subjects.ids for suffix in SUFFIXES]
    own = None if affected is None else _affected_sides(subjects, affected)
    if own is None or RELATIVE not in used:
        return subjects.rebuilt(ids, cells, dtypes), None

    people, theirs = subjects.people[eligible], own[eligible]
    left, right, neither = (len(set(people[theirs == each])) for each in ("left", "right", ""))
    lacking = np.repeat(own == "", 2)
    ipsi = np.where(lacking, "left" if left >= right else "right", own.repeat(2))
    cells[RELATIVE] = np.where(side == ipsi, "ipsi", "contra").astype(object)
    amounts = np.where(side == "left", 0.5, -0.5)
    if lacking.any() and not _shows_asymmetry(neither, min(left, right), max(left, right)):
        # A mean of both sides lies halfway between them, and this slope is still left minus right.
        amounts[lacking] = 0
        cells["side"], dtypes["side"] = amounts.astype(str).astype(object), "number"
    return subjects.rebuilt(ids, cells, dtypes), Affected(lacking, amounts)


def _shows_asymmetry(unaffected: int, fewer: int, more: int) -> bool:
    """Whether the unaffected keep their two sides, as the only evidence of how healthy sides differ.

    So it is where hardly any patients are affected on one of the sides.
    """
    return fewer < min(MIN_CLUSTERS, more / 2) and unaffected >= MIN_CLUSTERS


def _affected_sides(subjects: Subjects, affected: str) -> np.ndarray:
    column = subjects.column(affected, "affected")
    sides = np.array([_SIDES.get(cell.casefold(), "?") for cell in column.cells], dtype=object)
    if (sides == "?").any():
        raise column.refusal(
            sides == "?", ", which is no side. Write left or right, or n/a where neither is affected."
        )
    if not any(sides):
        raise InputError(f"{column.where} is empty. Write each patient's affected side, left or right.")
    return sides
