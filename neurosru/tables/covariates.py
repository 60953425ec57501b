"""Typing a column of a subject table as numbers or as categories: the one place where that is decided."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from neurosru.errors import InputError
from neurosru.tables.cells import column_numbers, header_key, is_number, label_key
from neurosru.tables.codes import could_be_categories, missing_codes
from neurosru.text import listing

Dtype = Literal["number", "text", "category"]

_CATEGORY_WORDS = "(site|scanner|cent(er|re)|batch|protocol|cohort|study|race|ethnicity)"
_CATEGORY_NAME = re.compile(_CATEGORY_WORDS + "(id|no|nr|num|number|code)?")
_TIME_NAME = re.compile(r"(?<![a-z])(age|years?|yrs|months?|weeks?|days?)(?![a-z])|duration")
_INITIALS = {word[0]: word for word in ("male", "female", "left", "right", "yes", "no")}
_BOUND = re.compile(r"[<>≤≥]=?\s*\d+([.,]\d+)?|\d+([.,]\d+)?\s*\+")
_FEW_LEVELS = 5
"""So many categories are plausible in a cohort of any size."""


@dataclass(frozen=True)
class Column:
    """The cells of one column.

    Attributes
    ----------
    where : str
        The column and its table, for messages.
    cells, ids : (scans,) ndarray of str
        A missing cell is empty.
    dtype : str, optional
        What a data frame held. A file says nothing of that.
    """

    name: str
    where: str
    cells: np.ndarray
    ids: np.ndarray
    dtype: Dtype | None = None

    def subset(self, rows: np.ndarray) -> "Column":
        return replace(self, cells=self.cells[rows], ids=self.ids[rows])

    def refusal(self, which: np.ndarray, fault: str) -> InputError:
        """An error that names each offending value once, with who has it."""
        values = pd.unique(self.cells[which])
        cases = [f"{cell!r} for subject {listing(self.ids[self.cells == cell], 4)}" for cell in values[:4]]
        others = f" and {len(values) - 4} other values" if len(values) > 4 else ""
        return InputError(f"{self.where} holds {'; '.join(cases)}{others}{fault}")


@dataclass(frozen=True)
class Categories:
    """Each scan's index in ``levels``, or -1 where it has none."""

    codes: np.ndarray
    levels: tuple[str, ...]

    @property
    def labels(self) -> np.ndarray:
        return np.array([*self.levels, ""], dtype=object)[self.codes]

    def __getitem__(self, rows: np.ndarray) -> "Categories":
        """Of these scans, without the levels that none of them has."""
        codes = self.codes[rows]
        return Categories(codes, self.levels).ordered(np.unique(codes[codes >= 0]).tolist())

    def ordered(self, kept: list[int]) -> "Categories":
        """With only these levels, in this order."""
        new = np.full(len(self.levels) + 1, -1)
        new[kept] = np.arange(len(kept))
        return Categories(new[self.codes], tuple(self.levels[k] for k in kept))


Variable = np.ndarray | Categories
"""A column as a design uses it: floats, or categories."""


def dtype_of(values: pd.Series | pd.Index) -> Dtype:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    numeric = ("integer", "floating", "mixed-integer-float", "decimal")
    return "number" if pd.api.types.infer_dtype(values) in numeric else "text"


def as_labels(cells: np.ndarray, *, initials: bool = False) -> Categories:
    """Labels in alphabetical order. The spellings of one (``PD``, ``pd``) take its commonest spelling.

    With ``initials``, ``M`` is ``Male`` where both occur, and likewise for a few other words.
    """
    codes, spellings = pd.factorize(cells)
    counts = np.bincount(codes)
    keys = [label_key(cell) for cell in spellings]
    if initials:
        present = set(keys)
        keys = [_INITIALS[key] if _INITIALS.get(key) in present else key for key in keys]
    names: dict[str, str] = {}
    for k in sorted(range(len(keys)), key=lambda k: (-counts[k], spellings[k])):
        if keys[k]:
            names.setdefault(keys[k], keys[k] if is_number(spellings[k]) else " ".join(spellings[k].split()))
    places = {key: place for place, key in enumerate(sorted(names))}
    renumbered = np.array([places.get(key, -1) for key in keys], dtype=int)
    return Categories(renumbered[codes], tuple(names[key] for key in places))


def as_categories(column: Column) -> Categories:
    """The column, which has no missing cell, as categories whatever it holds."""
    categories = as_labels(column.cells, initials=True)
    coded = [level for level in categories.levels if re.fullmatch(r"-(\d)\1+", level)]
    if coded:
        raise _coded_missing(column, np.isin(categories.labels, coded))
    return categories


def as_numbers(column: Column) -> np.ndarray:
    """The column, which has no missing cell, as floats. Words and codes for missing values are refused."""
    values = column.cells.astype(float) if column.dtype == "number" else _parsed(column)
    if np.isinf(values).any():
        raise column.refusal(np.isinf(values), ", which is too large. Correct it, or write n/a.")
    if (coded := missing_codes(values)).any():
        raise _coded_missing(column, coded)
    return values


def as_variable(column: Column) -> Variable:
    """Numbers or categories: by a data frame's dtype, and in a file by whether the cells are numbers."""
    if column.dtype == "category":
        return as_categories(column)
    if column.dtype == "number":
        return as_numbers(column)
    numbers = [cell for cell in pd.unique(column.cells) if is_number(cell)]
    if numbers and column.dtype is None:
        return as_numbers(column)
    categories = as_categories(column)
    if len(numbers) > _FEW_LEVELS and not _numeric(column).all():
        raise _stray(column)
    crowded = len(categories.levels) > max(_FEW_LEVELS, len(column.cells) / 2)
    if len(numbers) > _FEW_LEVELS and (crowded or not all(cell.isdigit() for cell in numbers)):
        raise InputError(
            f"{column.where} holds numbers as text ({listing(map(repr, numbers), 3)}), and text is a "
            "category. Convert it with astype(float) for a slope, or with astype('category')."
        )
    if crowded:
        raise InputError(
            f"{column.where} holds {len(categories.levels)} different texts for {len(column.cells)} subjects "
            f"({listing(map(repr, categories.levels), 3)}), so it is neither numbers nor categories. "
            "Write plain numbers, without units or dates."
        )
    return categories


def names_time(name: str) -> bool:
    """Whether a column is called an age or a duration, which is an amount however few values it has."""
    return bool(_TIME_NAME.search(name.lower()))


def as_covariate(column: Column) -> Variable:
    """`as_variable` for a column named without a formula, where nothing says how codes are meant."""
    name = column.name
    if _CATEGORY_NAME.fullmatch(header_key(name)):
        return as_categories(column)
    variable = as_variable(column)
    if isinstance(variable, Categories) or names_time(name):
        return variable
    if could_be_categories(variable, hinted=bool(re.search(_CATEGORY_WORDS, name.lower()))):
        raise InputError(
            f"{column.where} holds the codes {listing(np.unique(variable).astype(int))}, which could be "
            f"categories or amounts. Say which in `formula`: add C({name}) for categories, or {name} for one "
            "slope."
        )
    return variable


def _numeric(column: Column) -> np.ndarray:
    codes, cells = pd.factorize(column.cells)
    return np.array([is_number(cell) for cell in cells], dtype=bool)[codes]


def _parsed(column: Column) -> np.ndarray:
    codes, cells = pd.factorize(column.cells)
    known = column_numbers(cells)
    values = np.array([known.get(cell, np.nan) for cell in cells], dtype=float)[codes]
    if np.isnan(values).any():
        if not _numeric(column).all():
            raise _stray(column)
        raise column.refusal(
            np.isnan(values), ", where the mark may be decimal or thousands. Write no thousands marks."
        )
    return values


def _stray(column: Column) -> InputError:
    numeric = _numeric(column)
    if not numeric.any():
        return column.refusal(~numeric, ", where the formula needs numbers. Use the column as it is.")
    if numeric.mean() < 0.5:
        return column.refusal(numeric, " among words. Write the whole column as numbers or as words.")
    if all(map(_BOUND.fullmatch, set(column.cells[~numeric]))):
        return column.refusal(
            ~numeric,
            ", which is a bound and not a number. Write one number in its place (90 for an age of 89+), or "
            "n/a to leave those subjects out.",
        )
    return column.refusal(~numeric, " among numbers. Correct it, or write n/a to leave the subject out.")


def _coded_missing(column: Column, which: np.ndarray) -> InputError:
    return column.refusal(
        which,
        ", which looks like a code for a missing value. Write n/a instead or, if it is real, "
        "centre the column.",
    )
