"""Typing a subject table's column as labels or as a covariate."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import column_numbers, header_key, is_number, label_key
from neurosru.text import listing

MISSING_CODES = (-9999, -999, -99, -9, 999, 9999)
_CODED_CATEGORY = re.compile(
    "(site|scanner|cent(er|re)|batch|protocol|cohort|study|race|ethnicity)(id|no|nr|num|number|code)?"
)
_INITIALS = {word[0]: word for word in ("male", "female", "left", "right", "yes", "no")}


def as_labels(cells: pd.Series) -> pd.Series:
    """Give the spellings of one label (``PD``, ``pd``) its commonest spelling; "" stays missing."""
    counts = Counter(cells)
    spelling: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        key = label_key(cell)
        spelling.setdefault(key, key if is_number(cell) else " ".join(cell.split()))
    return cells.map(lambda cell: spelling[label_key(cell)]).astype(object)


def as_covariate(cells: pd.Series, path: Path) -> pd.Series:
    """Floats if the cells, none of them missing, are numbers; labels if they are words. A mix is refused."""
    numeric = cells.map(is_number).astype(bool)
    if not numeric.any() or _CODED_CATEGORY.fullmatch(header_key(str(cells.name))):
        return _categories(cells, path)

    def refuse(which: pd.Series, fault: str) -> InputError:
        cases = listing(f"{cell!r} for subject {scan}" for scan, cell in cells[which].items())
        return InputError(f"{path}: column {cells.name!r} holds {cases}{fault}")

    if not numeric.all():
        if numeric.mean() < 0.5:
            raise refuse(numeric, " among words. Write the whole column as numbers or as words.")
        raise refuse(~numeric, " among numbers. Correct it, or write n/a to leave the subject out.")
    values = cells.map(column_numbers(cells)).astype(float)
    if values.isna().any():
        raise refuse(values.isna(), ", where the mark may be decimal or thousands. Write no thousands marks.")
    if np.isinf(values).any():
        raise refuse(np.isinf(values), ", which is too large. Correct it, or write n/a.")
    coded = values.isin(MISSING_CODES)
    low, high = values[~coded].min(), values[~coded].max()
    reach = 3 * (high - low) if high > low else np.inf
    if (far := coded & ~values.between(low - reach, high + reach)).any() and not coded.all():
        raise refuse(far, ", which looks like a code for a missing value. Write n/a instead.")
    return values


def _categories(cells: pd.Series, path: Path) -> pd.Series:
    spelled = {label_key(cell): cell for cell in sorted(cells)}
    labels = as_labels(cells.map(lambda cell: spelled.get(_INITIALS.get(label_key(cell), ""), cell)))
    if labels.nunique() > max(5, len(labels) / 2):
        raise InputError(
            f"{path}: column {cells.name!r} holds {labels.nunique()} different texts for {len(labels)} "
            f"subjects ({listing(map(repr, labels.unique()), 3)}), so it is neither numbers nor categories. "
            "Write plain numbers, without units or dates."
        )
    return labels
