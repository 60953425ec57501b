"""People without an affected side, whose two profiles are the same by construction.

Their difference is known to be zero. Were it estimated, scans without any noise would pass for evidence, and
a test of an interaction would reject three times too often.
"""

from dataclasses import dataclass

import numpy as np

from neurosru.design.coding import term_name
from neurosru.design.factors import Factor
from neurosru.design.matrices import MIN_CLUSTERS
from neurosru.design.sample import Sample
from neurosru.errors import InputError
from neurosru.tables.covariates import Categories
from neurosru.text import count, series


@dataclass(frozen=True)
class Ties:
    """Which rows of the subject table have one profile for all levels of ``column``."""

    column: str
    rows: np.ndarray


def tied_level(sample: Sample, ties: Ties) -> dict[Factor, int]:
    """In a tested interaction with ``ties.column``: a factor with a level of ties only, and a scan of it."""
    formula, tied = sample.specification.formula, ties.rows[sample.rows]
    if not tied.any() or ties.column not in {factor.variable.casefold() for factor in formula.tested}:
        return {}
    higher = [term for term in formula.others if set(term) > set(formula.tested)]
    for factor in dict.fromkeys(factor for term in (formula.tested, *higher) for factor in term):
        variable = sample.variables[factor]
        if not isinstance(variable, Categories) or factor.variable.casefold() == ties.column:
            continue
        levels = _wholly_tied(variable, tied, sample.people)
        if len(levels) == 1 and factor in formula.tested:
            return {factor: int(np.argmax(variable.labels == levels[0]))}
        if levels:
            raise InputError(
                f"Nobody in {series(levels)} has an affected side, so {term_name(formula.tested)} would rest "
                f"on differences that are zero by construction. Test {factor.text}:{ties.column}, with only "
                "one such group."
            )
    return {}


def _wholly_tied(variable: Categories, tied: np.ndarray, people: np.ndarray) -> list[str]:
    """The levels in which everybody is tied. One in which nearly everybody is has too few people left."""
    levels = []
    for k, level in enumerate(variable.levels):
        members = variable.codes == k
        untied = len(set(people[members & ~tied]))
        if not untied:
            levels.append(level)
        elif untied < MIN_CLUSTERS and tied[members].any():
            raise InputError(
                f"In {level}, the affected side is given for only {count(untied, 'subject')}. Give it for at "
                f"least {MIN_CLUSTERS} in that group, or for nobody."
            )
    return levels
