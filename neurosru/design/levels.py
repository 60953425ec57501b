"""The order of a tested factor's levels, and picking two of them."""

from collections.abc import Sequence

import numpy as np

from neurosru.design.terms import Term
from neurosru.errors import InputError
from neurosru.tables.cells import header_key, label_key, readings
from neurosru.tables.covariates import Categories, Column, as_labels
from neurosru.text import listing

MAX_LEVELS = 12
"""Of a tested factor, whose pairs are each a contrast."""

REFERENCE_LEVELS = frozenset(
    ["control", "controls", "ctrl", "ctl", "ctr", "con", "cn", "nc", "hc", "hv", "td", "normal"]
    + ["healthy", "healthycontrol", "healthycontrols", "placebo", "sham", "baseline", "pre", "before"]
    + ["0", "false", "no"]
)
"""Levels that are plainly the reference, and so go last unless the user orders the two."""

_ANSWERS = frozenset(["true", "false", "yes", "no", "y", "n"])


def level_name(term: Term, level: str) -> str:
    """A level as a sentence can name it: a bare ``1`` or ``yes`` becomes ``ill = 1``, after its column."""
    if all(any(map(str.isalpha, each)) and each.casefold() not in _ANSWERS for each in term.levels):
        return level
    return f"{term.factor} = {level}"


def reference_last(categories: Categories) -> Categories:
    """In alphabetical order, or in numerical order for three or more numbers, but with the reference last."""
    levels = categories.levels
    numbers = [min(readings(level).values(), default=None) for level in levels]
    numbered = len(levels) > 2 and None not in numbers

    def place(k: int) -> tuple[bool, float | None]:
        return levels[k] == "-" or header_key(levels[k]) in REFERENCE_LEVELS, numbers[k] if numbered else 0

    return categories.ordered(sorted(range(len(levels)), key=place))


def holds(column: Column, compare: Sequence[str]) -> bool:
    return {label_key(str(level)) for level in compare} <= set(map(label_key, set(column.cells)))


def two_levels(column: Column, eligible: np.ndarray, compare: Sequence[str] | None) -> Categories:
    """The two groups that ``compare`` names, or else the only two among the ``eligible`` scans."""
    labels = as_labels(column.cells)
    counts = np.bincount(labels.codes[eligible] + 1, minlength=len(labels.levels) + 1)[1:]
    found = {label_key(level): k for k, level in enumerate(labels.levels) if counts[k]}
    held = listing((f"{labels.levels[k]!r} ({counts[k]})" for k in found.values()), 12) or "no values"
    if compare is not None:
        keys = [label_key(str(level)) for level in compare]
        if len(keys) != 2 or keys[0] == keys[1] or not found.keys() >= set(keys):
            raise InputError(
                f"{column.where} holds {held}, but `compare` asks for {' and '.join(map(repr, compare))}. "
                "Name two different groups that it holds."
            )
        return labels.ordered([found[key] for key in keys])
    if len(found) > 2:
        raise InputError(
            f"{column.where} holds {len(found)} groups: {held}. Pick two with `compare`, or test them all by "
            f"writing C({column.name}) in `formula`."
        )
    if len(found) < 2:
        raise InputError(
            f"{column.where} holds {held}, and two groups are needed. Name their column with `group`."
        )
    return reference_last(labels.ordered(list(found.values())))
