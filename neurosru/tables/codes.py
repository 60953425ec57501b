"""Numbers that are not amounts: codes for a missing value, and numbered categories."""

import numpy as np

MISSING_CODES = (
    *(-1, -7, -8, -9, -55, -66, -77, -88, -97, -98, -99),
    *(-555, -666, -777, -888, -997, -998, -999, -7777, -8888, -9999, -99999),
    *(77, 88, 99, 555, 666, 777, 888, 997, 998, 999, 7777, 8888, 9999, 99999),
)
"""What SPSS, REDCap and the large cohort studies write for "refused", "not known" and "not asked"."""

_FAR = 3
"""A code is no real value where it lies this many ranges beyond all the others. For -77, one is enough."""

_SHORT_SCALE = 5
"""The top of the longest scale that plausibly starts at -1."""

_CENTRED = 0.25
"""A column whose mean is within this many standard deviations of zero has been centred."""

_SMALL_CODE = 12
"""Sites and diagnoses are seldom numbered higher, unless every number up to the last is used."""


def missing_codes(values: np.ndarray) -> np.ndarray:
    """Which values are codes for "missing": far from the rest, or the only negative ones in their column."""
    coded = np.isin(values, MISSING_CODES)
    if coded.all() or not coded.any():
        return np.zeros(len(values), bool)
    low, high = values[~coded].min(), values[~coded].max()
    span = high - low if high > low else np.inf
    below = values < low - np.where(values < -10, 1, _FAR) * span
    far = coded & (below | (values > max(high + _FAR * span, 2 * high)))
    negative = values < 0
    if low < 0 or not negative.any() or _meant_negative(values):
        return far
    return far | negative


def _meant_negative(values: np.ndarray) -> bool:
    """Whether a column whose negative values could all be codes is a centred one, or a scale from -1."""
    distinct = np.unique(values)
    if distinct[0] == -1 and distinct[-1] <= _SHORT_SCALE and (np.diff(distinct) == 1).all():
        return True
    if len(distinct) == 2:
        return bool(distinct[0] == -distinct[1])
    return bool(distinct[0] > -10 and abs(values.mean()) < _CENTRED * values.std())


def could_be_categories(values: np.ndarray, *, hinted: bool = False) -> bool:
    """Whether numbers are three or more shared codes that are small, or count up from 0 or 1.

    ``hinted`` says that the column's name suggests categories, so that codes of any size count.
    """
    codes = np.unique(values)
    if not 3 <= len(codes) <= max(3, len(values) / 2) or (codes % 1).any() or codes[0] < 0:
        return False
    counting = codes[0] <= 1 and bool((np.diff(codes) == 1).all())
    return hinted or counting or bool(codes[-1] <= _SMALL_CODE)
