"""Selecting a sample from a subject table, with every problem reported at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neurosru.design.factors import Factor
from neurosru.design.formula import Product
from neurosru.design.grouping import codes_of, exchange_of, merged, paired_exchange
from neurosru.design.levels import holds, reference_last, two_levels
from neurosru.design.matrices import Exchange
from neurosru.design.sample import Sample, Specification, check_left
from neurosru.errors import InputError
from neurosru.tables.cells import label_key
from neurosru.tables.covariates import (
    Categories,
    Column,
    Variable,
    as_categories,
    as_covariate,
    as_labels,
    as_numbers,
    as_variable,
    names_time,
)
from neurosru.tables.subjects import Subjects
from neurosru.text import listing

Columns = dict[str, Column]
"""By the name that the user gave each."""


def select_sample(
    subjects: Subjects, specification: Specification, given: np.ndarray | None = None
) -> Sample:
    """Leave out the scans that lack a value, and type the rest.

    ``given`` says, for each row of the table, why it is already left out. That reason holds unless the
    design has one of its own.
    """
    formula, problems = specification.formula, list[str]()
    if given is None:
        given = np.full(len(subjects.ids), "", dtype=object)
    columns = _columns(subjects, specification, problems)
    reasons = _lacking(columns, len(given))
    compared: dict[str, Categories] = {}
    with _collected(problems):
        if column := _compared_column(subjects, specification, columns):
            compared[column.name] = two = two_levels(column, given == "", specification.compare)
            reasons[two.codes < 0] = "not in the two groups compared"
            reasons[column.cells == ""] = f"no value for {column.name}"
    reasons = np.where(reasons == "", given, reasons)
    rows = np.flatnonzero(reasons == "")

    variables: dict[Factor, Variable] = {}
    for factor in formula.factors:
        if len(rows) and set(factor.columns) <= set(columns):
            with _collected(problems):
                variables[factor] = _variable(factor, columns, rows, compared)
    numbered = _numbered_groups(formula.tested, variables)
    variables |= numbered
    groups = np.full(len(given), "", dtype=object)
    for factor in reversed(formula.tested):
        if isinstance(variable := variables.get(factor), Categories):
            column = columns[factor.columns[0]]
            if column.name not in compared and factor not in numbered:
                variables[factor] = variable = reference_last(variable)
            groups = _everybodys(column, rows, variable)
    expected = set(groups[(given == "") & (reasons != "not in the two groups compared")]) - {""}
    with _collected(problems):
        check_left(sorted(expected), groups, reasons)
    if problems:
        raise InputError(*problems)

    ids, people = subjects.ids[rows], subjects.people[rows]
    strata, families, pairs = (
        None if name is None else _labels(columns[name].subset(rows), people)
        for name in (specification.blocks, specification.clusters, specification.paired)
    )
    exchange = _exchange(people, [variables[factor] for factor in formula.tested], strata, families, pairs)
    sample = Sample(specification, rows, ids, people, variables, strata, exchange, groups, reasons)
    return sample.narrowed(sample.comparable(np.ones(len(rows), bool)), sample.lone_reason)


@contextmanager
def _collected(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.extend(problem for problem in error.problems if problem not in problems)


def _columns(subjects: Subjects, specification: Specification, problems: list[str]) -> Columns:
    """Every column that the design needs, by the name that the user gave it."""
    formula = specification.formula
    options: dict[str, str] = {}
    for factor in formula.factors:
        option = "formula" if specification.written else "group"
        options |= dict.fromkeys(factor.columns, "covariates" if factor.reading == "covariate" else option)
    for option in ("blocks", "clusters", "paired"):
        if (name := getattr(specification, option)) is not None:
            options.setdefault(name, option)
    columns = {}
    for name, option in options.items():
        with _collected(problems):
            columns[name] = subjects.column(name, option)
    if not specification.written and (group := columns.get(specification.group)):
        others = [term[0].columns[0] for term in formula.others] + [
            specification.blocks,
            specification.paired,
        ]
        if any(name in columns and columns[name].name == group.name for name in others):
            problems.append(f"{group.where} holds the groups; it cannot also be a covariate, block or pair.")
    return columns


def _lacking(columns: Columns, n: int) -> np.ndarray:
    """For each row, the columns that it has no value for, as a reason."""
    reasons = np.full(n, "", dtype=object)
    for name, cells in {column.name: column.cells for column in columns.values()}.items():
        empty = cells == ""
        reasons[empty & (reasons != "")] += f", {name}"
        reasons[empty & (reasons == "")] = f"no value for {name}"
    return reasons


def _compared_column(subjects: Subjects, specification: Specification, columns: Columns) -> Column | None:
    """The column of which only two levels are kept: the groups', or a tested one that holds ``compare``."""
    if not specification.written:
        return columns.get(specification.group)
    if specification.compare is None:
        return None
    group = [column for column in columns.values() if column.name == specification.group.lower()]
    names = [factor.columns[0] for factor in specification.formula.tested if factor.compute is None]
    tested = [columns[name] for name in names if name in columns]
    for candidates in (group, tested):
        holding = [column for column in candidates if holds(column, specification.compare)]
        if len(holding) == 1:
            return holding[0]
    if len(tested) == 1 and specification.group == "group" and "group" not in subjects.cells:
        return tested[0]
    return subjects.column(specification.group, "group")


def _variable(
    factor: Factor, columns: Columns, rows: np.ndarray, compared: dict[str, Categories]
) -> Variable:
    own = {name: columns[name].subset(rows) for name in factor.columns}
    first = own[factor.columns[0]]
    if factor.compute is None:
        if first.name in compared:
            return compared[first.name][rows]
        if first.name == "subject":
            return as_labels(first.cells)
        typings = {"categories": as_categories, "covariate": as_covariate, "column": as_variable}
        return typings[factor.reading](first)
    with np.errstate(all="ignore"):
        values = factor.compute({name: as_numbers(column) for name, column in own.items()})
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"{first.where} gives no value of {factor.variable} for subject {listing(first.ids[~finite])}. "
            "Use another transform, such as log1p or sqrt for a column that holds zeros."
        )
    return values


def _numbered_groups(tested: Product, variables: dict[Factor, Variable]) -> dict[Factor, Categories]:
    """A tested slope over just 0 and 1, or 1 and 2, as the difference between two groups that it is.

    A time stays a slope, and so does any number in an interaction that has its groups already.
    """
    numbers = {factor: values for factor in tested if isinstance(values := variables.get(factor), np.ndarray)}
    for factor, values in numbers.items() if len(numbers) == len(tested) else ():
        low, high = values.min(), values.max()
        one_step = high - low == 1 and np.isin(values, [low, high]).all()
        if one_step and factor.reading == "column" and not names_time(factor.variable):
            return {factor: Categories((values == low).astype(int), (f"{high:g}", f"{low:g}"))}
    return {}


def _everybodys(column: Column, rows: np.ndarray, kept: Categories) -> np.ndarray:
    """The label of every row of the table, spelled as the tested levels are."""
    spellings = {label_key(level): level for level in kept.levels}
    everybody = as_labels(column.cells)
    levels = tuple(spellings.get(label_key(level), level) for level in everybody.levels)
    labels = Categories(everybody.codes, levels).labels
    labels[rows] = kept.labels
    return labels


def _labels(column: Column, people: np.ndarray) -> Categories:
    """Blocks, clusters or pairs. The column of IDs stands for people."""
    if column.name == "subject":
        return Categories(codes_of(people), tuple(dict.fromkeys(people)))
    return as_categories(column)


def _exchange(
    people: np.ndarray,
    tested: list[Variable],
    strata: Categories | None,
    families: Categories | None,
    pairs: Categories | None,
) -> Exchange:
    persons = codes_of(people)
    clusters = persons if families is None else merged(persons, families.codes)
    groups = None
    if len(tested) == 1 and isinstance(tested[0], Categories) and len(tested[0].levels) == 2:
        groups = tested[0].codes
    if pairs is None:
        return exchange_of(clusters, None if strata is None else strata.codes, groups)
    if groups is None:
        raise InputError(
            "`paired` compares two levels of one factor. For any other term, name the column of pairs in "
            "both `blocks` and `clusters`."
        )
    return paired_exchange(pairs, groups, persons, clusters)
