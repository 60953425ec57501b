"""Sentences on who a design compares."""

import numpy as np

from neurosru.design.affected import RELATIVE
from neurosru.design.coding import term_name
from neurosru.design.grouping import codes_of, distinct_per
from neurosru.design.levels import level_name
from neurosru.design.matrices import Design
from neurosru.design.sample import Sample
from neurosru.tables.covariates import Categories
from neurosru.text import count, series


def _size(people: np.ndarray, sided: bool) -> str:
    persons = len(set(people))
    text = f"{persons:,} {'person' if persons == 1 else 'people'}"
    return (
        text if persons == len(people) else f"{count(len(people), 'profile' if sided else 'scan')} of {text}"
    )


def who_is_compared(design: Design, people: np.ndarray, *, sided: bool) -> str:
    """What follows "We": ``compared patient (n = 12) with control (n = 14)``, or ``tested age in 30 people``.

    With ``sided``, a row is one side of a scan.
    """
    term = design.term
    levels = []
    for k, level in enumerate(term.levels):
        members = people[design.groups == k]
        size = f"n = {len(members)}" if len(set(members)) == len(members) else _size(members, sided)
        levels.append(f"{level_name(term, level)} ({size})")
    if term.kind == "groups":
        return f"compared {' with '.join(levels) if len(levels) == 2 else series(levels)}"
    return f"tested {term.name} in {series(levels) or _size(people, sided)}"


def who_informs(sample: Sample, averaged: np.ndarray, *, sided: bool) -> str:
    """How many the tested term rests on: those in the blocks within which any of its factors varies.

    Scans that are ``averaged`` over both sides say nothing of ``relative``.
    """
    tested, blocks = sample.specification.formula.tested, sample.exchange.blocks
    informing = np.zeros(len(blocks), bool)
    for variable in (sample.variables[factor] for factor in tested):
        codes = variable.codes if isinstance(variable, Categories) else codes_of(variable)
        informing |= distinct_per(blocks, codes)[blocks] > 1
    if any(factor.variable.casefold() == RELATIVE for factor in tested):
        informing &= ~averaged
    people, clusters = sample.people[informing], len(set(sample.exchange.clusters[informing]))
    once = ", with one scan each" if len(set(people)) == len(people) else ""
    units = f", in {count(clusters, 'independent cluster')}" if clusters < len(set(people)) else ""
    return f"The term {term_name(tested)} rests on {_size(people, sided)}{once}{units}."
