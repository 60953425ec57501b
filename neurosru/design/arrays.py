"""The design of two groups that are given as arrays, with one row of covariates for each subject."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from neurosru.design.grouping import exchange_of
from neurosru.design.matrices import Design, Exchange
from neurosru.design.nuisance import Nuisance, absorbed, adjusted, indicators
from neurosru.design.terms import two_groups
from neurosru.errors import InputError
from neurosru.limits import MAX_SCANS
from neurosru.tables.covariates import Categories, Column, as_variable, dtype_of
from neurosru.text import listing


def two_group_design(
    first: np.ndarray, covariates: Any = None, blocks: ArrayLike | None = None, pairs: ArrayLike | None = None
) -> Design:
    """The design that compares x with y, or an error that says why it cannot.

    Parameters
    ----------
    first : (subjects,) ndarray of bool
        Which subjects are x's.
    covariates : array_like, dict or DataFrame, optional
        One row per subject, by position. Numbers are slopes; text and pandas' categoricals are categories.
    blocks, pairs : (subjects,) array_like, optional
        Labels. A pair is a block with one subject of each group; beside pairs, blocks are regressed out.
    """
    n = len(first)
    if n > MAX_SCANS:
        raise InputError(f"{n:,} subjects exceed the limit of {MAX_SCANS:,}. Analyse a subset.")
    strata = np.zeros(n, int) if blocks is None else _codes(blocks, n, "`blocks`")
    tested, groups = first[:, None].astype(float), np.where(first, 0, 1)
    exchange = exchange_of(np.arange(n), strata, groups)
    if pairs is not None:
        exchange = _pairs(pairs, first)
    design = Design(two_groups("group", "x", "y"), tested, np.empty((n, 0)), exchange, groups)
    terms = _terms(covariates, n)
    if pairs is not None and strata.any():
        sites = Nuisance("blocks", indicators(strata, "`blocks` beside `pairs`"))
        if not absorbed(design, sites):
            terms.insert(0, sites)
    return adjusted(design, terms)


def _codes(labels: Any, n: int, name: str) -> np.ndarray:
    values = np.asarray(labels, dtype=object)
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} needs one label for each of the {n} subjects, x's then y's; got shape {values.shape}."
        )
    codes = pd.factorize(values.ravel())[0]
    missing = (codes < 0) | (values.ravel().astype(str) == "") | np.ravel(np.ma.getmask(labels))
    if missing.any():
        raise InputError(
            f"{name} is missing in row {missing.argmax()}. Fill it in or leave that subject out."
        )
    return codes


def _pairs(pairs: ArrayLike, first: np.ndarray) -> Exchange:
    codes = _codes(pairs, len(first), "`pairs`")
    broken = (np.bincount(codes) != 2) | (np.bincount(codes, first) != 1)
    if broken.any():
        labels = listing(pd.unique(np.ravel(pairs)[broken[codes]]))
        raise InputError(f"Each pair needs exactly one subject of each group, and {labels} do not have that.")
    return Exchange(codes, codes)


def _table(covariates: Any, n: int) -> pd.DataFrame:
    """The covariates by position, with NaN for masked values."""
    if isinstance(covariates, dict) and any(isinstance(column, pd.Series) for column in covariates.values()):
        # pandas would align the columns on their indexes, and so reorder the rows.
        covariates = {name: getattr(column, "array", column) for name, column in covariates.items()}
    try:
        table = pd.DataFrame(covariates)
    except (TypeError, ValueError) as error:
        raise InputError(f"`covariates` must be a table with one row per subject: {error}") from None
    if len(table) != n:
        raise InputError(
            f"`covariates` needs one row for each of the {n} subjects, x's then y's; got shape {table.shape}."
        )
    if table.columns.has_duplicates:
        raise InputError(f"`covariates` repeats a column name: {list(table.columns)}. Give each its own.")
    return table


def _terms(covariates: Any, n: int) -> list[Nuisance]:
    if covariates is None:
        return []
    terms = []
    for label, values in _table(covariates, n).items():
        name = label if isinstance(label, str) else f"column {label}"
        where = f"Covariate {name!r}"
        _codes(values, n, where)
        cells = np.array([str(value) for value in values.tolist()], dtype=object)
        variable = as_variable(Column(name, where, cells, np.arange(n), dtype_of(values)))
        if isinstance(variable, Categories):
            terms.append(Nuisance(name, indicators(variable.codes, where)))
        else:
            terms.append(Nuisance(name, variable[:, None], variable))
    return terms
